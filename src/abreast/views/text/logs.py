"""Prints a unit's logs, each under its title."""

from collections.abc import Iterable, Iterator

from abreast.views import logs
from abreast.views.logs import Log
from abreast.views.text import terminal


def titled(pieces: Iterable[tuple[Log, str]], *, with_titles: bool) -> Iterator[str]:
    current = None
    for log, text in pieces:
        if with_titles and log != current:
            attempt = f"attempt {log.attempt}, " if log.attempt else ""
            yield ("\n" if current else "") + terminal.heading(f"==> {attempt}{log.title} <==") + "\n"
        current = log
        yield text


def as_json(log: Log, *, raw: bool, last_lines: int | None) -> dict[str, object]:
    """With the end of its text. `path` leads to the rest."""
    page = logs.page(log, raw=raw)
    lines = (
        page.lines if last_lines is None else page.lines[len(page.lines) - min(last_lines, len(page.lines)) :]
    )
    return {
        "attempt": log.attempt,
        "title": log.title,
        "path": log.path,
        "bytes": page.size,
        "text": "".join(f"{line}\n" for line in lines),
        "truncated": page.start > 0 or len(lines) < len(page.lines),
    }
