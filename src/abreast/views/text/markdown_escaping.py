"""Text from an agent or a user as Markdown that stays text: no markup, link or mention."""

import re

from abreast.text import one_line
from abreast.views import words

_SPECIAL = re.compile(r"[\\`*_\[\]<>|~&$#]|:(?=\S)|(?<=www)\.", re.IGNORECASE)
# A backslash is gone once the text is rendered, so `@name` and `Fixes #1` are split by a zero-width space.
_REFERENCE = re.compile(r"(?<=@)(?=\w)|(?<=#)(?=\d)|(?<=\bGH-)(?=\d)", re.IGNORECASE)
_STARTS_A_BLOCK = re.compile(r"^(\d*)([-+=.)])")


def text(written: str, limit: int = 600) -> str:
    escaped = _SPECIAL.sub(r"\\\g<0>", one_line(written, limit))
    return _REFERENCE.sub("&#8203;", _STARTS_A_BLOCK.sub(r"\1\\\2", escaped))


def prose(written: str, whole: bool = True) -> str:
    """With its line breaks, in a form that a table's cell takes too."""
    if not whole:
        return text(written)
    return "<br>".join(text(line, len(line)) for line in words.as_written(written))


def code(written: str, limit: int = 300) -> str:
    """Fit for a table's cell, where even code must escape a bar."""
    line = one_line(written, limit)
    if "|" in line:
        return f"<code>{text(line, limit)}</code>"
    fence = "`" * (max(map(len, re.findall("`+", line)), default=0) + 1)
    space = " " if len(fence) > 1 else ""
    return f"{fence}{space}{line}{space}{fence}" if line else ""
