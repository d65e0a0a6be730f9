"""Keeps the live table at the foot of a terminal. What must be read whole scrolls past above it."""

import textwrap
from typing import IO

from rich.console import Console, Group
from rich.live import Live
from rich.text import Text

from abreast.runner.state import runs
from abreast.store import Store
from abreast.store.events import Event
from abreast.text import one_line
from abreast.views import questions
from abreast.views.live import table as live_table
from abreast.views.timeline import Timeline

_STYLES = {"notice": "dim", "warning": "yellow"}


class Screen:
    def __init__(self, store: Store, run_id: str, stream: IO[str], timeline: Timeline) -> None:
        self._store = store
        self._run_id = run_id
        self._timeline = timeline
        self._console = Console(file=stream)
        self._live = Live(
            console=self._console, auto_refresh=False, redirect_stdout=False, redirect_stderr=False
        )
        self._news: dict[str, str] = {}
        self._frame = 0
        self._lines: list[Text] = []

    def on_event(self, event: Event) -> None:
        text = one_line(event.payload.get("text", ""), 2000)
        if event.type == "phase":
            self._news[event.actor] = text
            if question := questions.raised_by(event):
                self._console.print(Text("\n".join([f"{event.actor} asks:", *question])), soft_wrap=True)
        elif text and event.type in _STYLES:
            line = f"{event.actor}: {text}" if event.actor else text
            # Between words only, so that a long path can still be copied.
            rows = textwrap.fill(line, self._console.width, break_long_words=False, break_on_hyphens=False)
            self._console.print(Text(rows, _STYLES[event.type]), soft_wrap=True)

    def refresh(self) -> None:
        state = runs.load(self._store, self._run_id)
        if state.live:
            with self._store.read() as tx:
                self._timeline.advance(tx.now)
        self._frame += 1
        width, height = self._console.size
        self._lines = live_table.draw(state, self._timeline, self._news, self._frame, width, height - 1)
        # The cursor has a line of its own, where the echo of Ctrl-C cannot make a row wrap.
        self._live.update(Group(*self._lines, Text()))
        if not self._live.is_started:
            self._live.start()
            # A hidden cursor would stay hidden after Ctrl-Z or a kill.
            self._console.show_cursor()
        self._live.refresh()

    def close(self) -> None:
        self._live.update(Group(*self._lines))
        self._live.stop()
        self._console.line()
