"""Keeps a run's units registered on the bus while they work, and passes on their alerts."""

import threading
import time

from abreast.bus import alerts
from abreast.bus import supervision as bus
from abreast.bus.agents import ALONE
from abreast.plan.model import Unit
from abreast.runner.engine.owner import OwnedRun
from abreast.runner.state.events import Alerted
from abreast.runner.state.records import SETTLED

_RENEW_SECONDS = 4.5
_POLL_SECONDS = 0.5
_SIBLINGS_LISTED = 50


class BusLink:
    """Units' threads call it, and the runner's loop calls `poll`."""

    def __init__(self, run: OwnedRun) -> None:
        self._run = run
        # Those that a killed runner left on the bus must be taken off too.
        self._registered = {label for label, record in run.state.units.items() if record.attempts}
        self._lock = threading.Lock()
        self._renewed_at = self._polled_at = time.monotonic()

    def register(self, unit: Unit, folder: str) -> list[str]:
        """Returns what its predecessor had claimed."""
        plan = self._run.plan
        others = (other for other in plan.units if other.task_label != unit.task_label and not other.best_of)
        siblings = [self._id(other.label) for other in others if other.repo == unit.repo]
        with self._lock:
            self._registered.add(unit.label)
            return self._run.retrying(
                bus.register,
                self._run.store,
                run_id=self._run.id,
                agent_id=self._id(unit.label),
                repo=unit.repo,
                worktree=folder,
                task=unit.prompt or unit.run or "",
                writes=unit.writes,
                also_allowed=plan.settings(unit.repo).regenerate,
                siblings=siblings[:_SIBLINGS_LISTED],
                overlap=ALONE if unit.candidate_of else plan.overlap,
                deadline_ms=round(unit.timeout * 1000),
                is_elsewhere=bool(plan.workers),
            )

    def status(self, label: str) -> bus.AgentStatus:
        return self._run.retrying(bus.status, self._run.store, self._id(label))

    def end_attempt(self, label: str, changed: list[str]) -> tuple[str, str] | None:
        """Returns a path that a sibling's lock kept from the unit, and that sibling's label."""
        stopped_by = self.status(label).stopped_by
        self._run.retrying(bus.end_attempt, self._run.store, self._id(label), changed)
        if stopped_by and stopped_by[1] in self._labels():
            return stopped_by[0], self._labels()[stopped_by[1]]
        return None

    def unregister(self, label: str, reason: str) -> None:
        with self._lock:
            if label in self._registered:
                self._run.retrying(bus.unregister, self._run.store, self._id(label), reason)
                self._registered.discard(label)

    def poll(self, *, is_last: bool = False) -> None:
        """Frees what settled units hold, and keeps the others alive."""
        run, now = self._run, time.monotonic()
        for label in [*self._registered]:
            if (phase := run.state.units[label].phase) in SETTLED or is_last:
                self.unregister(label, phase if phase in SETTLED else "stopped")
        if now - self._renewed_at >= _RENEW_SECONDS:
            self._renewed_at = now
            run.retrying(bus.renew, run.store, [self._id(label) for label in [*self._registered]])
        if is_last or now - self._polled_at >= _POLL_SECONDS:
            self._polled_at = now
            run.touch_heartbeat()
            for alert in run.retrying(alerts.of_run, run.store, run.id, run.state.run.alerts_seen):
                text = alert.text if alert.kind == "drift" else f"{alert.kind}: {alert.text}"
                run.record(
                    Alerted(alert.id, self._labels().get(alert.agent_id, alert.agent_id), alert.kind, text)
                )

    def _id(self, label: str) -> str:
        return bus.agent_id_of(self._run.id, label)

    def _labels(self) -> dict[str, str]:
        return {self._id(label): label for label in self._run.state.units}
