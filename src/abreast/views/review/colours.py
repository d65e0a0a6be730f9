"""Syntax colours. Text that would take too long goes without."""

import atexit
import json
import posixpath
import subprocess
import sys
import threading
from collections.abc import Sequence
from contextlib import suppress

Span = tuple[int, int, str]
"""From, to, and the name of a colour."""
_LONGEST_LINE = 1000


class _Lexer:
    """Its process starts at the first need, and ends when its input closes, as it does when ours ends."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._process: subprocess.Popen[bytes] | None = None
        atexit.register(self._close)

    def tokens(self, name: str, texts: list[str], seconds: float) -> list[list[tuple[int, str]]]:
        with self._lock:
            try:
                process = self._process = self._process or self._start()
                assert process.stdin and process.stdout
                process.stdin.write(json.dumps([name, texts, seconds]).encode() + b"\n")
                process.stdin.flush()
                found: list[list[tuple[int, str]]] = json.loads(process.stdout.readline())
            except (OSError, ValueError):
                self._close()
                return [[] for _ in texts]
        return found

    def _start(self) -> subprocess.Popen[bytes]:
        # Without -P, a file in the repository could be imported in place of a module.
        command = [sys.executable, "-P", "-m", "abreast.views.review.lexer"]
        return subprocess.Popen(
            command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, start_new_session=True
        )

    def _close(self) -> None:
        process, self._process = self._process, None
        if process:
            with suppress(OSError), process:
                process.kill()


_LEXER = _Lexer()


def of(path: str, passages: Sequence[Sequence[str]], seconds: float) -> list[list[list[Span]]]:
    """For each line of each passage of a file. `seconds` is the processor time for them all."""
    name = posixpath.basename(path)
    ending = posixpath.splitext(name)[1]
    short = [[line if len(line) <= _LONGEST_LINE else "" for line in passage] for passage in passages]
    texts = ["".join(f"{line}\n" for line in passage) for passage in short]
    found = _LEXER.tokens(f"file{ending}" if ending else name, texts, seconds)
    return [_by_line(passage, tokens) for passage, tokens in zip(short, found, strict=True)]


def _by_line(lines: Sequence[str], tokens: list[tuple[int, str]]) -> list[list[Span]]:
    spans: list[list[Span]] = [[] for _ in lines]
    row = column = 0
    for length, colour in tokens:
        while length and row < len(lines):
            width = len(lines[row])
            end = min(width + 1, column + length)
            if colour and column < width:
                last = spans[row][-1] if spans[row] else None
                start = spans[row].pop()[0] if last and last[1:] == (column, colour) else column
                spans[row].append((start, min(end, width), colour))
            length -= end - column
            row, column = (row + 1, 0) if end > width else (row, end)
    return spans
