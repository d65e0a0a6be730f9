"""A unit's logs, read a piece at a time, so that their size never matters."""

import hashlib
import os
import time
from collections.abc import Callable, Iterator
from contextlib import suppress
from typing import BinaryIO, NamedTuple

from msgspec import Struct

from abreast import agents
from abreast.process.output import Bookmark
from abreast.runner.state.records import SETTLED, RunState
from abreast.text import one_line, plain

PAGE_BYTES = 128 * 1024
_LINE_BYTES = 4 * 1024 * 1024
"""A longer line is read as several."""
_POLL_SECONDS = 0.2


class Log(Struct, frozen=True):
    path: str
    title: str
    attempt: int | None = None
    agent: str | None = None
    """Whose format it has. None for a command's output."""

    @property
    def key(self) -> str:
        return key_of(self.path)


class Page(NamedTuple):
    lines: list[str]
    start: int
    end: int
    size: int


def key_of(path: str) -> str:
    """Names a file in an address, where its path would let a visitor choose any other."""
    return hashlib.sha256(os.fsencode(path)).hexdigest()[:12]


def of_unit(state: RunState, label: str) -> list[Log]:
    """Oldest first."""
    unit = state.plan.unit(label)
    record = state.units[label]
    custom = not unit.prompt or state.plan.agents[unit.agent].command
    title = f"command: {one_line(unit.run, 80)}" if unit.run else f"agent: {unit.agent}"
    found = []
    for number, attempt in enumerate(record.attempts, 1):
        output = os.path.join(attempt.folder, "output.log")
        found.append(Log(output, title, number, None if custom else unit.agent))
        found += [Log(check.log, f"check: {one_line(check.command, 80)}", number) for check in attempt.checks]
        if attempt.failure and attempt.failure.log:
            found.append(Log(attempt.failure.log, f"the cause of {attempt.failure.reason}", number))
    if record.failure and record.failure.log:
        found.append(
            Log(record.failure.log, f"the cause of {record.failure.reason}", len(record.attempts) or None)
        )
    first_of_each: dict[str, Log] = {}
    for log in found:
        first_of_each.setdefault(log.path, log)
    return [log for log in first_of_each.values() if os.path.isfile(log.path)]


def of_run(state: RunState) -> list[Log]:
    """Those that show why a whole repository is blocked."""
    failures = [repo.failure for repo in state.repos.values() if repo.failure]
    return [Log(each.log, f"the cause of {each.reason}") for each in failures if each.log]


def page(log: Log, *, start: int | None = None, end: int | None = None, raw: bool = False) -> Page:
    """Whole lines from `start`, or else up to `end`, or else up to the log's end."""
    with open(log.path, "rb") as file:
        size = file.seek(0, os.SEEK_END)
        if start is None:
            end = size if end is None else min(end, size)
            first = file.seek(max(0, end - PAGE_BYTES))
            data = file.read(end - first)
            # Nothing is dropped from a page that one line fills.
            skipped = data.find(b"\n", 0, len(data) - 1) + 1 if first else 0
            first, data = first + skipped, data[skipped:]
        else:
            first = file.seek(min(start, size))
            data = file.read(min(PAGE_BYTES, size - first))
            if first + len(data) < size:
                data = data[: data.rfind(b"\n") + 1] or data
    pieces = data.removesuffix(b"\n").split(b"\n") if data else []
    lines = [line for piece in pieces if (line := _readable(log, piece, raw)) is not None]
    return Page(lines, first, first + len(data), size)


class Reader:
    """Gives each log's text once, however often it is asked."""

    def __init__(self, *, raw: bool, last_lines: int | None) -> None:
        self._raw = raw
        self._last_lines = last_lines
        self._bookmarks: dict[str, Bookmark] = {}

    def new_text(self, logs: list[Log], *, final: bool = True) -> Iterator[tuple[Log, str]]:
        """Unless `final`, a line that is still being written waits for the next call."""
        for log in logs:
            with suppress(FileNotFoundError), open(log.path, "rb") as file:
                is_new = log.path not in self._bookmarks
                (read := self._bookmarks.setdefault(log.path, Bookmark())).follow_cuts(file)
                if is_new:
                    read.offset = _start_of_last(file, self._last_lines)
                file.seek(read.offset)
                while pieces := _next_lines(file, final):
                    read.offset += sum(map(len, pieces))
                    lines = (_readable(log, piece.removesuffix(b"\n"), self._raw) for piece in pieces)
                    if text := "".join(f"{line}\n" for line in lines if line is not None):
                        yield log, text

    def follow(
        self, look: Callable[[], RunState], label: str, attempt: int | None
    ) -> Iterator[tuple[Log, str]]:
        while True:
            state = look()
            final = is_over(state, label)
            yield from self.new_text(of_attempt(of_unit(state, label), attempt), final=final)
            if final:
                return
            self._last_lines = None  # A log that begins from now on is new from its first line.
            time.sleep(_POLL_SECONDS)


def is_over(state: RunState, label: str) -> bool:
    """Whether the unit has ended, or its runner has."""
    return not state.live or state.units[label].phase in SETTLED


def of_attempt(logs: list[Log], attempt: int | None) -> list[Log]:
    return [log for log in logs if attempt in (None, log.attempt)]


def _next_lines(file: BinaryIO, final: bool) -> list[bytes]:
    pieces, total = [], 0
    while total < PAGE_BYTES and (piece := file.readline(_LINE_BYTES)):
        if not (final or piece.endswith(b"\n") or len(piece) == _LINE_BYTES):
            file.seek(-len(piece), os.SEEK_CUR)
            break
        pieces.append(piece)
        total += len(piece)
    return pieces


def _start_of_last(file: BinaryIO, lines: int | None) -> int:
    if lines is None:
        return 0
    size = file.seek(0, os.SEEK_END)
    # The final line feed ends the last line; it does not start another.
    position, floor = size - 1, max(0, size - lines * PAGE_BYTES)
    while position > floor:
        start = file.seek(max(floor, position - PAGE_BYTES))
        block = file.read(position - start)
        if (feeds := block.count(b"\n")) >= lines:
            return start + len(block.rsplit(b"\n", lines)[0]) + 1
        position, lines = start, lines - feeds
    return floor


def _readable(log: Log, line: bytes, raw: bool) -> str | None:
    # A progress bar redraws itself after a carriage return, and a terminal would show its last state.
    text = line.rstrip(b"\r").rpartition(b"\r")[2].decode(errors="replace")
    shown = text if raw or not log.agent else agents.readable(log.agent, text)
    return None if shown is None else plain(shown)
