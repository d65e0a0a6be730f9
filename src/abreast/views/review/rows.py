"""One file's patch as rows: unchanged lines folded, a part at a time, coloured and compared."""

import re
from collections.abc import Iterable, Iterator, Sequence
from io import BytesIO
from itertools import groupby, zip_longest
from typing import NamedTuple

from markupsafe import Markup

from abreast.git.trees import LINK
from abreast.runner.checks.marks import is_source
from abreast.views import patch
from abreast.views.diff import EVERY_LINE, Diff, File
from abreast.views.patch import Line
from abreast.views.review import colours, markup, summary
from abreast.views.review.caching import cached_for_commits
from abreast.views.review.within_line import Comparer, Range

_AROUND = 3
_READ_AROUND = 300
"""More than is shown, so that the lexer knows whether a line is in a string or a comment."""
_DEFINITION = re.compile(
    r" \s{0,8}(?:(?:pub|export|default|async|public|private|static) ){0,3}"
    r"(?:def|class|fn|func|fun|function|impl|struct|interface) [\w(]"
)
_CHARACTERS_PER_ROW = 150
_NO_MODE = "000000"


class Extent(NamedTuple):
    """How much of a file to show."""

    is_open: bool = False
    """Whether the reader has asked for this file, and not just for its page."""
    whole: bool = False
    """Whether unchanged lines show too."""
    part: int = 1
    line: int | None = None
    """Of the new side. If given, it chooses the part."""

    @property
    def rows(self) -> int:
        """In each part. A long line counts as several."""
        return 2000 if self.is_open else 400


class Row(NamedTuple):
    kind: str
    """`added`, `removed` or `same`."""
    code: Markup
    old: int | None
    new: int | None


class Block(NamedTuple):
    kind: str
    """`same`, `change`, or `gap` for lines that are left out."""
    rows: Sequence[Row] = ()
    lines: range | None = None
    """Of a gap, on the new side."""
    heading: str = ""
    """The definition that the lines after a gap are in."""

    def pairs(self) -> Iterator[tuple[Row | None, Row | None]]:
        """Side by side."""
        old, new = ([row for row in self.rows if getattr(row, side) is not None] for side in ("old", "new"))
        return zip_longest(old, new)


class Part(NamedTuple):
    blocks: list[Block]
    number: int
    has_more: bool
    added: int
    removed: int
    """Both of the whole file."""
    tags: list[str]

    @property
    def first_change(self) -> Row | None:
        return next((block.rows[0] for block in self.blocks if block.kind == "change" and block.rows), None)

    @property
    def last(self) -> str:
        """The side and number of its last row, as in `new12`."""
        row = next((block.rows[-1] for block in reversed(self.blocks) if block.rows), None)
        return "" if row is None else f"new{row.new}" if row.new else f"old{row.old}"

    def lines(self) -> set[tuple[str, int | None]]:
        """Those that it shows, each as its side and number."""
        rows = [row for block in self.blocks for row in block.rows]
        return {("old", row.old) for row in rows if row.old} | {("new", row.new) for row in rows if row.new}


_Gap = list[Line]


@cached_for_commits(200)
def of(diff: Diff, file: File, extent: Extent, pinned: frozenset[int] = frozenset()) -> Part:
    """`pinned` are lines of the new side that show even if they have not changed."""
    text = _patch(diff, file, EVERY_LINE if extent.whole or pinned else _READ_AROUND)
    is_link = {file.old_mode, file.new_mode} <= {LINK, _NO_MODE}
    left_out = ("header", "hunk", "note") if is_link else ("header", "hunk")  # A link has no line end.
    lines = (line for line in patch.lines(BytesIO(text)) if line.kind not in left_out)
    number, items, has_more = _part(lines if extent.whole else _folded(lines, pinned), extent)
    added, removed = summary.counts(text)
    blocks = list(_blocks(items, _colours(file.path, items, seconds=extent.rows / 2000)))
    if number == 1 and blocks and (first_gap := blocks[0].lines):
        blocks[0] = blocks[0]._replace(lines=range(1, first_gap.stop))  # Not all of it was read.
    return Part(blocks, number, has_more, added, removed, list(summary.tags(file, text, added, removed)))


def _patch(diff: Diff, file: File, around: int, *, as_text: bool = False) -> bytes:
    with diff.to_read(of=[file], around=around, as_text=as_text) as opened:
        text = opened.read()
    is_hidden = summary.BINARY in text and not as_text and diff.is_text(file)
    return _patch(diff, file, around, as_text=True) if is_hidden else text


def _folded(lines: Iterable[Line], pinned: frozenset[int]) -> Iterator[Line | _Gap]:
    near = {line + offset for line in pinned for offset in range(-_AROUND, _AROUND + 1)}
    unchanged: list[Line] = []

    def fold(after: int, before: int) -> Iterator[Line | _Gap]:
        def is_shown(numbered: tuple[int, Line]) -> bool:
            return not after <= numbered[0] < len(unchanged) - before or numbered[1].new in near

        for shown, group in groupby(enumerate(unchanged), is_shown):
            run = [line for _, line in group]
            yield from run if shown or len(run) <= _AROUND else [run]

    after = 0
    for line in lines:
        if line.kind == "same":
            unchanged.append(line)
        elif line.kind != "note" or not unchanged:
            yield from fold(after, _AROUND)
            yield line
            unchanged, after = [], _AROUND
    yield from fold(after, 0)


def _part(items: Iterable[Line | _Gap], extent: Extent) -> tuple[int, list[Line | _Gap], bool]:
    """Its number, its items, and whether another follows. Past the end, it is the last."""
    number, size, is_wanted = 1, 0, extent.line is None and extent.part <= 1
    part: list[Line | _Gap] = []
    for item in items:
        weight = 1 + len(item.text) // _CHARACTERS_PER_ROW if isinstance(item, Line) else 0
        # A line is never cut, but one of megabytes shows only to those who ask for it.
        if size + weight > extent.rows and (part or not extent.is_open):
            if is_wanted:
                return number, part, True
            number, part, size = number + 1, [], 0
        part.append(item)
        size += weight
        is_wanted |= number == extent.part if extent.line is None else _is_at(item, extent.line)
    return number, part, False


def _is_at(item: Line | _Gap, line: int) -> bool:
    return isinstance(item, Line) and item.new == line


def _passages(path: str, items: list[Line | _Gap]) -> list[list[Line]]:
    """What the lexer must read. To save time, it skips a gap up to the last definition in it."""
    passages: list[list[Line]] = [[]]
    # These mix languages, so the lexer must not start in their middle.
    can_restart = is_source(path) and not path.endswith((".php", ".svelte", ".vue"))
    for item in items:
        if isinstance(item, Line):
            passages[-1] += [item] if item.kind != "note" else []
        elif can_restart and (start := _last_definition(item)) is not None:
            passages[-1] += item[: min(start, 20)]
            passages.append(item[start:])
        else:
            passages[-1] += item[-2 * _READ_AROUND :]
    return passages


def _colours(path: str, items: list[Line | _Gap], seconds: float) -> dict[Line, list[colours.Span]]:
    sides = []
    for passage in _passages(path, items):
        sides.append([line for line in passage if line.kind != "removed"])
        if any(line.kind == "removed" for line in passage):
            sides.append([line for line in passage if line.kind != "added"])
    found = colours.of(path, [[line.text[1:] for line in side] for side in sides], seconds)
    # Backwards, so that a line of both sides has the colours of the new one.
    return {
        line: spans
        for side, each in reversed(list(zip(sides, found, strict=True)))
        for line, spans in zip(side, each, strict=True)
    }


def _last_definition(lines: _Gap) -> int | None:
    return next((at for at in reversed(range(len(lines))) if _DEFINITION.match(lines[at].text)), None)


def _blocks(items: list[Line | _Gap], spans: dict[Line, list[colours.Span]]) -> Iterator[Block]:
    comparer = Comparer()

    def row(line: Line, changed: Sequence[Range] = ()) -> Row:
        code = markup.of(line.text[1:], spans.get(line, ()), changed, "ins" if line.new else "del")
        return Row(line.kind, code, line.old, line.new)

    for kind, group in groupby(items, _kind_of_block):
        lines = [line for item in group for line in ([item] if isinstance(item, Line) else item)]
        if kind == "gap":
            start = _last_definition(lines) if lines[-1] is not _last_line(items) else None
            heading = "" if start is None else patch.visible(lines[start].text.strip()[:200])
            yield Block(kind, lines=range(lines[0].new or 0, (lines[-1].new or 0) + 1), heading=heading)
            continue
        changed: dict[Line, list[Range]] = {}
        removed, added = ([line for line in lines if line.kind == sign] for sign in ("removed", "added"))
        texts = ([line.text[1:] for line in side] for side in (removed, added))
        for old, new, ranges in comparer.pairs(*texts):
            changed[removed[old]], changed[added[new]] = ranges
        rows: list[Row] = []
        for line in lines:
            if line.kind != "note":
                rows.append(row(line, changed.get(line, ())))
            elif rows:
                rows[-1] = rows[-1]._replace(code=rows[-1].code + markup.NO_LINE_END)
        yield Block(kind, rows)


def _kind_of_block(item: Line | _Gap) -> str:
    return "gap" if not isinstance(item, Line) else "same" if item.kind == "same" else "change"


def _last_line(items: list[Line | _Gap]) -> Line:
    return items[-1] if isinstance(items[-1], Line) else items[-1][-1]
