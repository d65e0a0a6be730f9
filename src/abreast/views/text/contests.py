"""A unit's candidates as lines of text."""

from collections.abc import Iterator

import click

from abreast.text import one_line
from abreast.views.contests import Matrix
from abreast.views.text.terminal import aligned

_COLOURS = {"passed": "green", "failed": "red", "won": "green", "picked": "green"}


def matrix(found: Matrix) -> Iterator[str]:
    yield one_line(found.why, 2000)
    table = [
        ["Code", "Agent", "Result", *(f"Tests of {label}" for label in found.suites)],
        *([row.unit.label, row.unit.agent or "", row.standing, *row.results] for row in found.rows),
    ]
    styled = [[click.style(cell, fg=_COLOURS.get(cell)) for cell in row] for row in table]
    yield from (f"  {line}" for line in aligned(styled))
    yield from (one_line(note, 2000) for note in found.notes)
    yield from (f"→ {command}" for command in found.commands)
