"""Writes to stdout. Views style their text freely, and unwanted styles are dropped here."""

import io
import json
import os
import re
import shutil
import sys
from collections.abc import Iterable, Iterator, Sequence

import click
from msgspec import to_builtins

_WORD = re.compile(r" *(?:abreast (?:clean|diff|land|open|pick|pr|report|resume|show|status)\b.*|[^ ]+)")
_HANGING = 3


def is_terminal() -> bool:
    return sys.stdout.isatty() and os.environ.get("TERM") != "dumb"


def heading(text: str) -> str:
    return click.style(text, bold=True)


def faint(text: str) -> str:
    return click.style(text, dim=True)


def section(title: str, lines: list[str]) -> list[str]:
    """Nothing at all without lines."""
    return [heading(title), *(f"  {line}".rstrip() for line in lines)] if lines else []


def paragraphs(blocks: Iterable[Sequence[str]]) -> str:
    """With an empty line between blocks. One without lines is left out."""
    return "\n\n".join("\n".join(block) for block in blocks if block)


def aligned(rows: Sequence[Sequence[str]]) -> list[str]:
    """A table whose cells may be styled. Nothing is wrapped, so that grep finds a whole row."""
    widths = [max(map(_width, column)) for column in zip(*rows, strict=True)]

    def padded(cell: str, width: int) -> str:
        return cell + " " * (width - _width(cell))

    return ["  ".join(map(padded, row, widths)).rstrip() for row in rows]


def folded(text: str) -> str:
    """Wrapped between words to fit a terminal. A command stays on one line, to be copied."""
    if not is_terminal():
        return text
    columns = shutil.get_terminal_size().columns
    return "\n".join(row for line in text.split("\n") for row in _rows(line, columns))


def echo(text: str, *, newline: bool = True) -> None:
    _tolerate_any_character()
    click.echo(text, nl=newline, color=_wants_colour())


def echo_json(value: object) -> None:
    """One object. It is ASCII, so that no terminal takes any part of it for a command."""
    click.echo(json.dumps(to_builtins(value), indent=2 if sys.stdout.isatty() else None))


def echo_document(text: str) -> None:
    """In UTF-8, whatever the locale, as it is meant for a file or another program."""
    click.echo(text.encode(errors="replace"), nl=False)


def page(chunks: Iterable[str]) -> None:
    """Through the user's pager on a terminal. Only as much is read as is shown."""
    if not is_terminal():
        for chunk in chunks:
            echo(chunk, newline=False)
        return
    _tolerate_any_character()
    os.environ.setdefault("LESS", "FRX")  # As git does: quit if it fits, show colour, keep the screen.
    click.echo_via_pager(chunks, color=_wants_colour())


def _rows(line: str, columns: int) -> Iterator[str]:
    row: list[str] = []
    used = 0
    indent = " " * (min(len(line) - len(line.lstrip(" ")), columns) + _HANGING)
    for word in _WORD.findall(line):
        moved = indent + word.lstrip(" ")
        # A long path gains nothing from a row of its own.
        if row and used + _width(word) > columns >= _width(moved):
            yield "".join(row)
            row, used = [moved], _width(moved)
        else:
            row.append(word)
            used += _width(word)
    yield "".join(row)


def _width(text: str) -> int:
    return len(click.unstyle(text))


def _wants_colour() -> bool:
    return is_terminal() and not os.environ.get("NO_COLOR")


def _tolerate_any_character() -> None:
    if isinstance(sys.stdout, io.TextIOWrapper) and sys.stdout.errors != "replace":
        sys.stdout.reconfigure(errors="replace")
