"""A line of code as HTML."""

from collections.abc import Sequence
from html import escape
from itertools import pairwise

from markupsafe import Markup

from abreast.views import patch
from abreast.views.review.colours import Span
from abreast.views.review.within_line import Range

NO_LINE_END = Markup('<span class="spelled aside">no line end</span>')


def of(text: str, colours: Sequence[Span], changed: Sequence[Range], tag: str) -> Markup:
    """`tag` goes around what has changed."""
    edges = [0, *(edge for both in changed for edge in both), len(text)]
    pieces = []
    for number, (start, end) in enumerate(pairwise(edges)):
        piece = _coloured(text, colours, start, end)
        pieces.append(f"<{tag}>{piece}</{tag}>" if number % 2 else piece)
    return Markup("".join(pieces))


def _coloured(text: str, colours: Sequence[Span], start: int, end: int) -> str:
    pieces = []
    for first, last, colour in colours:
        first, last = max(first, start), min(last, end)
        if first < last:
            pieces.append(_text(text[start:first]))
            pieces.append(f'<span class="syntax-{colour}">{_text(text[first:last])}</span>')
            start = last
    return "".join(pieces) + _text(text[start:end])


def _text(text: str) -> str:
    text = escape(text, quote=False)
    return text if text.isprintable() else patch.MAYBE_HIDDEN.sub(lambda found: _spelled(found[0]), text)


def _spelled(characters: str) -> str:
    shown = patch.visible(characters)
    return shown if shown == characters else f'<span class="spelled">{shown}</span>'
