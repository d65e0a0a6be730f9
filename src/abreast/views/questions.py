"""An agent's question. A long one is quoted whole where there is room, and lists show its last sentence."""

import re

from abreast.store.events import Event
from abreast.text import one_line, plain

_LINE = 300
_ROOM = 20_000
"""In characters, wherever a question shares a terminal or a pull request with others."""


def long(question: str | None) -> str:
    """Empty if it is short, since a failure's `why` then holds all of it."""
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


def raised_by(event: Event) -> list[str]:
    """For a live view: the long question with which this event blocks a unit, quoted."""
    return quoted(event.payload.get("question"), f"abreast show {event.actor}")
