"""Saves whatever a unit left to its branch."""

from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from msgspec.structs import replace

from abreast.git import refs, trees, worktrees
from abreast.git.command import ask
from abreast.runner.owned import OwnedRun
from abreast.runner.records import IN_QUEUE, TROUBLED, UnitRecord, first_names
from abreast.runner.work.workplace import Contents, Workplace


class Saved(NamedTuple):
    contents: Contents | None = None
    wreck: str | None = None
    """What had happened to the worktree, if it was no longer one."""


def save(run: OwnedRun, label: str) -> Saved:
    """Safe to repeat. No agent may be at work there."""
    record = run.ledger.unit(label)
    if not (record.branch and record.work):
        return Saved()
    if not (record.worktree and record.filled):
        _follow_branch(run, label)
        return Saved()
    place = Workplace(run, label, record.worktree)
    if not place.snapshots.has_begun():
        _follow_branch(run, label)
        abandon_worktree(run, label, "abreast's notes on it were deleted")
        return Saved()
    head, branch_tip = place.snapshots.head_and_tip(record.branch)
    if not place.path.is_dir() or place.snapshots.is_another():
        _follow_branch(run, label, head)
        discard_worktree(run, label)
        return Saved(wreck=f"its worktree {place.path} is gone, with whatever was not committed")

    contents = place.contents(record.work, head)
    _commit(run, label, contents.tree, [head] if head else [], branch_tip, is_found=True)
    run.ledger.update_unit(
        label, ignored=first_names(contents.ignored), unsaved=first_names(contents.unsaved)
    )
    wreck = None if place.snapshots.is_tied() else f"git no longer knew its worktree {place.path}"
    if not place.snapshots.is_known_to_git():
        abandon_worktree(run, label, "git no longer knows it")
        return Saved(wreck=wreck)
    if wreck:
        place.snapshots.tie_again(aside=run.kept_folder(label) / f"git-{len(record.attempts)}")
    place.snapshots.put_on(record.branch)
    return Saved(contents, wreck)


def commit_work(run: OwnedRun, label: str, tree: str, history: list[str]) -> None:
    """Put a tree of abreast's own making on the unit's branch, on top of all that has been there."""
    _commit(run, label, tree, history, _branch_tip(run, label), is_found=False)


def discard_worktree(run: OwnedRun, label: str) -> None:
    """For a worktree that holds nothing new."""
    record, repo = run.ledger.unit(label), Path(run.unit(label).repo)
    if record.worktree and record.branch:
        # From here a crash must not take a half-deleted worktree for the unit's work.
        run.ledger.update_unit(label, filled=False)
        place = Workplace(run, label, record.worktree)
        # The path may have been freed, and since been taken by another run.
        if not place.snapshots.is_another() or worktrees.checked_out(repo).get(record.branch) == place.path:
            worktrees.remove(repo, place.path)
        run.ledger.update_unit(label, worktree=None, furnished=False, ignored=())


def abandon_worktree(run: OwnedRun, label: str, why: str) -> None:
    """Leave it on disk for the person, and never use it again."""
    with run.ledger.together():
        run.ledger.warn(f"{run.ledger.unit(label).worktree}, a worktree of {label}, is left as it is: {why}.")
        run.ledger.update_unit(label, worktree=None, filled=False, furnished=False, unsaved=(), ignored=())


def _commit(
    run: OwnedRun, label: str, tree: str, history: list[str], branch_tip: str | None, *, is_found: bool
) -> None:
    """`is_found` says that someone else wrote the tree."""
    record, repo = run.ledger.unit(label), Path(run.unit(label).repo)
    assert record.branch and record.work
    parents = list(dict.fromkeys([record.work, *([branch_tip] if branch_tip else []), *history]))
    if len(parents) > 1:
        parents = (ask(repo, "merge-base", "--independent", *parents) or " ".join(parents)).split()
    if len(parents) == 1 and trees.tree_of(repo, parents[0]) == tree:
        work = parents[0]
    else:
        work = trees.commit(
            repo, tree, parents, f"Save the work of {label}\n\nAs it was left, not verified.\n"
        )
    if work != record.work:
        by_hand = (
            is_found and _has_no_agents_work_to_save(record) and trees.tree_of(repo, record.work) != tree
        )
        _record_work(run, label, work, by_hand)
    # After the store: a branch that is ahead of it would pass for commits of the agent's.
    if work != branch_tip:
        # Nobody works on this branch now, so a lock on it was left by a process that was killed.
        with suppress(FileNotFoundError, NotADirectoryError):  # With reftable, refs/heads is a file.
            (worktrees.git_folder(repo) / "refs/heads" / f"{record.branch}.lock").unlink()
        refs.move(repo, record.branch, to=work, expected=branch_tip)


def _follow_branch(run: OwnedRun, label: str, head: str | None = None) -> None:
    """With no worktree to look at, the work is what was last committed, by abreast or anyone."""
    work, repo = run.ledger.unit(label).work, Path(run.unit(label).repo)
    assert work
    branch_tip = _branch_tip(run, label)
    latest = head or branch_tip
    if latest is None or refs.is_ancestor(repo, latest, work):
        latest = work
    _commit(run, label, trees.tree_of(repo, latest), [latest], branch_tip, is_found=True)


def _branch_tip(run: OwnedRun, label: str) -> str | None:
    return refs.tip(Path(run.unit(label).repo), run.ledger.unit(label).branch or "")


def _has_no_agents_work_to_save(record: UnitRecord) -> bool:
    has_failed_to_save = record.trouble and record.trouble.reason == "machine"
    return record.phase not in ("working", "saving") and not has_failed_to_save


def _record_work(run: OwnedRun, label: str, work: str, by_hand: bool) -> None:
    ledger, record, repo = run.ledger, run.ledger.unit(label), run.unit(label).repo
    assert record.base
    if record.phase == "done" and by_hand:
        with ledger.together():
            ledger.update_unit(label, work=work)
            ledger.warn(
                f"The work of {label} changed after it was done. That is on {record.branch}, unmerged."
            )
        return
    # If it has merged the run's branch into its own, only what it did beyond that is its change.
    tip = run.repo(repo).tip
    base = record.base if tip == record.base else ask(Path(repo), "merge-base", work, tip) or record.base
    changed = [change.path for change in trees.changes(Path(repo), base, work)]
    with ledger.together():
        ledger.update_unit(
            label, work=work, base=base, changed=first_names(changed), changed_count=len(changed)
        )
        if by_hand:
            ledger.update_unit(label, by_hand=True, accepted=())
        # What was decided about the earlier work does not hold for this.
        if by_hand and record.phase in IN_QUEUE:
            ledger.update_unit(label, phase="saving")
        elif by_hand and record.phase in TROUBLED and record.trouble and not record.trouble.resume_at:
            ledger.update_unit(label, trouble=replace(record.trouble, resume_at="saving"))
