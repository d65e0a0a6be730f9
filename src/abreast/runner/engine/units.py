"""Takes a unit from `preparing` until it waits in the merge queue, for another try, or for a person."""

import json
import time
from pathlib import Path

from msgspec.structs import replace

from abreast import shortage, templates
from abreast.agents.result import Outcome, Progress, Result, Usage
from abreast.errors import AbreastError, StoreUnavailable
from abreast.git import trees
from abreast.runner.attempt import prompts
from abreast.runner.checks import static
from abreast.runner.checks.in_place import InPlace
from abreast.runner.engine import branches, reviewer, sandbox_choice
from abreast.runner.engine.bus_link import BusLink
from abreast.runner.engine.owner import OwnedRun
from abreast.runner.execution.executor import Briefing, Stopped
from abreast.runner.state import events as ev
from abreast.runner.state.draft import InvalidTransition
from abreast.runner.state.records import SETTLED, Failure, Session, total
from abreast.text import clip, some

_LOOK_SECONDS = 0.5
_GRACE_SECONDS = 10
"""How long an agent may go on after its base has proved red. One that is nearly done need not start again."""


def advance(run: OwnedRun, bus: BusLink, label: str) -> None:
    """From whichever phase it is in."""
    try:
        _advance(run, bus, label)
    except Stopped:
        if not run.state.units[label].halt or run.stopping.is_set():
            raise
        is_review = run.state.units[label].phase == "reviewing"
        run.record(ev.Reviewed(label, Usage()) if is_review else ev.Interrupted(label))
    except InvalidTransition:
        # Saving may hold a unit in the middle of a step, and then the rest of that step is moot.
        if run.state.units[label].phase not in SETTLED:
            raise
    except StoreUnavailable:
        raise
    except (AbreastError, OSError) as error:
        block_on_fault(run, label, error)


def block_on_fault(run: OwnedRun, label: str, error: Exception) -> None:
    record = run.state.units[label]
    places = " and ".join(filter(None, [record.candidate.worktree, record.candidate.branch]))
    why = f"{cause_of(error)} Its work is in {places}." if record.attempts and places else cause_of(error)
    has_result = record.phase not in ("preparing", "working") and record.result
    if record.phase == "working":
        outcome = Outcome(failure="agent_error", detail=why, usage=record.attempt.usage)
        run.record(ev.AgentEnded(label, len(record.attempts), run.now(), outcome))
    run.record(ev.Blocked(label, Failure("machine", why, resume_at="saving" if has_result else "waiting")))


def cause_of(error: Exception) -> str:
    cause = error.message if isinstance(error, AbreastError) else shortage.explained(error)
    return cause.rstrip(".") + "."


def _advance(run: OwnedRun, bus: BusLink, label: str) -> None:
    if run.state.units[label].phase == "preparing":
        _attempt(run, bus, label)
    if run.state.units[label].phase == "saving":
        collect(run, bus, label)
    if (phase := run.state.units[label].phase) == "probing":
        _probe(run, label)
    elif phase == "reviewing":
        reviewer.review(run, label)
    elif phase == "verifying" and run.plan.unit(label).in_place:
        _verify_in_place(run, label)


def _attempt(run: OwnedRun, bus: BusLink, label: str) -> None:
    if run.plan.unit(label).branch:
        branches.take(run, label)
        return
    monitor = _Monitor(run, bus, label)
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
    base, work = record.candidate.base, record.candidate.work
    changes = trees.changes(Path(unit.repo), base, work) if plan.overlap == "lock" and base and work else []
    lock = bus.end_attempt(label, [change.path for change in changes])
    if saved.held:
        return
    if saved.broken or not record.is_submitted:
        failure = None
    elif unit.in_place:
        failure = static.check_scope_and_result(plan, unit, record, _in_place(run, label).changed())
    else:
        failure = static.inspect(plan, unit, record)
    run.record(ev.Collected(label, failure, saved.broken, lock))


def _verify_in_place(run: OwnedRun, label: str) -> None:
    unit, record = run.plan.unit(label), run.state.units[label]
    verdict = _in_place(run, label).verify(run.verifier(unit.repo), record.accepted)
    verdict = static.with_agent_claims(unit, record, verdict)
    run.record(ev.Rejected(label, verdict) if verdict.failure else ev.PassedInPlace(label, verdict))


def _in_place(run: OwnedRun, label: str) -> InPlace:
    return InPlace(run.plan, run.plan.unit(label), run.folder / "units" / label)


def _probe(run: OwnedRun, label: str) -> None:
    """A fresh agent tries to refute a technical blocker, before a person is asked."""
    spec = run.spec(label)
    assert spec.record.blocker
    claim, base = (
        spec.record.blocker.claim,
        spec.record.candidate.base or run.plan.base(spec.unit.repo).commit,
    )
    prompt = templates.render("probe.md", unit=spec.unit, claim=claim)
    outcome, log = run.executor.run_throwaway_agent(
        replace(spec, tip=base), "probe", prompt, spec.record.share_left
    )
    if outcome.failure == "stopped":
        run.record(ev.Probed(label, outcome.usage))
        raise Stopped
    if (
        (result := outcome.result)
        and result.status == "done"
        and any(e.command.strip() for e in result.evidence)
    ):
        refutation = Failure("refuted", _refutation(claim, result), log)
        run.record(ev.Probed(label, outcome.usage, result.summary, refutation))
    else:
        run.record(
            ev.Probed(label, outcome.usage, f"{result.summary if result else outcome.detail} (log: {log})")
        )


def _refutation(claim: str, result: Result) -> str:
    runs = "; ".join(f'`{shown.command}` ends "{shown.last_line}"' for shown in result.evidence)
    program = f" Its program: {json.dumps(result.answer, ensure_ascii=False)}" if result.answer else ""
    return clip(f"it claimed “{claim}”, and a probe refuted that: {result.summary}. {runs}.{program}", 20_000)


class _Monitor:
    """The `AgentSink` of one attempt: starts its agent, follows it, and says when it must end."""

    def __init__(self, run: OwnedRun, bus: BusLink, label: str) -> None:
        self._run, self._bus, self._unit = run, bus, run.plan.unit(label)
        self._progress, self._looked = Progress(), time.monotonic()
        self._red_since: float | None = None
        self._halted: Failure | None = None
        self._has_started = False

    def start(self, folder: str, scratch: str, port: int) -> Briefing:
        run, unit = self._run, self._unit
        claims, record = self._bus.register(unit, folder), run.state.units[unit.label]
        session, earlier = Session(unit.agent, folder, record.candidate.base), record.session
        if record.follow_up and earlier and Session(earlier.agent, earlier.folder, earlier.base) == session:
            used = total([earlier.used_before, record.attempt.usage])
            session = replace(earlier, continues=earlier.id, used_before=used)
            briefing = Briefing(prompts.follow_up_prompt(run.plan, unit, run.state.units), earlier.id, used)
        else:
            sandbox = run.state.run.sandbox
            briefing = Briefing(
                unit.run or prompts.unit_prompt(run.plan, unit, run.state.units, claims, sandbox)
            )
        owed = tuple(static.evidence_commands(run.plan, unit))
        run.record(
            ev.AgentStarted(unit.label, scratch, run.now(), port, owed, session if unit.prompt else None)
        )
        self._has_started = True
        return briefing

    def progress(self, progress: Progress) -> None:
        self._progress = progress

    def should_stop(self) -> bool:
        if self._has_started and not self._halted and time.monotonic() - self._looked >= _LOOK_SECONDS:
            self._halted = self._look() or self._outside_cause()
        return bool(self._run.should_stop() or self._halted or self._run.state.units[self._unit.label].halt)

    def halt_reason(self, *, was_stopped: bool) -> Failure | None:
        """As its agent ends, which may be before anyone has looked."""
        return self._look() or (self._halted if was_stopped else None)

    def _look(self) -> Failure | None:
        label, self._looked = self._unit.label, time.monotonic()
        status, progress = self._bus.status(label), self._progress
        touched = tuple(status.touched_paths)
        self._run.record(ev.Progressed(label, progress.action, progress.usage, touched, progress.session))
        if status.fragility <= 0:
            return Failure(
                "fragility", f"it kept trying to edit outside its scope: {some(status.denied_paths)}"
            )
        return None

    def _outside_cause(self) -> Failure | None:
        state = self._run.state
        repo = state.repos.get(self._unit.repo)
        if repo and repo.failure and repo.failure.reason == "base_red":
            self._red_since = self._red_since or time.monotonic()
            if time.monotonic() - self._red_since > _GRACE_SECONDS:
                return replace(repo.failure, resume_at="waiting")
        return state.over_budget if self._unit.prompt else None
