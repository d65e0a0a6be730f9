"""Saves what an attempt left, and decides where the unit goes from there."""

from abreast.agents.result import Blocker, Result
from abreast.plan.model import Unit
from abreast.runner.attempt import probe, saving
from abreast.runner.checks import in_place, static
from abreast.runner.engine.monitor import Monitor
from abreast.runner.engine.owner import OwnedRun
from abreast.runner.state import transitions
from abreast.runner.state.records import SETTLED, Failure
from abreast.text import some


def collect(run: OwnedRun, monitor: Monitor, unit: Unit, port: int) -> None:
    """Safe to repeat."""
    label = unit.label
    _, broken, held = save(run, unit)
    record = run.ledger.unit(label)
    lock = monitor.end_attempt(label)
    result, failure = record.result, record.attempts[-1].failure
    blocker = _blocker_of(result)

    if held:
        pass  # Saving has blocked it.
    elif failure and failure.reason == "stopped" and not record.by_hand:
        put_off(run, unit)
    elif broken:
        why = f"{broken}. What could be saved is on {record.branch}."
        transitions.block(run, label, Failure("wrecked", why))
    elif record.by_hand:
        submit(run, unit, port)
    elif failure:
        transitions.block(run, label, failure)
    elif (lock or (blocker and blocker.kind == "lock")) and _wait_for_lock(run, unit, lock):
        pass
    elif blocker:
        if not (
            blocker.kind == "technical" and unit.prompt and probe.refutes(run, unit, blocker.claim, port)
        ):
            transitions.block(run, label, Failure("blocker", f"{blocker.claim} ({blocker.kind})"))
    else:
        submit(run, unit, port)


def save(run: OwnedRun, unit: Unit) -> saving.Saved:
    if unit.in_place:
        in_place.note_changes(run, unit)
    return saving.save(run, unit.label)


def put_off(run: OwnedRun, unit: Unit) -> None:
    """After an interruption an agent goes on from its partial work, and a command starts over."""
    kind = run.ledger.unit(unit.label).kind
    kind = "continue" if kind == "first" else kind
    run.ledger.update_unit(unit.label, "stopped; its work is saved", phase="waiting", kind=kind, action="")


def submit(run: OwnedRun, unit: Unit, port: int) -> None:
    label, record = unit.label, run.ledger.unit(unit.label)
    if unit.in_place:
        in_place.verify(run, unit, port)
    elif failure := static.inspect(run.plan, unit, record):
        transitions.reject(run, label, failure)
    elif unit.writes and not record.changed_count and (denied := record.attempts[-1].denied):
        why = f"its agent's own permission rules refused its edits: {some(list(denied))}"
        transitions.block(run, label, Failure("agent_error", why))
    elif (unit.writes and record.changed_count) or unit.gates or unit.proves:
        text = "finished, and waits to be verified"
        run.ledger.update_unit(label, text, phase="queued", action="", unmarked_conflicts={})
    else:
        transitions.finish(run, label, "changed nothing" if unit.writes else "done")


def _blocker_of(result: Result | None) -> Blocker | None:
    if result and result.status == "blocked":
        return result.blocker or Blocker("decision", result.summary)
    return None


def _wait_for_lock(run: OwnedRun, unit: Unit, lock: tuple[str, str] | None) -> bool:
    """Whether there is a sibling to wait for, or to start on top of."""
    state, record = run.ledger.state, run.ledger.unit(unit.label)
    if lock:
        path, owner = lock
        holders, why = [owner], f"{path} was locked by {owner}"
    else:
        # An agent without hooks does not say whose lock it met.
        holders = [
            other.label
            for other in state.plan.units
            if other.repo == unit.repo and other.writes and other.label != unit.label
            if state.units[other.label].phase not in (*SETTLED, "waiting")
        ]
        why = "it met a sibling's lock"
    has_moved = not unit.in_place and record.base != run.repo(unit.repo).tip
    if not (holders or has_moved) or record.lock_waits > len(state.units):
        return False
    transitions.try_again(
        run,
        unit.label,
        "lock",
        Failure("lock", why),
        f"{why}; it starts again when that work has merged",
        waits_for=tuple(holders),
        lock_waits=record.lock_waits + 1,
    )
    return True
