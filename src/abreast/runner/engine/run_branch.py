"""Moves the run's branch, and only ever to a commit that was verified."""

from collections.abc import Sequence
from pathlib import Path

from abreast.git import editing, merging, refs, trees, worktrees
from abreast.git.command import GitError, git
from abreast.runner.checks.look_at import look_at
from abreast.runner.checks.suites import merged_units, suite_for
from abreast.runner.engine.owner import OwnedRun
from abreast.runner.state import transitions
from abreast.runner.state.records import PendingMerge
from abreast.text import one_line


def publish(run: OwnedRun, repo: str, pending: PendingMerge) -> None:
    """Raises GitError if the branch can't be moved. Nothing has merged then."""
    run.ledger.update_repo(repo, merging=pending)
    try:
        if pending.commit != run.repo(repo).tip:
            _move(run, repo, pending.commit, hooks=True)
    except GitError:
        run.ledger.update_repo(repo, merging=None)
        raise
    _record(run, repo, pending)


def restore_branch(run: OwnedRun, repo: str) -> None:
    """Make the branch and the store agree, after a crash or after someone else has moved the branch."""
    record = run.repo(repo)
    found = refs.tip(Path(repo), record.branch)
    if record.merging and found == record.merging.commit:
        _record(run, repo, record.merging)
    elif record.merging:
        run.ledger.update_repo(repo, merging=None)
    # The branch of a result that has landed may have been cleaned away.
    if found != run.repo(repo).tip and (found or record.landed != record.tip):
        _move(run, repo, run.repo(repo).tip, hooks=False)


def _move(run: OwnedRun, repo: str, commit: str, *, hooks: bool) -> None:
    record, path = run.repo(repo), Path(repo)
    found = refs.tip(path, record.branch)
    if found and (checkout := worktrees.checked_out(path).get(record.branch)):
        # Moving a branch under a checkout would show there as a staged reversal.
        if str(checkout) not in (unit.worktree for unit in run.ledger.state.units.values()):
            raise GitError(f"{record.branch} is checked out in {checkout}. Switch to another branch there.")
        git(checkout, "update-ref", "--no-deref", "HEAD", found)
    if found and found != record.tip:
        aside = f"{record.branch}+moved-{found[:8]}"
        refs.move(path, aside, to=found, expected=refs.tip(path, aside))
        run.ledger.warn(
            f"Something other than abreast moved {record.branch}. That commit was never verified:"
            f" it is now on {aside}, and is no part of the result."
        )
    refs.move(path, record.branch, to=commit, expected=found, hooks=hooks)


def _record(run: OwnedRun, repo: str, pending: PendingMerge) -> None:
    lists = {label: _look_at(run, label, commit) for label, commit in pending.commits.items() if commit}
    with run.ledger.together():
        writers = [label for label in pending.commits if run.unit(label).writes]
        merged = tuple(dict.fromkeys([*run.repo(repo).merged, *writers]))
        run.ledger.update_repo(repo, tip=pending.commit, merged=merged, merging=None)
        for label, commit in pending.commits.items():
            if commit:
                record = run.ledger.unit(label)
                run.ledger.update_unit(
                    label,
                    commits=(*record.commits, commit),
                    merged_work=record.work,
                    look_at=lists[label],
                    merged_despite=record.merged_despite
                    | ({commit: record.accepted} if record.accepted else {}),
                )
            transitions.finish(run, label, "merged" if commit else "done")


def _look_at(run: OwnedRun, label: str, commit: str) -> tuple[str, ...]:
    """Of all the unit's commits, with this one. The branch has moved already, so this must not fail."""
    unit, commits = run.unit(label), (*run.ledger.unit(label).commits, commit)
    try:
        gates = suite_for(run.plan, [*merged_units(run, unit.repo), unit]).gates
        old, new = _as_one_change(Path(unit.repo), commits)
        return look_at(Path(unit.repo), old, new, unit.protect, [gate.command for gate in gates])
    except (GitError, OSError, ValueError) as error:
        return (one_line(f"Its changes to tests could not be listed, so read its diff: {error}", 500),)


def _as_one_change(repo: Path, commits: Sequence[str]) -> tuple[str, str]:
    """Two commits that differ by these, without the siblings' commits that lie between them."""
    parents = git(repo, "rev-parse", *(f"{commit}^" for commit in commits)).split()
    whole = commits[0]
    for parent, commit in zip(parents[1:], commits[1:], strict=True):
        tree, conflicts = merging.merge(repo, parent, trees.as_child(repo, whole, parent), commit)
        latest = {path: trees.entry_at(repo, commit, path) for path in conflicts if path != "."}
        whole = trees.commit(repo, editing.edited(repo, tree, latest), [parents[0]], "All of a unit's work")
    return parents[0], whole
