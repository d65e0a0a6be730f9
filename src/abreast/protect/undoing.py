"""Takes one edit out of a file that has been edited again since."""

from collections.abc import Iterator
from difflib import SequenceMatcher
from typing import Any, NamedTuple

from abreast.protect.keys import Key

_MAX_LINES = 20_000


class _Hunk(NamedTuple):
    start: int
    end: int
    lines: list[bytes]

    def overlaps(self, other: "_Hunk") -> bool:
        return self.start < other.end and other.start < self.end

    def removes(self, other: "_Hunk") -> bool:
        return not self.lines and self.overlaps(other) and self.start <= other.start <= other.end <= self.end


def undone(old: bytes, new: bytes, latest: bytes) -> bytes:
    """`latest` without the edit from `old` to `new`.

    Unlike in git's merge, edits to neighbouring lines don't conflict. Lines that the edit added go, along
    with later changes to them. Where both rewrote a line, the later version stays.
    """
    versions = [text.splitlines(keepends=True) for text in (old, new, latest)]
    if max(map(len, versions)) > _MAX_LINES:
        return old
    before, lines, after = versions
    back = _hunks(lines, before)
    later = [hunk for hunk in _hunks(lines, after) if not any(other.removes(hunk) for other in back)]
    back = [hunk for hunk in back if not any(map(hunk.overlaps, later))]
    result, position = [], 0
    for hunk in sorted([*back, *later], key=lambda hunk: (hunk.start, hunk.end)):
        result += [*lines[position : hunk.start], *hunk.lines]
        position = hunk.end
    return b"".join([*result, *lines[position:]])


def keys_to_undo(key: Key, old: Any, new: Any, latest: Any, depth: int = 0) -> Iterator[Key]:
    """The keys, at or below `key`, that changed between two documents and have not changed since."""
    tables = [document if isinstance(document, dict) else {} for document in (old, new, latest)]
    old, new, latest = (table.get(key[depth], ...) for table in tables)
    if depth + 1 < len(key):
        yield from keys_to_undo(key, old, new, latest, depth + 1)
    elif old != new and new == latest:
        yield key
    elif old != new and isinstance(new, dict) and isinstance(latest, dict):
        for name in {**(old if isinstance(old, dict) else {}), **new}:
            yield from keys_to_undo((*key, name), old, new, latest, depth + 1)


def _hunks(old: list[bytes], new: list[bytes]) -> list[_Hunk]:
    edits = SequenceMatcher(None, old, new).get_opcodes()
    return [_Hunk(start, end, new[i:j]) for kind, start, end, i, j in edits if kind != "equal"]
