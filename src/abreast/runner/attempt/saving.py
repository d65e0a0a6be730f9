"""Saves whatever a unit left to its branch."""

from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from msgspec.structs import replace

from abreast.git import refs, trees, unclear, worktrees
from abreast.git.command import ask
from abreast.runner.attempt import holding
from abreast.runner.attempt.worktree import Contents, Worktree
from abreast.runner.engine.owner import OwnedRun
from abreast.runner.state import transitions
from abreast.runner.state.records import IN_QUEUE, STUCK, Failure, UnitRecord, first_names


class Saved(NamedTuple):
    contents: Contents | None = None
    broken: str | None = None
    """What had happened to the worktree, if it was no longer one."""
    held: Failure | None = None
    """Why nothing was saved to its branch: it is unclear what it changed."""


def workplace(run: OwnedRun, label: str, worktree: str) -> Worktree:
    return Worktree(run.plan, run.unit(label), run.unit_folder(label), worktree)


def save(run: OwnedRun, label: str) -> Saved:
    """Safe to repeat. No agent may be at work there."""
    record = run.ledger.unit(label)
    if not (record.branch and record.work):
        return Saved()
    if not (record.worktree and record.checked_out):
        return Saved(held=_follow_branch(run, label))
    place = workplace(run, label, record.worktree)
    if not place.snapshots.has_begun():
        held = _follow_branch(run, label)
        abandon_worktree(run, label, "abreast's notes on it were deleted")
        return Saved(held=held)
    head, branch_tip = place.snapshots.head_and_tip(record.branch)
    if not place.path.is_dir() or place.snapshots.is_another():
        held = _follow_branch(run, label, head, place)
        discard_worktree(run, label)
        return Saved(None, f"its worktree {place.path} is gone, with whatever was not committed", held)

    contents = place.contents(record.work, head)
    is_known = place.snapshots.is_known_to_git()
    work = _work(run, label, contents.tree, head if is_known else branch_tip, branch_tip, place)
    held = _hold_if_unclear(run, label, work, place, contents)
    if not held:
        history = [*([head] if head else []), *holding.copies_of_discarded(work)]
        commit = _record(run, label, contents.tree, history, branch_tip, is_found=True)
        # Before the branch moves: beside the new commit, the old index would seem to undo it.
        if is_known:
            place.snapshots.reset_index()
        _move_branch(run, label, commit, branch_tip)
    ignored = first_names(contents.in_short(contents.ignored))
    run.ledger.update_unit(label, ignored=ignored, unsaved=first_names(contents.unsaved))
    broken = None if place.snapshots.has_gitfile() else f"git no longer knew its worktree {place.path}"
    if not is_known:
        _move_branch(run, label, run.ledger.unit(label).work or record.work, _branch_tip(run, label))
        abandon_worktree(run, label, "git no longer knows it")
        return Saved(None, broken, held)
    if broken:
        place.snapshots.restore_gitfile(aside=run.kept_folder(label) / f"git-{len(record.attempts)}")
    if not held:
        place.snapshots.put_on(record.branch)
        place.note_history()
    return Saved(contents, broken, held)


def take_branch_back(run: OwnedRun, label: str) -> None:
    """From a worktree that is held, so that the unit can go on from its last saved work without it."""
    record = run.ledger.unit(label)
    assert record.worktree and record.branch and record.work
    snapshots = workplace(run, label, record.worktree).snapshots
    head, branch_tip = snapshots.head_and_tip(record.branch)
    if head:
        snapshots.detach(head)
    _move_branch(run, label, record.work, branch_tip)


def commit_work(run: OwnedRun, label: str, tree: str, history: list[str]) -> None:
    """Put a tree of abreast's own making on the unit's branch, on top of all that has been there."""
    branch_tip = _branch_tip(run, label)
    _move_branch(run, label, _record(run, label, tree, history, branch_tip, is_found=False), branch_tip)


def discard_worktree(run: OwnedRun, label: str) -> None:
    """For a worktree that holds nothing new."""
    record, repo = run.ledger.unit(label), Path(run.unit(label).repo)
    if record.worktree and record.branch:
        # From here a crash must not take a half-deleted worktree for the unit's work.
        run.ledger.update_unit(label, checked_out=False)
        place = workplace(run, label, record.worktree)
        # The path may have been freed, and since been taken by another run.
        if not place.snapshots.is_another() or worktrees.checked_out(repo).get(record.branch) == place.path:
            worktrees.remove(repo, place.path)
        run.ledger.update_unit(label, worktree=None, is_set_up=False, ignored=())


def abandon_worktree(run: OwnedRun, label: str, why: str) -> None:
    """Leave it on disk for the person, and never use it again."""
    with run.ledger.together():
        run.ledger.warn(f"{run.ledger.unit(label).worktree}, a worktree of {label}, is left as it is: {why}.")
        run.ledger.update_unit(
            label, worktree=None, checked_out=False, is_set_up=False, unsaved=(), ignored=()
        )


def _work(
    run: OwnedRun, label: str, tree: str, head: str | None, branch_tip: str | None, place: Worktree | None
) -> unclear.Work:
    record, repo = run.ledger.unit(label), run.unit(label).repo
    assert record.branch and record.work and record.base
    moves, stashes = place.new_history() if place else ([], [])
    return unclear.Work(
        repo=Path(repo),
        tree=tree,
        head=head,
        branch=record.branch,
        branch_tip=branch_tip,
        last_saved=record.work,
        base=record.base,
        upstream=run.repo(repo).tip,
        moves=moves,
        stashes=stashes,
    )


def _hold_if_unclear(
    run: OwnedRun, label: str, work: unclear.Work, place: Worktree | None, contents: Contents | None
) -> Failure | None:
    if not (held := holding.hold_if_unclear(label, work, place, contents)):
        return None
    record = run.ledger.unit(label)
    is_retry = record.phase == "preparing" and record.failure and record.failure.reason == "unclear"
    if record.phase in ("done", "skipped"):
        run.ledger.warn(f"The work of {label} changed after it was {record.phase}: {held.why}")
    elif not is_retry:
        # Here, not in the caller: once `clean` has taken the worktree, nothing else shows the doubt.
        transitions.block(run, label, held)
    return held


def _record(
    run: OwnedRun, label: str, tree: str, history: list[str], branch_tip: str | None, *, is_found: bool
) -> str:
    """Commit the tree as the unit's work. `is_found` says that someone else wrote the tree."""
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
    return work


def _move_branch(run: OwnedRun, label: str, work: str, branch_tip: str | None) -> None:
    """After the store: a branch that is ahead of it would pass for commits of the agent's."""
    record, repo = run.ledger.unit(label), Path(run.unit(label).repo)
    assert record.branch
    if work != branch_tip:
        # Nobody works on this branch now, so a lock on it was left by a process that was killed.
        with suppress(FileNotFoundError, NotADirectoryError):  # With reftable, refs/heads is a file.
            (worktrees.git_folder(repo) / "refs/heads" / f"{record.branch}.lock").unlink()
        refs.move(repo, record.branch, to=work, expected=branch_tip)


def _follow_branch(
    run: OwnedRun, label: str, head: str | None = None, place: Worktree | None = None
) -> Failure | None:
    """With no worktree to look at, the work is what was last committed, by abreast or anyone."""
    record, repo = run.ledger.unit(label), Path(run.unit(label).repo)
    assert record.work and record.branch
    branch_tip = _branch_tip(run, label)
    latest = head or branch_tip
    # The worktree that has gone may have been all that showed why these commits were held.
    if record.worktree and latest and holding.is_set_aside(repo, record.branch, latest, record.work):
        _move_branch(run, label, record.work, branch_tip)
        return None
    if latest is None or refs.is_ancestor(repo, latest, record.work):
        latest = record.work
    tree = trees.tree_of(repo, latest)
    work = _work(run, label, tree, latest, branch_tip, place)
    held = _hold_if_unclear(run, label, work, place, None) if latest != record.work else None
    commit = record.work if held else _record(run, label, tree, [latest], branch_tip, is_found=True)
    _move_branch(run, label, commit, branch_tip)
    return held


def _branch_tip(run: OwnedRun, label: str) -> str | None:
    return refs.tip(Path(run.unit(label).repo), run.ledger.unit(label).branch or "")


def _has_no_agents_work_to_save(record: UnitRecord) -> bool:
    has_failed_to_save = record.failure and record.failure.reason == "machine"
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
        elif by_hand and record.phase in STUCK and record.failure and not record.failure.resume_at:
            ledger.update_unit(label, failure=replace(record.failure, resume_at="saving"))
