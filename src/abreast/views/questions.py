"""An agent's question. One that a line can't hold is quoted whole, and a list gets what it comes down to."""

import re

from abreast.runner.report import question_of
from abreast.runner.state import runs
from abreast.store import Store
from abreast.store.events import Event
from abreast.text import one_line, plain

_LINE = 300
_ROOM = 20_000
"""In characters, wherever a question shares a terminal or a pull request with others."""


def long(question: str | None) -> str:
    """Empty if the one line of a failure's `why` does it justice."""
    text = plain(question or "").strip()
    return text if len(text) > _LINE or "\n" in text else ""


def in_brief(question: str | None) -> str:
    """The last thing that a long one asks, since what leads up to it comes first. Empty if there is none."""
    before, mark, _ = long(question).rpartition("?")
    return one_line("… " + re.split(r"[.?!]\s|\n", before[-_LINE:])[-1] + mark, 2 * _LINE) if mark else ""


def lines(question: str | None, rest: str = "") -> list[str]:
    """Of a long one. With `rest`, a command that shows it all, a huge one loses its start."""
    text = long(question)
    if rest and len(text) > _ROOM:
        text = f"(For its start: {rest})\n…{text[-_ROOM:]}"
    return text.splitlines()


def quoted(question: str | None, rest: str = "") -> list[str]:
    """Behind a bar, so that no line can pass for one of abreast's."""
    return [f"│ {line}".rstrip() for line in lines(question, rest)]


def raised_by(event: Event, store: Store) -> list[str]:
    """For a live view: the question with which this event blocks a unit, quoted."""
    if event.payload.get("phase") != "blocked":
        return []
    record = runs.load(store, event.cast_id).units[event.actor]
    return quoted(question_of(record), f"abreast show {event.actor}")
