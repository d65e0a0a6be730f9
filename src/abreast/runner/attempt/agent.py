"""Takes a unit through one attempt: its worktree, its agent, and saving what that left."""

from pathlib import Path
from typing import Any

from abreast import agents, process
from abreast.agents.result import Outcome
from abreast.plan.model import Unit
from abreast.runner.attempt import preparing, prompts, tasks
from abreast.runner.checks import in_place
from abreast.runner.checks.static import evidence_commands
from abreast.runner.engine import units
from abreast.runner.engine.monitor import Monitor
from abreast.runner.engine.owner import OwnedRun, Stopped
from abreast.runner.execution import ports
from abreast.runner.execution.commands import require_room
from abreast.runner.state import transitions
from abreast.runner.state.records import Attempt, Failure, first_names

_FIXING = ("fix", "conflict", "revise", "refuted")
_AFRESH: dict[str, Any] = {"accepted": (), "waits_for": (), "by_hand": False}


def carry_out(run: OwnedRun, monitor: Monitor, label: str) -> None:
    """From whichever phase the unit is in, until it needs no agent any more."""
    unit = run.unit(label)
    with ports.block(run.ledger.unit(label).port) as port:
        if run.ledger.unit(label).phase == "preparing":
            _work(run, monitor, unit, port)
        if run.ledger.unit(label).phase in ("saving", "probing"):
            units.collect(run, monitor, unit, port)


def take_over(run: OwnedRun, label: str) -> None:
    """End the attempt that a killed runner left. If its agent had finished, that result stands."""
    unit, record = run.unit(label), run.ledger.unit(label)
    folder = Path(record.worktree or unit.repo)
    task = tasks.task_for(
        run, unit, "work", unit.run or "", folder, Path(record.attempts[-1].folder), record.port or 0
    )
    outcome = agents.recover_command(task) if unit.run else agents.recover(run.plan.agents[unit.agent], task)
    if outcome is None:
        process.end_strays(task.log)
    _end(run, unit, outcome or Outcome(failure="stopped", usage=record.attempts[-1].usage), None)


def _work(run: OwnedRun, monitor: Monitor, unit: Unit, port: int) -> None:
    label = unit.label
    failure = monitor.reason_to_halt(label) or (in_place if unit.in_place else preparing).prepare(
        run, unit, port
    )
    if failure:
        transitions.block(run, label, failure)
        return
    if run.stopping.is_set():
        raise Stopped
    record = run.ledger.unit(label)
    folder = Path(record.worktree or unit.repo)
    scratch = run.unit_folder(label) / str(len(record.attempts) + 1)
    claims = monitor.enrol(unit, folder)
    prompt = (
        prompts.unit_prompt(run.plan, unit, run.ledger.state.units, claims) if unit.prompt else unit.run or ""
    )
    task = tasks.task_for(
        run, unit, "fix" if record.kind in _FIXING else "work", prompt, folder, scratch, port
    )
    attempt = Attempt(
        kind=record.kind,
        folder=str(scratch),
        started_at=run.ledger.now(),
        owed=tuple(evidence_commands(run.plan, unit)),
    )
    text = f"{'started again' if record.attempts else 'started'} in {folder}"
    attempts = (*record.attempts, attempt)
    run.ledger.update_unit(label, text, phase="working", attempts=attempts, port=port, **_AFRESH)

    def should_stop() -> bool:
        return run.stopping.is_set() or monitor.reason_to_halt(label) is not None

    if unit.run:
        outcome = agents.run_command(unit.run, task, should_stop)
    else:
        settings = run.plan.agents[unit.agent]
        outcome = agents.run(settings, task, should_stop, lambda progress: monitor.note(label, progress))
    _end(run, unit, outcome, monitor.verdict_on(label, was_stopped=outcome.failure == "stopped"))
    if outcome.failure == "agent_error":
        require_room(folder, scratch)


def _end(run: OwnedRun, unit: Unit, outcome: Outcome, halted: Failure | None) -> None:
    log = str(Path(run.ledger.unit(unit.label).attempts[-1].folder, "output.log"))
    failure = halted
    if outcome.failure and not halted:
        passes = outcome.failure in ("budget", "usage_limit") or outcome.login_refused
        failure = Failure(outcome.failure, outcome.detail, log, resume_at="waiting" if passes else None)
    ended_at = run.ledger.now()
    with run.ledger.together():
        run.ledger.update_attempt(
            unit.label,
            ended_at=ended_at,
            usage=outcome.usage,
            result=outcome.result,
            denied=first_names(outcome.denied),
            failure=failure,
        )
        run.ledger.update_unit(unit.label, phase="saving")
        for warning in outcome.warnings:
            run.ledger.warn(f"{unit.label}: {warning}")
        for denied in outcome.denied[:5]:
            run.ledger.tell("notice", f"its agent's own permissions refused {denied}", unit.label)
