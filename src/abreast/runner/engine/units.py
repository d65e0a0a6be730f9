"""Takes a unit from `preparing` until it waits in the merge queue, for another try, or for a person."""

from pathlib import Path

from abreast.agents.result import Usage
from abreast.errors import AbreastError, StoreUnavailable
from abreast.git import trees
from abreast.runner.checks import static
from abreast.runner.checks.in_place import InPlace
from abreast.runner.engine import branches, faults, probe, reviewer, sandbox_choice
from abreast.runner.engine.bus_link import BusLink
from abreast.runner.engine.monitor import AgentMonitor
from abreast.runner.engine.owner import OwnedRun
from abreast.runner.execution.executor import Stopped
from abreast.runner.state import events as ev
from abreast.runner.state.draft import InvalidTransition
from abreast.runner.state.records import SETTLED, Failure


def advance(run: OwnedRun, bus: BusLink, label: str) -> None:
    """Goes on from whichever phase the unit is in."""
    try:
        _advance(run, bus, label)
    except Stopped:
        if not run.state.units[label].halt or run.stopping.is_set():
            raise
        is_review = run.state.units[label].phase == "reviewing"
        run.record(ev.Reviewed(label, Usage()) if is_review else ev.Interrupted(label))
    except InvalidTransition:
        # Saving may hold a unit in the middle of a step, and then the rest of that step no longer applies.
        if run.state.units[label].phase not in SETTLED:
            raise
    except StoreUnavailable:
        raise
    except (AbreastError, OSError) as error:
        faults.block_unit(run, label, error)


def _advance(run: OwnedRun, bus: BusLink, label: str) -> None:
    if run.state.units[label].phase == "preparing":
        _attempt(run, bus, label)
    if run.state.units[label].phase == "saving":
        collect(run, bus, label)
    if (phase := run.state.units[label].phase) == "probing":
        probe.probe(run, label)
    elif phase == "reviewing":
        reviewer.review(run, label)
    elif phase == "verifying" and run.plan.unit(label).in_place:
        _verify_in_place(run, label)


def _attempt(run: OwnedRun, bus: BusLink, label: str) -> None:
    if run.plan.unit(label).branch:
        branches.take(run, label)
        return
    monitor = AgentMonitor(run, bus, label)
    result = sandbox_choice.attempt(run, run.spec(label), monitor)
    if not isinstance(result.outcome, Failure):
        halted = monitor.halt_reason(was_stopped=result.outcome.failure == "stopped")
        run.record(ev.AgentEnded(label, result.number, run.now(), result.outcome, halted))
    elif run.state.units[label].phase == "preparing":  # Unless saving has held it already.
        run.record(ev.Blocked(label, result.outcome))


def collect(run: OwnedRun, bus: BusLink, label: str) -> None:
    if run.plan.unit(label).branch:
        run.record(ev.Collected(label))  # The merge queue inspects it.
        return
    saved = run.executor.save(run.spec(label))
    plan, unit, record = run.plan, run.plan.unit(label), run.state.units[label]
    base, work = record.changeset.base, record.changeset.work
    changes = trees.changes(Path(unit.repo), base, work) if plan.overlap == "lock" and base and work else []
    lock = bus.end_attempt(label, [change.path for change in changes])
    if saved.held:
        return
    if saved.broken or not record.is_submitted:
        failure = None
    elif unit.in_place:
        failure = static.check_scope_and_result(plan, unit, record, _in_place(run, label).changed())
    else:
        failure = static.check_saved_work(plan, unit, record)
    run.record(ev.Collected(label, failure, saved.broken, lock))


def _verify_in_place(run: OwnedRun, label: str) -> None:
    unit, record = run.plan.unit(label), run.state.units[label]
    verdict = _in_place(run, label).verify(run.verifier(unit.repo), record.accepted)
    verdict = static.with_agent_claims(unit, record, verdict)
    run.record(ev.Rejected(label, verdict) if verdict.failure else ev.PassedInPlace(label, verdict))


def _in_place(run: OwnedRun, label: str) -> InPlace:
    return InPlace(run.plan, run.plan.unit(label), run.folder / "units" / label)
