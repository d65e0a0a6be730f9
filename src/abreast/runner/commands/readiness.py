"""What `land` and `pr` both require of a run before they use its result."""

import shlex
from pathlib import Path

from abreast.errors import AbreastError
from abreast.git import refs, worktrees
from abreast.runner.engine import checkout_watch, recovery
from abreast.runner.engine.owner import OwnedRun
from abreast.runner.report import is_gated, report
from abreast.runner.state.records import RepoRecord


class NotLanded(AbreastError):
    code = "not_landed"


def ready_results(run: OwnedRun, verb: str, *, partial: bool, unverified: bool) -> list[RepoRecord]:
    """The repositories that have a result. Refuses if any is not ready. `verb` is "land" or "push"."""
    checkout_watch.report(run)
    recovery.recover(run)
    state = run.state
    if (outcome := report(state)).outcome != "ready" and not partial:
        raise NotLanded(
            f"Run {run.id} is not ready: {outcome.next}. To {verb} the work that has merged, add --partial."
        )
    repos = [repo for repo in state.repos.values() if repo.tip != run.plan.base(repo.repo).commit]
    for repo in repos:
        _require_untouched(run, repo, verb)
        if not is_gated(state, repo) and not unverified:
            raise ungated(f"the work in {repo.repo}", verb)
    return repos


def ungated(work: str, verb: str) -> NotLanded:
    return NotLanded(
        f"No gate has seen {work}. Verify it with `abreast resume --gate CMD`,"
        f" or {verb} it as it is with --unverified."
    )


def _require_untouched(run: OwnedRun, repo: RepoRecord, verb: str) -> None:
    """A person who changed the run's branch, to take a unit out say, does not want the result as it is."""
    path = Path(repo.repo)
    works = [work for record in run.state.units.values() if (work := record.changeset.work)]
    for branch, commit in refs.starting_with(path, repo.branch).items():
        if commit == repo.tip or not (branch == repo.branch or branch.startswith(f"{repo.branch}+moved-")):
            continue
        is_new = not refs.is_ancestor(path, commit, repo.tip)
        if is_new and any(refs.is_ancestor(path, commit, work) for work in works):
            continue  # An agent did it, and that commit was judged as its work.
        drop = f"git branch -D {branch}"
        if branch == repo.branch:
            # With the folder named: anywhere else, a reset would take commits off the user's own branch.
            checkout = worktrees.checked_out(path).get(branch)
            reset = (
                f"git -C {shlex.quote(str(checkout))} reset --keep" if checkout else f"git branch -f {branch}"
            )
            drop = f"{reset} {repo.tip}"
        raise NotLanded(
            f"Something other than abreast moved {repo.branch} to {commit[:10]}, so nothing was {verb}ed."
            f" To take that commit, unverified: git merge {branch}. To undo the move and {verb} the verified"
            f" result: {drop}, then try again."
        )
