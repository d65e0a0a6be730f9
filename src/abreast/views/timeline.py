"""When each unit did what, from a run's events. Its clock stands still while no runner is at work."""

from collections import defaultdict
from collections.abc import Iterable
from typing import NamedTuple

from abreast.runner.state import runs
from abreast.runner.state.records import IN_QUEUE, STUCK, WITH_AGENT, AttemptKind, Phase, RunState
from abreast.store import Transaction, events
from abreast.store.events import Event


class Span(NamedTuple):
    phase: Phase
    kind: AttemptKind
    start: int
    end: int


def run_events(tx: Transaction, run_id: str, after_id: int = 0) -> list[Event]:
    """Those for people: not the bus's, which far outnumber them."""
    condition = "cast_id = ? AND id > ? AND source = 'run'"
    return events.select(tx, condition, run_id, after_id)


def needs_a_person(event: Event) -> bool:
    return event.type in ("alert", "blocker") or event.payload.get("phase") in STUCK


class Timeline:
    def __init__(self, history: Iterable[Event] = ()) -> None:
        self.elapsed = 0
        """Milliseconds of running so far. Spans and resumes are on this clock."""
        self.resumes: list[int] = []
        self._wall: int | None = None
        """The store's time when `elapsed` was last moved; None while no runner is active."""
        self._closed: dict[str, list[Span]] = defaultdict(list)
        self._open: dict[str, Span] = {}
        for event in history:
            self.add(event)

    def add(self, event: Event) -> None:
        if event.type in ("run_started", "run_resumed"):
            # After a crash there was no `run_ended`, and the time since the last event was not the run's.
            self._wall = event.ts
            if self.elapsed:
                self.resumes.append(self.elapsed)
        self.advance(min(event.payload["at"], event.ts) if event.type == "run_killed" else event.ts)
        if event.type in ("run_ended", "run_killed"):
            self._wall = None
        elif event.type == "phase":
            self._enter(event.actor, event.payload["phase"], event.payload["errand"])

    def advance(self, now: int) -> None:
        if self._wall is not None and now > self._wall:
            self.elapsed += now - self._wall
            self._wall = now

    def catch_up(self, state: RunState, now: int) -> None:
        """To the present, or to the moment at which the runner was killed."""
        self.advance(now if state.live else min(runs.killed_at(state) or 0, now))

    def spans(self, label: str) -> list[Span]:
        current = [self._open[label]._replace(end=self.elapsed)] if label in self._open else []
        return [*self._closed[label], *current]

    def busy(self, label: str) -> int:
        return sum(span.end - span.start for span in self.spans(label))

    def _enter(self, label: str, phase: Phase, kind: AttemptKind) -> None:
        if phase == "saving" and label in self._open:
            return  # A moment at the end of the work, which is not worth a span of its own.
        if left := self._open.pop(label, None):
            self._closed[label].append(left._replace(end=self.elapsed))
        if phase in WITH_AGENT or phase in IN_QUEUE:
            self._open[label] = Span(phase, kind, self.elapsed, self.elapsed)
