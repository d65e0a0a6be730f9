"""A diff of any size, cut file by file so that one huge file does not crowd out the rest."""

import tempfile
from collections.abc import Collection
from pathlib import Path
from typing import IO

from msgspec import Struct

from abreast.git.command import failure, run_git
from abreast.runner.attempt.retry_context.room import cut, shares
from abreast.text import count, plain

_LEAST_PER_FILE = 400
_BYTES_PER_CHARACTER = 4


class _Patch(Struct):
    start: int
    size: int = 0


class Diff:
    """Waits in a temporary file until its share is known. Files in `first` are the last to be left out."""

    def __init__(self, repo: Path, base: str, work: str, first: Collection[str], limit: int):
        self._file: IO[bytes] = tempfile.TemporaryFile()  # noqa: SIM115 (closed by `close`)
        # Git holds both sides of a file in memory, unless it counts as too big to compare.
        options = ("-c", "core.bigFileThreshold=4m", "diff-tree", "-p", "-M", "-l200", "--no-ext-diff")
        done = run_git(repo, *options, base, work, stdout=self._file.fileno())
        if done.returncode:
            self.close()
            raise failure(done, repo, "diff-tree")
        self.size = self._file.seek(0, 2)
        self._total = 0
        self._patches = self._index(first, most=limit // _LEAST_PER_FILE + 1)

    def close(self) -> None:
        self._file.close()

    def text(self, room: int) -> str:
        fits = self.size <= room and len(self._patches) == self._total
        shown = self._patches if fits else self._patches[: room // _LEAST_PER_FILE]
        left_out = self._total - len(shown)
        note = f"[… and {count(left_out, 'more file')}]" if left_out else ""
        given = shares([patch.size for patch in shown], room - len(note))
        return "".join(map(self._read, shown, given)) + note

    def _read(self, patch: _Patch, room: int) -> str:
        self._file.seek(patch.start)
        data = self._file.read(min(patch.size, (room + 1) * _BYTES_PER_CHARACTER))
        return plain(cut(data.decode(errors="replace"), room))

    def _index(self, first: Collection[str], most: int) -> list[_Patch]:
        endings = tuple(f" b/{path}\n".encode(errors="surrogateescape") for path in first)
        named: list[_Patch] = []
        others: list[_Patch] = []
        patch, at, starts_line = _Patch(0), self._file.seek(0), True
        while piece := self._file.readline(2**16):
            if starts_line and piece.startswith(b"diff --git "):
                patch = _Patch(at)
                self._total += 1
                if piece.endswith(endings):
                    named.append(patch)
                elif len(others) < most * 8:  # No patch is shorter than an eighth of the least share.
                    others.append(patch)
            patch.size += len(piece)
            at, starts_line = at + len(piece), piece.endswith(b"\n")
        return named + others
