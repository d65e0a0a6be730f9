"""Gives an agent its prompt, records its progress, and says when it must end."""

import time

from msgspec.structs import replace

from abreast.agents.result import Progress
from abreast.runner.attempt import prompts
from abreast.runner.checks import static
from abreast.runner.engine.bus_link import BusLink
from abreast.runner.engine.owner import OwnedRun
from abreast.runner.execution.executor import Briefing
from abreast.runner.state import events as ev
from abreast.runner.state.records import Failure, Session, total_usage
from abreast.text import some

_POLL_SECONDS = 0.5
_GRACE_SECONDS = 10
"""How long an agent may go on after its base has proved red. One that is nearly done need not start again."""


class AgentMonitor:
    """The `AgentSink` of one attempt."""

    def __init__(self, run: OwnedRun, bus: BusLink, label: str) -> None:
        self._run, self._bus, self._unit = run, bus, run.plan.unit(label)
        self._progress, self._polled_at = Progress(), time.monotonic()
        self._red_since: float | None = None
        self._halted: Failure | None = None
        self._has_started = False

    def start(self, folder: str, scratch: str, port: int) -> Briefing:
        run, unit = self._run, self._unit
        claims, record = self._bus.register(unit, folder), run.state.units[unit.label]
        session, earlier = Session(unit.agent, folder, record.changeset.base), record.session
        if record.follow_up and earlier and Session(earlier.agent, earlier.folder, earlier.base) == session:
            used = total_usage([earlier.used_before, record.attempt.usage])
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
        if self._has_started and not self._halted and time.monotonic() - self._polled_at >= _POLL_SECONDS:
            self._halted = self._poll() or self._outside_cause()
        return bool(self._run.should_stop() or self._halted or self._run.state.units[self._unit.label].halt)

    def halt_reason(self, *, was_stopped: bool) -> Failure | None:
        """As its agent ends, which may be before the first poll."""
        return self._poll() or (self._halted if was_stopped else None)

    def _poll(self) -> Failure | None:
        label, self._polled_at = self._unit.label, time.monotonic()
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
