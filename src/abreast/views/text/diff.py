"""Prints changes: to review on a terminal, as an exact patch in a pipe, or as JSON."""

import re
import shutil
import sys
from collections.abc import Iterator
from itertools import islice

import click

from abreast.views import patch
from abreast.views.changes import Change
from abreast.views.diff import diff
from abreast.views.text import terminal

_JSON_PATCH_BYTES = 1024 * 1024
_COLOURS = {"hunk": "cyan", "added": "green", "removed": "red"}
_LINES_AT_ONCE = 500
_UNUSUAL_MODE = re.compile(r"(?:(?:old|new|new file|deleted file) mode|index \S+) (100755|120000|160000)")


def print_patch(changes: list[Change]) -> None:
    if sys.stdout.isatty():
        terminal.page(_to_review(changes))
        return
    for change in changes:
        terminal.echo(_title(change, changes), newline=False)
        with diff(change) as found:
            found.write_exactly(sys.stdout.fileno())


def print_stat(changes: list[Change]) -> None:
    terminal.page(_stat(changes, shutil.get_terminal_size().columns))


def as_json(change: Change) -> dict[str, object]:
    with diff(change) as found, found.to_read() as file:
        text = file.read(_JSON_PATCH_BYTES).decode(errors="replace")
        files = [
            {
                "path": patch.visible(f.path),
                "status": f.status,
                "old_path": f.old_path and patch.visible(f.old_path),
            }
            for f in found.files()
        ]
        where = {"repo": change.repo, "base": change.base, "commit": change.commit}
        return {**where, "files": files, "patch": text, "truncated": bool(file.read(1))}


def _title(change: Change, changes: list[Change]) -> str:
    return terminal.heading(f"# {patch.visible(change.repo)}") + "\n" if len(changes) > 1 else ""


def _to_review(changes: list[Change]) -> Iterator[str]:
    for change in changes:
        yield _title(change, changes)
        with diff(change) as found:
            for part in found.parts_to_read():
                yield from _in_chunks(map(_styled, patch.lines(part)))


def _stat(changes: list[Change], width: int) -> Iterator[str]:
    for change in changes:
        yield _title(change, changes)
        with diff(change) as found, found.to_read(stat_width=width) as file:
            yield from _in_chunks(patch.visible(line.text) for line in patch.lines(file))


def _in_chunks(lines: Iterator[str]) -> Iterator[str]:
    while chunk := "".join(f"{line}\n" for line in islice(lines, _LINES_AT_ONCE)):
        yield chunk


def _styled(line: patch.Line) -> str:
    text = patch.visible(line.text)
    if line.kind == "header":
        mode = _UNUSUAL_MODE.fullmatch(text)
        return terminal.heading(f"{text} ({patch.MODES[mode[1]]})" if mode else text)
    if line.kind not in _COLOURS:
        return text
    colour, words = _COLOURS[line.kind], text.rstrip(" \t")
    blanks = text[len(words) :]
    return click.style(words, fg=colour) + (blanks and click.style(blanks, bg=colour))
