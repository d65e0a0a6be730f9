"""Verifies a repository's waiting units, and moves the run's branch only to a commit that has passed."""

import dataclasses
from collections.abc import Sequence
from pathlib import Path

from abreast.git import refs, worktrees
from abreast.git.command import GitError
from abreast.git.private_folder import PrivateFolder
from abreast.runner import merge
from abreast.runner.checks import changelogs, static, verification
from abreast.runner.checks.look_at import look_at_unit
from abreast.runner.engine import branches, candidates, sandbox_choice
from abreast.runner.engine.owner import OwnedRun
from abreast.runner.execution.executor import InLane
from abreast.runner.state import events as ev
from abreast.runner.state import schedule
from abreast.runner.state.records import Failure, PendingMerge, RunState, Verdict


def check_base(run: OwnedRun, repo: str) -> None:
    verdict = sandbox_choice.check_base(run, repo)
    if (failure := verdict.failure) and failure.reason == "base_red":
        if label := branches.fix_for_red_base(run, repo):
            warning = ev.Warned(f"{failure.why} Merging {label} makes it pass.")
            run.record(warning, ev.BaseChecked(repo, is_red=True))
        else:
            run.record(ev.RepoBlocked(repo, failure))
    else:
        flaky = [ev.Warned(f"A gate is flaky on the base: {failure.why}.")] if failure else []
        run.record(*flaky, ev.BaseChecked(repo, verdict.excused, verdict.copies))


def verify(run: OwnedRun, repo: str, labels: Sequence[str], lane: int = 0) -> None:
    """Verifies them as one batch, and by halves if that is red. None of them is `verifying` afterwards."""
    if run.state.is_undecided(labels[0]):
        candidates.choose(run, run.verifier(repo, lane=lane), labels[0])
        return
    state, commit, commits = _stack(run, repo, labels, lane)
    if not (batch := list(commits)):
        return
    verdict = verification.verify_batch(run.verifier(repo, state=state, lane=lane), commits, commit)
    if verdict.failure and len(batch) == 1:
        unit = run.plan.unit(batch[0])
        if sandbox_choice.is_turned_off_for(run, unit, verdict.failure, state.run.sandbox):
            verify(run, repo, batch, lane)
            return
    if verdict.failure and len(batch) > 1:
        run.record(ev.Noticed(f"{len(batch)} units fail together, so the batch is split"))
        verify(run, repo, batch[: len(batch) // 2], lane)
        verify(run, repo, batch[len(batch) // 2 :], lane)
    else:
        conclude(run, repo, commits, commit, verdict)


def conclude(run: OwnedRun, repo: str, commits: dict[str, str | None], commit: str, verdict: Verdict) -> None:
    """Merges, holds or rejects. A red verdict must be of one unit on merged work, so that blame is clear."""
    state, first = run.state, next(iter(commits))
    each = {x: static.with_agent_claims(run.plan.unit(x), state.units[x], verdict) for x in commits}
    # The person who must decide on changed tests gets the reviewer's opinion of them first.
    is_for_reviewer = (
        verdict.failure and verdict.failure.reason == "tests_changed" and state.needs_review(first)
    )
    if verdict.failure and not is_for_reviewer:
        _reject(run, first, each[first])
        return
    # Whether a branch changes anything, and so needs a review, shows only once it has been stacked.
    if held := [label for label in commits if not state.may_merge(label)]:
        others = (ev.Requeued(label) for label in commits if label not in held)
        run.record(*(ev.PassedWithoutMerging(label, each[label]) for label in held), *others)
        return
    look_at = {label: look_at_unit(state, label, own) for label, own in commits.items() if own}
    pending = PendingMerge(commit, commits, look_at, verdict.excused)
    run.record(ev.Passed(repo, pending, {label: each[label].checks for label in commits}, verdict.unread))
    try:
        if commit != state.repos[repo].tip:
            _move_branch(run, repo, commit, hooks=True)
    except GitError as error:
        run.record(ev.MergeRefused(repo, error.message))
    else:
        notes = (note for label in commits for note in branches.stack_warnings(run.state, label))
        run.record(ev.Merged(repo), *notes)


def restore_branch(run: OwnedRun, repo: str) -> None:
    """Make the branch and the records agree, after a crash or after someone else has moved the branch."""
    record = run.state.repos[repo]
    found = refs.tip(Path(repo), record.branch)
    if record.merging and found == record.merging.commit:
        run.record(ev.Merged(repo))
    # The branch of a result that has landed may have been cleaned away.
    elif found != record.tip and (found or record.landed != record.tip):
        _move_branch(run, repo, record.tip, hooks=False)


def _stack(
    run: OwnedRun, repo: str, labels: Sequence[str], lane: int
) -> tuple[RunState, str, dict[str, str | None]]:
    """Returns the state to verify them against, the top commit, and the commit of each unit that fits."""
    before = candidates.on_own_base(run.state, labels[0])
    tip = commit = before.repos[repo].tip
    commits: dict[str, str | None] = {}
    for number, label in enumerate(labels):
        # A branch gets its own verdict before one on top of it can fix it, or be blamed for it.
        below = set(run.state.units[label].changeset.stacked_on)
        built = None if below.intersection(labels[:number]) else on_top(run, label, commit, lane)
        if isinstance(built, str):
            commits[label], commit = (built if built != commit else None), built
        elif built and commit == tip:
            _reject(run, label, Verdict(failure=built))
        else:
            run.record(ev.Requeued(label))
    # In another lane, a unit may have merged meanwhile.
    units = before.units | {label: run.state.units[label] for label in commits}
    return dataclasses.replace(before, run=run.state.run, units=units), commit, commits


def on_top(run: OwnedRun, label: str, commit: str, lane: int) -> str | Failure:
    unit, mode = run.plan.unit(label), run.state.run.sandbox
    if unit.branch and (failure := branches.inspect(run, label, commit)):
        return failure
    built = merge.on_top(run.state, InLane(run.executor_under(mode), lane), unit, commit)
    if not isinstance(built, str) and sandbox_choice.is_turned_off_for(run, unit, built, mode):
        return merge.on_top(run.state, InLane(run.executor, lane), unit, commit)
    return built


def _reject(run: OwnedRun, label: str, verdict: Verdict) -> None:
    unit = run.plan.unit(label)
    if (
        verdict.failure
        and verdict.failure.reason == "gate"
        and (before := schedule.overtaken_branches(run.state, label))
    ):
        run.record(ev.Requeued(label, before))
        return
    if unit.branch and verdict.failure:
        verdict = verdict._replace(failure=branches.with_advice(run.state, label, verdict.failure))
    run.record(ev.Rejected(label, verdict))
    run.record(*map(ev.Warned, changelogs.hints(run.state, unit.repo)))


def _move_branch(run: OwnedRun, repo: str, commit: str, *, hooks: bool) -> None:
    record, path = run.state.repos[repo], Path(repo)
    found = refs.tip(path, record.branch)
    if found:
        worktrees.require_not_checked_out(path, record.branch)
    if found and found not in (record.tip, record.rewound_from):
        aside = refs.set_aside(path, record.branch, "moved", found)
        warning = (
            f"Something other than abreast moved {record.branch}. That commit was never verified:"
            f" it is now on {aside}, and is no part of the result."
        )
        run.record(ev.Warned(warning))
    refs.move(path, record.branch, to=commit, expected=found, hooks=hooks)
    for unit in run.plan.units:
        if unit.repo == repo and (worktree := run.state.units[unit.label].changeset.worktree):
            PrivateFolder.of(path, Path(worktree)).follow(
                record.branch, record.rewound_from or record.tip, commit
            )
