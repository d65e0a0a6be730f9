"""Reads logs: the end of one, and one that may be cut as it grows."""

import os
import re
from pathlib import Path
from typing import BinaryIO

from abreast.process import supervisor
from abreast.text import one_line, plain

_GAP = re.compile(re.escape(supervisor.GAP).replace(b"%d", rb"(\d{1,20})"))


class Bookmark:
    """How far a log has been read."""

    def __init__(self) -> None:
        self.offset = self._shift = 0

    def follow_cuts(self, file: BinaryIO) -> bool:
        """Whether the log was cut since the last call. The offset moves with its text, or else to the gap."""
        start = supervisor.KEPT_BYTES
        gap = _GAP.match(os.pread(file.fileno(), 2 * len(supervisor.GAP), start))
        if not gap or (shift := int(gap[1]) - gap.end()) == self._shift:
            return False
        moved, self._shift = self.offset - (shift - self._shift), shift
        self.offset = moved if moved >= start + gap.end() else min(self.offset, start)
        return True


def tail(log: Path, size: int = 8_000) -> str:
    """The last `size` bytes as plain text; nothing if there is no log."""
    try:
        with log.open("rb") as file:
            file.seek(max(0, file.seek(0, os.SEEK_END) - size))
            return plain(file.read(size).decode(errors="replace").replace("\r\n", "\n").replace("\r", "\n"))
    except FileNotFoundError:
        return ""


def last_line(log: Path) -> str:
    return one_line(tail(log).rstrip().rpartition("\n")[2])
