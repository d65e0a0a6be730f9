"""Runs in brief, for a list of them."""

import shutil
from collections.abc import Iterator, Sequence
from contextlib import ExitStack

import click
from msgspec import Struct

from abreast.agents.result import Usage
from abreast.runner.report import RunOutcome, report
from abreast.runner.state import runs
from abreast.store import Store, open_store
from abreast.text import one_line, some
from abreast.views import words
from abreast.views.text.terminal import faint
from abreast.views.timeline import Timeline, run_events

_LEAST_TITLE = 12


class RunBrief(Struct, kw_only=True):
    run: str
    outcome: RunOutcome
    goal: str
    labels: list[str]
    done: int
    landed: bool
    created_at: int
    age_ms: int
    elapsed_ms: int
    """The time for which a runner was at work on it."""
    cost_usd: float | None
    input_tokens: int
    output_tokens: int
    next: str

    @property
    def title(self) -> str:
        return one_line(self.goal) or some(self.labels)

    @property
    def state(self) -> str:
        return "landed" if self.landed and self.outcome == "ready" else self.outcome

    @property
    def cost(self) -> str:
        return words.cost(Usage(self.input_tokens, self.output_tokens, self.cost_usd))


def brief(store: Store, run_id: str) -> RunBrief:
    state = runs.load(store, run_id)
    found = report(state)
    with store.read() as tx:
        timeline, now = Timeline(run_events(tx, run_id)), tx.now
    if state.live:
        timeline.advance(now)
    changed = [result for result in found.results if result.commit != result.base]
    return RunBrief(
        run=run_id,
        outcome=found.outcome,
        goal=found.goal,
        labels=list(state.units),
        done=sum(unit.status == "done" for unit in found.units),
        landed=bool(changed) and all(result.landed_on for result in changed),
        created_at=state.run.created_at,
        age_ms=now - state.run.created_at,
        elapsed_ms=timeline.elapsed,
        cost_usd=found.cost_usd,
        input_tokens=found.input_tokens,
        output_tokens=found.output_tokens,
        next=found.next,
    )


def briefs(links: Sequence[runs.Link]) -> list[RunBrief]:
    with ExitStack() as opened:
        stores = {place: opened.enter_context(open_store(place)) for place in {link.store for link in links}}
        return [brief(stores[link.store], link.run_id) for link in links]


def table(listed: Sequence[RunBrief]) -> Iterator[str]:
    rows = [("RUN", "OUTCOME", "DONE", "STARTED", "TIME", "COST"), *map(_cells, listed)]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    padded = [[cell.ljust(width) for cell, width in zip(row, widths, strict=True)] for row in rows]
    yield faint("  ".join([*padded[0], "GOAL"]))
    room = max(_LEAST_TITLE, shutil.get_terminal_size((200, 24)).columns - sum(widths) - 2 * len(widths))
    for each, cells in zip(listed, padded[1:], strict=True):
        cells[1] = click.style(cells[1], fg=words.COLOURS[each.outcome])
        yield "  ".join([*cells, one_line(each.title, room)])


def _cells(each: RunBrief) -> tuple[str, ...]:
    done = f"{each.done}/{len(each.labels)}"
    return (
        each.run,
        each.state,
        done,
        words.ago(each.age_ms),
        words.duration(each.elapsed_ms),
        each.cost or "-",
    )
