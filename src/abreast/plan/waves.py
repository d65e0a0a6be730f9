"""The order in which a plan's units run. Nothing here reads a file or a repository."""

import heapq
from collections import Counter
from collections.abc import Iterator, Sequence
from graphlib import TopologicalSorter
from itertools import pairwise

from abreast.plan.model import Plan, Unit
from abreast.plan.scopes import overlaps


def in_order(units: Sequence[Unit]) -> Iterator[Unit]:
    """Each unit after those it needs, and otherwise as the plan lists them."""
    position = {unit.label: index for index, unit in enumerate(units)}
    sorter = TopologicalSorter({unit.label: unit.needs for unit in units})
    sorter.prepare()
    ready: list[int] = []
    while sorter.is_active():
        for label in sorter.get_ready():
            heapq.heappush(ready, position[label])
        yield (unit := units[heapq.heappop(ready)])
        sorter.done(unit.label)


def waves(plan: Plan) -> list[list[str]]:
    """The labels of each wave. A unit joins the first wave that has room, after all that must precede it.

    Candidates are left out. They take their unit's places.
    """
    overlapping = overlaps(plan) if plan.overlap == "serialize" else {}
    wave_of = {unit.label: -1 for unit in plan.main_units}
    writers: Counter[int] = Counter()
    first_with_room = 0
    for unit in in_order(plan.main_units):
        before = (*unit.needs, *overlapping.get(unit.label, ()))
        wave = max(map(wave_of.__getitem__, before), default=-1) + 1
        if unit.writes:
            while writers[first_with_room] >= plan.limits.writers:
                first_with_room += 1
            wave = max(wave, first_with_room)
            while writers[wave] >= plan.limits.writers:
                wave += 1
            writers[wave] += len(unit.best_of) or 1
        wave_of[unit.label] = wave
    found: list[list[str]] = [[] for _ in range(max(wave_of.values(), default=-1) + 1)]
    for label, wave in wave_of.items():
        found[wave].append(label)
    return found


def needless_wait(plan: Plan, planned: Sequence[Sequence[str]]) -> tuple[str, str] | None:
    """A unit, and one that it waits for only because of these waves. With none, rolling is no faster."""
    overlapping = overlaps(plan) if plan.overlap == "serialize" else {}
    # If each unit must follow all of the wave before its own, it must follow all earlier waves too.
    for earlier, wave in pairwise(planned):
        for unit in map(plan.unit, wave):
            must_follow = {*unit.needs, *overlapping.get(unit.label, ())}
            is_only_writer = unit.writes and plan.limits.writers == 1
            for other in earlier:
                if other not in must_follow and not (is_only_writer and plan.unit(other).writes):
                    return unit.label, other
    return None
