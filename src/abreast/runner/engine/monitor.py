"""The runner as main on the bus, and as the one who watches agents while they work."""

import threading
import time
from pathlib import Path

from msgspec.structs import replace

from abreast.agents.result import Progress
from abreast.bus import messages
from abreast.bus import supervision as bus
from abreast.git import trees
from abreast.plan.model import Unit
from abreast.runner.attempt import tasks
from abreast.runner.engine.owner import OwnedRun
from abreast.runner.state.records import SETTLED, Failure, RunState, first_names
from abreast.text import one_line, some

_RENEW_SECONDS = 5
_LOOK_SECONDS = 0.5
_GRACE_SECONDS = 10
"""How long units may go on after their base has proved red. One that is nearly done need not start again."""
_SIBLINGS_LISTED = 50


class Monitor:
    """Units' threads call it, and the runner's loop calls `attend`."""

    def __init__(self, run: OwnedRun) -> None:
        self._run = run
        self._labels = {bus.agent_id_of(run.id, unit.label): unit.label for unit in run.plan.units}
        self._clones = {label: clone for clone, label in self._labels.items()}
        self._agents = {unit.label for unit in run.plan.units if unit.prompt}
        # Those that a killed runner left on the bus must be retired too.
        self._enrolled = {label for label, record in run.ledger.state.units.items() if record.attempts}
        self._progress: dict[str, Progress] = {}
        self._fragile: dict[str, Failure] = {}
        self._red_since: dict[str, float] = {}
        self._lock = threading.Lock()
        self._renewed = self._looked = time.monotonic()

    def enrol(self, unit: Unit, folder: Path) -> list[str]:
        """Returns what its predecessor had claimed."""
        plan = self._run.plan
        siblings = [
            self._clones[u.label] for u in plan.units if u.repo == unit.repo and u.label != unit.label
        ]
        with self._lock:
            self._enrolled.add(unit.label)
            self._progress.pop(unit.label, None)
            self._fragile.pop(unit.label, None)
            return bus.register(
                self._run.store,
                run_id=self._run.id,
                agent_id=self._clones[unit.label],
                repo=unit.repo,
                worktree=folder,
                task=unit.prompt or unit.run or "",
                writes=unit.writes,
                also_allowed=plan.regenerate,
                siblings=siblings[:_SIBLINGS_LISTED],
                overlap=plan.overlap,
                deadline_ms=round(unit.timeout * 1000),
            )

    def note(self, label: str, progress: Progress) -> None:
        self._progress[label] = progress

    def reason_to_halt(self, label: str) -> Failure | None:
        state = self._run.ledger.state
        left = tasks.budget_left(state) if label in self._agents else None
        if left is not None and left <= 0:
            return Failure("budget", tasks.over_budget(state), resume_at="waiting")
        repo = state.repos.get(self._run.unit(label).repo)
        if repo and repo.failure and repo.failure.reason == "base_red":
            since = self._red_since.setdefault(repo.repo, time.monotonic())
            if time.monotonic() - since > _GRACE_SECONDS:
                return replace(repo.failure, resume_at="waiting")
        return self._fragile.get(label) if state.units[label].phase == "working" else None

    def verdict_on(self, label: str, *, was_stopped: bool) -> Failure | None:
        """As its agent ends, which may be before the loop has looked."""
        self._look_at(label)
        return self._fragile.get(label) or (self.reason_to_halt(label) if was_stopped else None)

    def end_attempt(self, label: str) -> tuple[str, str] | None:
        """Returns a path that a sibling's lock kept from the unit, and that sibling's label."""
        stopped_by = bus.status(self._run.store, self._clones[label]).stopped_by
        record, changed = self._run.ledger.unit(label), []
        if self._run.plan.overlap == "lock" and record.base and record.work:
            changed = trees.changes(Path(self._run.unit(label).repo), record.base, record.work)
        bus.end_attempt(self._run.store, self._clones[label], [change.path for change in changed])
        if stopped_by and stopped_by[1] in self._labels:
            return stopped_by[0], self._labels[stopped_by[1]]
        return None

    def retire(self, label: str, reason: str) -> None:
        with self._lock:
            if label in self._enrolled:
                bus.unregister(self._run.store, self._clones[label], reason)
                self._enrolled.discard(label)

    def attend(self, state: RunState, *, at_once: bool = False) -> None:
        """Frees what settled units hold, keeps the others alive, and passes on their news."""
        for label in [*self._enrolled]:
            if (phase := state.units[label].phase) in SETTLED:
                self.retire(label, phase)
        now = time.monotonic()
        if now - self._renewed >= _RENEW_SECONDS - _LOOK_SECONDS:
            self._renewed = now
            bus.renew(self._run.store, [self._clones[label] for label in [*self._enrolled]])
        if at_once or now - self._looked >= _LOOK_SECONDS:
            self._looked = now
            self._pass_on_alerts()
            for label in [label for label, record in state.units.items() if record.phase == "working"]:
                self._look_at(label)

    def retire_all(self) -> None:
        self.attend(self._run.ledger.state, at_once=True)
        for label in [*self._enrolled]:
            self.retire(label, "stopped")

    def _look_at(self, label: str) -> None:
        ledger, standing = self._run.ledger, bus.status(self._run.store, self._clones[label])
        with ledger.together():
            record, progress = ledger.unit(label), self._progress.get(label)
            if record.phase != "working":
                return
            if standing.fragility <= 0:
                why = f"it kept trying to edit outside its scope: {some(standing.denied_paths)}"
                self._fragile[label] = Failure("fragility", why)
            if progress and one_line(progress.action) != record.action:
                ledger.update_unit(label, action=one_line(progress.action))
            if progress and progress.usage != record.attempts[-1].usage:
                ledger.update_attempt(label, usage=progress.usage)
            if not set(touched := first_names(standing.touched_paths)) <= set(record.changed):
                ledger.update_unit(label, changed=first_names([*touched, *record.changed]))

    def _pass_on_alerts(self) -> None:
        ledger = self._run.ledger
        for alert in messages.alerts_of_run(self._run.store, self._run.id, ledger.state.run.alerts_seen):
            label = self._labels.get(alert.agent_id, alert.agent_id)
            text = alert.text if alert.kind == "drift" else f"{alert.kind}: {alert.text}"
            with ledger.together():
                latest = ledger.state.run.alerts | {
                    f"{label} {alert.kind}": one_line(f"{label}: {text}", 500)
                }
                ledger.update_run(alerts=latest, alerts_seen=alert.id)
                ledger.tell("alert", text, label, kind=alert.kind)
