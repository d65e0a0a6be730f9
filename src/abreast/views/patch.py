"""A patch as lines to review. A character that could hide a change is spelled out, never dropped."""

import re
from collections.abc import Iterable, Iterator
from typing import Literal, NamedTuple

MAYBE_HIDDEN = re.compile(r"[^\t -~]")
MODES = {"100644": "file", "100755": "executable file", "120000": "symbolic link", "160000": "submodule"}
_HUNK = re.compile(rb"@@ -(\d+)\S* \+(\d+)")


class Line(NamedTuple):
    kind: Literal["header", "hunk", "added", "removed", "same", "note"]
    text: str
    """With its sign. It must be made `visible`."""
    old: int | None = None
    new: int | None = None


def visible(text: str) -> str:
    return text if text.isprintable() else MAYBE_HIDDEN.sub(lambda found: _spelled(found[0]), text)


def _spelled(character: str) -> str:
    if "\udc80" <= character <= "\udcff":  # A byte that is not UTF-8.
        return f"\\x{ord(character) - 0xDC00:x}"
    return character if character.isprintable() else ascii(character)[1:-1]


def lines(patch: Iterable[bytes]) -> Iterator[Line]:
    hunk: list[bytes] = []
    for line in patch:
        if hunk and line.startswith((b"@@", b"diff ")):
            yield from _of_hunk(*hunk)
            hunk = []
        if hunk or _HUNK.match(line):
            hunk.append(line)
        else:
            yield Line("header", _text(line, b"\n"))
    if hunk:
        yield from _of_hunk(*hunk)


def _of_hunk(heading: bytes, *body: bytes) -> Iterator[Line]:
    numbers = _HUNK.match(heading)
    assert numbers
    old, new = int(numbers[1]), int(numbers[2])
    yield Line("hunk", _text(heading, b"\n"))
    # A carriage return is worth showing only beside lines that lack one. A last line may have no end at all.
    ended = (line for line, after in zip(body, (*body[1:], b""), strict=True) if not after.startswith(b"\\"))
    end = b"\r\n" if all(line.endswith(b"\r\n") or line.startswith(b"\\") for line in ended) else b"\n"
    for line in body:
        text = _text(line, end)
        if text.startswith("+"):
            yield Line("added", text, None, new)
            new += 1
        elif text.startswith("-"):
            yield Line("removed", text, old, None)
            old += 1
        elif text.startswith("\\"):
            yield Line("note", text)
        else:
            yield Line("same", text, old, new)
            old, new = old + 1, new + 1


def _text(line: bytes, end: bytes) -> str:
    return line.removesuffix(end).removesuffix(b"\n").decode(errors="surrogateescape")
