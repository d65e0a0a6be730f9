"""A run at one moment, laid out for a page."""

from typing import NamedTuple

from abreast.runner.report import idle_reason, report
from abreast.runner.state import runs
from abreast.runner.state.records import UnitRecord
from abreast.store import Store
from abreast.text import one_line, some
from abreast.views import audit, commands, contests, progress, repositories, words
from abreast.views.timeline import Span, Timeline, run_events

_KINDS = {
    "preparing": "setup",
    "queued": "queue",
    "verifying": "verification",
    "reviewing": "verification",
    "probing": "fix",
}
_FIXES = ("fix", "conflict", "refuted")
_TICK_SECONDS = (1, 2, 5, 10, 15, 30, 60, 120, 300, 600, 900, 1800, 3600, 7200, 21_600, 86_400)
_MOST_TICKS = 5


class Bar(NamedTuple):
    kind: str
    """`setup`, `work`, `fix`, `queue` or `verification`."""
    left: float
    width: float
    """Both in percent of the lane."""
    title: str


class Lane(NamedTuple):
    unit: UnitRecord
    status: str
    activity: str
    latest: str
    files: int
    busy: int
    bars: list[Bar]


class RunView:
    def __init__(self, store: Store, run_id: str) -> None:
        self.state = runs.load(store, run_id)
        self.report = commands.naming_the_run(report(self.state))
        with store.read() as tx:
            self.events, now = run_events(tx, run_id), tx.now
        self.timeline = Timeline(self.events)
        self.timeline.catch_up(self.state, now)
        self.id = run_id
        self.title = one_line(self.report.goal, 300) or some([unit.label for unit in self.report.main_units])
        self.outcome = words.outcome(self.report)
        self.next_step, self.next_command = commands.split_next(self.report)
        self.idle_reason = idle_reason(self.state)
        self.matrices = contests.matrices(self.report)
        self.findings = audit.by_repository(self.report)
        self.repository_names = repositories.short_names(self.report)

    def lanes(self) -> list[Lane]:
        news = {event.actor: event.payload["text"] for event in self.events if event.type == "phase"}
        return [
            Lane(
                unit=unit,
                status=brief.standing,
                activity=words.standing(unit)
                or (words.activity(unit.phase, unit.kind) if brief.status == "running" else brief.standing),
                latest=brief.waits or progress.latest(self.state, unit, news.get(unit.label, "")),
                files=progress.files_touched(unit),
                busy=self.timeline.busy(unit.label),
                bars=[self._bar(span) for span in self.timeline.spans(unit.label)],
            )
            for brief, unit in zip(self.report.units, self.state.units.values(), strict=True)
        ]

    def ticks(self) -> list[tuple[float, str]]:
        """Places on the timeline with their times, but none so near the end that it would not fit."""
        seconds = self.timeline.elapsed / 1000
        step = next(
            (step for step in _TICK_SECONDS if seconds <= step * _MOST_TICKS), int(seconds / _MOST_TICKS)
        )
        times = range(0, int(self.timeline.elapsed * 0.9) + 1, step * 1000)
        return [(self.percent(time), words.duration(time).replace("m00s", "m")) for time in times]

    def in_phase(self, phase: str) -> list[str]:
        return [unit.label for unit in self.state.units.values() if unit.phase == phase and self.state.live]

    def percent(self, milliseconds: int) -> float:
        return round(100 * milliseconds / max(1, self.timeline.elapsed), 2)

    def _bar(self, span: Span) -> Bar:
        kind = _KINDS.get(span.phase) or ("fix" if span.kind in _FIXES else "work")
        title = f"{words.activity(span.phase, span.kind)} {words.duration(span.end - span.start)}"
        return Bar(kind, self.percent(span.start), max(0.15, self.percent(span.end - span.start)), title)
