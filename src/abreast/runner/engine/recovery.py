"""Recovers interrupted steps and saves all work, so that nothing is in progress."""

from pathlib import Path

from abreast.git import worktrees
from abreast.git.command import GitError
from abreast.runner.engine import checkout_watch, faults, merge_queue, sandbox_choice, units
from abreast.runner.engine.bus_link import BusLink
from abreast.runner.engine.owner import OwnedRun
from abreast.runner.execution.host import remove_scratch, scratch_name
from abreast.runner.state import events as ev
from abreast.runner.state.records import Failure


def recover(run: OwnedRun) -> None:
    """After a stop, or after a crash at any point. No thread of the run may be at work."""
    remove_leftovers(run)
    for repo in run.state.repos.values():
        try:
            merge_queue.restore_branch(run, repo.repo)
        except GitError as error:
            run.record(ev.Warned(f"The result is {repo.tip}, but its branch is elsewhere: {error.message}"))
    run.record(ev.Recovered())
    bus = BusLink(run)
    for label in run.state.units:
        try:
            _recover_unit(run, bus, label)
        except (GitError, OSError) as error:
            faults.block_unit(run, label, error)


def remove_leftovers(run: OwnedRun) -> None:
    """Scratch worktrees, and the empty folders of a runner that was killed before it had recorded them."""
    for repo in run.state.repos.values():
        for path in repo.scratch:
            remove_scratch(run, repo.repo, path)
        worktrees.release_unused(Path(repo.repo), scratch_name("*", run.id))
        for record in run.state.units_in(repo.repo, "preparing"):
            if not record.changeset.worktree:
                worktrees.release_unused(Path(repo.repo), record.label)


def _recover_unit(run: OwnedRun, bus: BusLink, label: str) -> None:
    if run.state.units[label].phase == "working":
        result = run.executor.recover(run.spec(label))
        assert not isinstance(result.outcome, Failure)
        outcome = sandbox_choice.stopped_if_undecided(run, run.plan.unit(label), result.outcome)
        run.record(ev.AgentEnded(label, result.number, run.now(), outcome))
    if (record := run.state.units[label]).phase == "saving":
        was_stopped = (
            record.attempt.failure and record.attempt.failure.reason == "stopped" and not record.by_hand
        )
        # Only the cluster's executor knows what a worker's save found, and the run may be about to leave it.
        if was_stopped or record.halt or run.plan.workers:
            units.collect(run, bus, label)
        elif run.stopping.is_set():
            run.executor.save(run.spec(label))


def end(run: OwnedRun) -> None:
    checkout_watch.report(run)
    recover(run)
    run.record(ev.Ended(run.now(), interrupted=run.stopping.is_set()))
