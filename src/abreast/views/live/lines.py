"""The live view for a pipe or CI: a plain line for each event."""

from typing import IO

from abreast.runner.report import idle_reason
from abreast.runner.state import runs
from abreast.runner.state.records import IN_QUEUE, WITH_AGENT
from abreast.store import Store
from abreast.store.events import Event
from abreast.text import one_line, some
from abreast.views import progress, questions, words
from abreast.views.timeline import Timeline

_PREFIXES = {"alert": "ALERT: ", "blocker": "BLOCKED: ", "warning": "warning: "}
_LONGEST_SILENCE_MS = 60_000
"""Some CI services end a job that prints nothing for ten minutes, and a person would wonder sooner."""


class Lines:
    def __init__(self, store: Store, run_id: str, stream: IO[str], timeline: Timeline) -> None:
        self._store = store
        self._run_id = run_id
        self._stream = stream
        self._timeline = timeline
        self._last_line_at: int | None = None

    def on_event(self, event: Event) -> None:
        if text := one_line(event.payload.get("text", ""), 2000):
            self._write(
                event.ts, _PREFIXES.get(event.type, "") + (f"{event.actor}: {text}" if event.actor else text)
            )
        self._stream.write("".join(f"{' ' * 9}{line}\n" for line in questions.raised_by(event)))

    def refresh(self) -> None:
        with self._store.read() as tx:
            now = tx.now
        self._last_line_at = self._last_line_at or now
        if now - self._last_line_at < _LONGEST_SILENCE_MS:
            return
        state = runs.load(self._store, self._run_id)
        busy = [unit.label for unit in state.units.values() if unit.phase in (*WITH_AGENT, *IN_QUEUE)]
        doings = [f"{label} ({one_line(progress.doing(state, label), 80)})" for label in busy if state.live]
        self._timeline.advance(now)
        self._write(
            now, f"still at work: {some(doings, 5)}" if doings else idle_reason(state) or "still at work"
        )

    def close(self) -> None:
        """The terminal has not been changed."""

    def _write(self, now: int, line: str) -> None:
        self._last_line_at = now
        self._stream.write(f"[{words.duration(self._timeline.elapsed):>6}] {line}\n")
