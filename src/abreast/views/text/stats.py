"""Agents' track records, as a table for a terminal."""

from collections.abc import Iterator

from abreast.agents.result import Usage
from abreast.text import count, one_line
from abreast.views import words
from abreast.views.stats import AgentStats, Stats
from abreast.views.text.terminal import aligned, faint

_HEADS = ("AGENT", "MODEL", "UNITS", "MERGED", "FIRST TRY", "FALSE PASSES", "TESTS HELD", "SCOPE FAULTS")


def table(stats: Stats) -> Iterator[str]:
    rows = [(*_HEADS, "COST/MERGE", "TIME/MERGE"), *map(_cells, stats.agents)]
    head, *body = aligned(rows)
    yield from (faint(head), *body, "", faint(f"From {count(stats.runs, 'run')}."))


def _cells(row: AgentStats) -> tuple[str, ...]:
    counts = (row.units, row.merges, row.first_try_merges, row.false_claims)
    return (
        one_line(row.agent, 40),
        one_line(row.model or "default", 40),
        *(f"{number:,}" for number in (*counts, row.held_test_changes, row.scope_faults)),
        words.cost(Usage(cost_usd=row.cost_per_merge_usd)) or "-",
        "-" if row.time_per_merge_ms is None else words.duration(row.time_per_merge_ms),
    )
