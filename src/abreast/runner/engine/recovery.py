"""Brings a run to rest: nothing in progress, and all work on its branches."""

from abreast.git.command import GitError
from abreast.runner.attempt import agent
from abreast.runner.commands.stop import request
from abreast.runner.engine import checkout_watch, run_branch, units
from abreast.runner.engine.owner import OwnedRun, owning
from abreast.runner.execution import scratch
from abreast.runner.state import runs
from abreast.store import Store


def recover(run: OwnedRun) -> None:
    """After a stop, or after a crash at any point. No thread of the run may be at work."""
    scratch.remove_leftovers(run)
    for repo in run.ledger.state.repos:
        try:
            run_branch.restore_branch(run, repo)
        except GitError as error:
            run.ledger.warn(
                f"The result is {run.repo(repo).tip}, but its branch is elsewhere: {error.message}"
            )
    for unit in run.plan.units:
        label = unit.label
        if run.ledger.unit(label).phase == "working":
            agent.take_over(run, label)
        record = run.ledger.unit(label)
        if record.phase == "preparing":
            run.ledger.update_unit(label, phase="waiting")
        elif record.phase == "verifying":
            run.ledger.update_unit(label, phase="queued", action="")
        elif (
            record.phase == "saving"
            and (failure := record.attempts[-1].failure)
            and failure.reason == "stopped"
        ):
            if not units.save(run, unit).held:
                units.put_off(run, unit)
        elif record.phase == "saving" and run.stopping.is_set():
            units.save(run, unit)


def stop(store: Store, run_id: str) -> None:
    """End the run's agents and save their work, whether or not its runner is still alive."""
    state = runs.load(store, run_id)
    if state.live:
        request(state.run)
    if runs.record(store, run_id).ended_at is None:
        with owning(store, run_id) as run:
            run.stopping.set()
            end(run)


def end(run: OwnedRun) -> None:
    checkout_watch.report(run)
    recover(run)
    interrupted, ended_at = run.stopping.is_set(), run.ledger.now()
    with run.ledger.together():
        run.ledger.update_run(ended_at=ended_at, interrupted=interrupted)
        run.ledger.tell("run_ended", "stopped" if interrupted else "")
