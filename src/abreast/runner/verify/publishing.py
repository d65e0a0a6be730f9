"""Moves the run's branch, and only ever to a commit that was verified."""

from pathlib import Path

from abreast.git import refs, worktrees
from abreast.git.command import GitError, git
from abreast.runner import consequences
from abreast.runner.owned import OwnedRun
from abreast.runner.records import Publication


def publish(run: OwnedRun, repo: str, publication: Publication) -> None:
    """Raises GitError if the branch can't be moved. Nothing has merged then."""
    run.ledger.update_repo(repo, publishing=publication)
    try:
        if publication.commit != run.repo(repo).tip:
            _move(run, repo, publication.commit, hooks=True)
    except GitError:
        run.ledger.update_repo(repo, publishing=None)
        raise
    _record(run, repo, publication)


def restore_branch(run: OwnedRun, repo: str) -> None:
    """Make the branch and the store agree, after a crash or after someone else has moved the branch."""
    record = run.repo(repo)
    found = refs.tip(Path(repo), record.branch)
    if record.publishing and found == record.publishing.commit:
        _record(run, repo, record.publishing)
    elif record.publishing:
        run.ledger.update_repo(repo, publishing=None)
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


def _record(run: OwnedRun, repo: str, publication: Publication) -> None:
    with run.ledger.together():
        writers = [label for label in publication.commits if run.unit(label).writes]
        merged = tuple(dict.fromkeys([*run.repo(repo).merged, *writers]))
        run.ledger.update_repo(repo, tip=publication.commit, merged=merged, publishing=None)
        for label, commit in publication.commits.items():
            if commit:
                record = run.ledger.unit(label)
                run.ledger.update_unit(
                    label,
                    commits=(*record.commits, commit),
                    merged_work=record.work,
                    merged_despite=record.merged_despite
                    | ({commit: record.accepted} if record.accepted else {}),
                )
            consequences.finish(run, label, "merged" if commit else "done")
