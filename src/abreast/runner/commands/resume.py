"""Applies a person's decisions to a run that has ended, so that the same loop can go on with it."""

from dataclasses import dataclass, field

from msgspec.structs import replace

from abreast.errors import InvalidInput
from abreast.plan.model import Gate, Plan, Unit
from abreast.runner.attempt import preparing
from abreast.runner.commands import corrections
from abreast.runner.engine import recovery, units
from abreast.runner.engine.owner import OwnedRun
from abreast.runner.state import runs, transitions
from abreast.runner.state.records import STUCK, AttemptKind, Failure

_OF_THE_WORK = ("scope", "no_evidence", "unanswered", "conflict", "gate", "clash", "proves_nothing")
_OF_THE_COMMANDS = ("gate", "clash", "flaky", "proves_nothing", "tests_changed", "scope")


@dataclass(frozen=True, kw_only=True)
class Decisions:
    answers: dict[str, str] = field(default_factory=dict)
    retry: tuple[str, ...] = ()
    skip: tuple[str, ...] = ()
    accept: tuple[str, ...] = ()
    plan: Plan | None = None
    setup: tuple[str, ...] = ()
    gates: tuple[Gate, ...] = ()
    usd: float | None = None
    keep_going: bool = False


def resume(run: OwnedRun, decisions: Decisions) -> None:
    """Changes nothing if a decision makes no sense."""
    plan = corrections.corrected(run.plan, decisions.plan, decisions.setup, decisions.gates, decisions.usd)
    _check(run, decisions)
    _reopen(run)
    for unit in run.plan.units:
        # This takes up the person's edits.
        if run.ledger.unit(unit.label).phase in (*STUCK, "queued"):
            units.save(run, unit)
    with run.ledger.together():
        has_new_commands = corrections.apply(run, plan)
        run.ledger.update_run(keep_going=run.ledger.state.run.keep_going or decisions.keep_going)
        for label in decisions.skip:
            _skip(run, label, "skipped by you")
        for unit in run.plan.units:
            _go_on(run, unit, decisions, has_new_commands)


def revise(run: OwnedRun, label: str, feedback: str) -> None:
    record, unit = runs.unit_named(run.ledger.state, label), run.unit(label)
    if not feedback.strip():
        raise InvalidInput(f'Say what should change: abreast revise {label} "TEXT".')
    if unit.run:
        raise InvalidInput(f"{label} is a command, so there is no agent to take feedback.")
    if record.phase != "done":
        raise InvalidInput(f'{label} is not done. To guide it, run: abreast resume --answer {label}="TEXT"')
    _reopen(run)
    if not unit.in_place:
        preparing.start_afresh(run, unit)
    guidance = (*record.guidance, feedback)
    run.ledger.update_unit(
        label,
        phase="waiting",
        kind="revise",
        guidance=guidance,
        fixes_spent=0,
        probed=False,
        revised_at=len(record.attempts),
    )


def _check(run: OwnedRun, decisions: Decisions) -> None:
    decided = [*{*decisions.answers, *decisions.retry}, *{*decisions.skip}, *{*decisions.accept}]
    for label in decided:
        record = runs.unit_named(run.ledger.state, label)
        reason = record.failure.reason if record.failure and record.phase in STUCK else None
        if decided.count(label) > 1:
            raise InvalidInput(f"There are two decisions on {label}. Give one.")
        if record.phase == "done":
            raise InvalidInput(f'{label} is done. To change its work, run: abreast revise {label} "TEXT"')
        if label in decisions.answers and run.unit(label).run:
            raise InvalidInput(f"{label} is a command, so it can't be answered. Use --retry {label}.")
        needs = [need for need in run.unit(label).needs if run.ledger.unit(need).phase == "skipped"]
        if label not in decisions.skip and (lacking := set(needs).difference(decisions.retry)):
            raise InvalidInput(
                f"{label} needs {min(lacking)}, which was skipped. Use --retry {min(lacking)}."
            )
        if label in decisions.accept and reason not in transitions.FOR_A_PERSON:
            raise InvalidInput(
                f"--accept is for a unit that is blocked as tests_changed or flaky, and {label} is"
                f" {record.phase}{f' ({reason})' if reason else ''}. Work that fails its checks never merges:"
                f" use --retry {label}, or edit its worktree and resume."
            )


def _reopen(run: OwnedRun) -> None:
    with run.ledger.together():
        run.ledger.update_run(ended_at=None, interrupted=False)
        run.ledger.tell("run_resumed", f"run {run.id} goes on")
        for repo in run.ledger.state.repos:
            run.ledger.update_repo(repo, failure=None)
    recovery.recover(run)


def _go_on(run: OwnedRun, unit: Unit, decisions: Decisions, has_new_commands: bool) -> None:
    label, record = unit.label, run.ledger.unit(unit.label)
    failure = record.failure if record.phase in (*STUCK, "skipped") else None
    if label in decisions.answers:
        run.ledger.update_unit(label, guidance=(*record.guidance, decisions.answers[label]))
    if label in decisions.answers or label in decisions.retry:
        if failure:
            _retry(run, unit, failure, is_answered=label in decisions.answers)
    elif record.phase == "skipped":
        pass
    elif failure and label in decisions.accept:
        run.ledger.update_unit(label, accepted=(*record.accepted, failure.reason))
        _inspect_again(run, label, "accepted by you")
    elif failure and failure.resume_at == "waiting":
        _start_again(run, unit, "continue")
    elif record.phase == "queued" and has_new_commands:
        _inspect_again(run, label, "is checked again")
    elif failure and (failure.resume_at or (has_new_commands and failure.reason in _OF_THE_COMMANDS)):
        _inspect_again(run, label, "takes up your edits" if record.by_hand else "is checked again")


def _retry(run: OwnedRun, unit: Unit, failure: Failure, *, is_answered: bool) -> None:
    run.ledger.update_unit(unit.label, fixes_spent=0, lock_waits=0, probed=False)
    is_outside_cause = failure.resume_at in ("saving", "queued") and not run.ledger.unit(unit.label).by_hand
    is_work_sound = failure.reason == "flaky" or is_outside_cause
    if is_work_sound and not is_answered:
        _inspect_again(run, unit.label, "is checked again")
    elif unit.run:
        _give_up(run, unit.label)
        _start_again(run, unit, "retry")
    else:
        _start_again(run, unit, "fix" if failure.reason in (*_OF_THE_WORK, "tests_changed") else "retry")
    for other in run.plan.units:
        _unskip(run, other)


def _start_again(run: OwnedRun, unit: Unit, kind: AttemptKind) -> None:
    has_begun = run.ledger.unit(unit.label).attempts
    run.ledger.update_unit(unit.label, phase="waiting", kind=kind if has_begun else "first", waits_for=())


def _inspect_again(run: OwnedRun, label: str, text: str) -> None:
    """Through every check from the first, with no new attempt."""
    attempt = run.ledger.unit(label).attempts[-1]
    if attempt.result and attempt.result.status == "done" and attempt.failure:
        run.ledger.update_attempt(label, failure=None)
    run.ledger.update_unit(label, text, phase="saving")


def _skip(run: OwnedRun, label: str, why: str) -> None:
    record = run.ledger.unit(label)
    if record.commits or record.revised_at:
        # Only its revision is given up; what had merged stays.
        _give_up(run, label)
        run.ledger.update_unit(label, "its revision is given up", phase="done", failure=None, accepted=())
        run.ledger.warn(
            f"The last revision of {label} was given up, so its old version stays in the result."
            f" The revision is on {record.branch}, unmerged."
        )
        return
    failure = replace(record.failure or Failure("skipped", ""), reason="skipped", why=why, resume_at=None)
    run.ledger.update_unit(label, why, phase="skipped", failure=failure)
    for other in run.plan.units:
        if label in other.needs and run.ledger.unit(other.label).phase == "waiting":
            _skip(run, other.label, f"needs {label}, which was skipped")


def _give_up(run: OwnedRun, label: str) -> None:
    record = run.ledger.unit(label)
    # Version 0.1.0 did not store where a revision began.
    start = record.revised_at or next((n for n, a in enumerate(record.attempts) if a.kind == "revise"), 0)
    given_up = [replace(attempt, given_up=True) for attempt in record.attempts[start:]]
    run.ledger.update_unit(label, attempts=(*record.attempts[:start], *given_up))


def _unskip(run: OwnedRun, unit: Unit) -> None:
    record = run.ledger.unit(unit.label)
    is_for_needs = record.phase == "skipped" and record.failure and record.failure.why.startswith("needs ")
    if is_for_needs and all(run.ledger.unit(label).phase != "skipped" for label in unit.needs):
        run.ledger.update_unit(unit.label, phase="waiting", failure=None)
        for other in run.plan.units:
            if unit.label in other.needs:
                _unskip(run, other)
