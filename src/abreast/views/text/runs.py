"""The list of runs, as text for a terminal."""

import shutil
from collections.abc import Iterator, Sequence

import click

from abreast.text import one_line, some
from abreast.views import words
from abreast.views.run_list import RunBrief
from abreast.views.text.terminal import aligned, faint, section

_LEAST_TITLE = 12


def table(listed: Sequence[RunBrief]) -> Iterator[str]:
    rows: list[tuple[str, ...]] = [
        ("RUN", "OUTCOME", "DONE", "STARTED", "TIME", "COST"),
        *map(_cells, listed),
    ]
    if len({repo for each in listed for repo in each.repos}) > 1:
        places = ["REPOSITORY", *(one_line(some(each.repos, 2), 40) for each in listed)]
        rows = [(*row, place) for row, place in zip(rows, places, strict=True)]
    start = aligned([(*row, "GOAL") for row in rows])[0].index("GOAL")
    room = max(_LEAST_TITLE, shutil.get_terminal_size((200, 24)).columns - start)
    titles = ["GOAL", *(one_line(each.title, room) for each in listed)]
    head, *body = aligned([(*row, title) for row, title in zip(rows, titles, strict=True)])
    yield from (faint(head), *body)


def needs(listed: Sequence[RunBrief]) -> list[str]:
    lines = [f"{some(each.needs_you)} — abreast status {each.run}" for each in listed]
    return section("Needs you:", [click.style(line, fg="yellow") for line in lines])


def _cells(each: RunBrief) -> tuple[str, ...]:
    done = f"{each.done}/{len(each.labels)}"
    return (
        each.run,
        click.style(each.state, fg=words.COLOURS[each.outcome]),
        done,
        words.ago(each.age_ms),
        words.duration(each.elapsed_ms),
        each.cost or "-",
    )
