"""Which units start now. A pure function of the run's state."""

from collections import Counter
from collections.abc import Sequence

from abreast.plan.model import Unit
from abreast.runner.state.records import SETTLED, STUCK, WITH_AGENT, RunState, UnitRecord


def to_start(state: RunState, waves: Sequence[Sequence[str]]) -> list[str]:
    busy = [record for record in state.units.values() if record.phase not in (*SETTLED, "waiting")]
    writers = sum(1 for record in busy if record.phase in WITH_AGENT and state.plan.unit(record.label).writes)
    resolving = Counter(state.plan.unit(record.label).repo for record in busy if record.kind == "conflict")

    ready = [record for record in _due(state, waves) if not _is_held_up(state, record)]
    if not ready and not busy:
        # Whoever is left waits for a lock of someone who waits too. The first goes ahead.
        ready = _due(state, waves)[:1]

    starting = []
    for record in ready:
        unit = state.plan.unit(record.label)
        if unit.writes and writers >= state.plan.limits.writers:
            continue
        if record.kind == "conflict":
            if resolving[unit.repo]:
                continue
            resolving[unit.repo] += 1
        writers += bool(unit.writes)
        starting.append(unit.label)
    return starting


def _due(state: RunState, waves: Sequence[Sequence[str]]) -> list[UnitRecord]:
    """Waiting units that have begun before, and those of the wave whose turn it is."""
    due: list[UnitRecord] = []
    is_open = True
    for wave in waves:
        records = [state.units[label] for label in wave]
        waiting = [
            record
            for record in records
            if record.phase == "waiting"
            and (record.attempts or (is_open and _has_needs(state, state.plan.unit(record.label))))
        ]
        due += waiting
        under_way = waiting or any(record.phase not in (*SETTLED, "waiting") for record in records)
        stuck = any(record.phase in STUCK for record in records)
        if under_way or (stuck and not state.run.keep_going):
            is_open = False
    blocked = {path for path, repo in state.repos.items() if repo.failure}
    return [record for record in due if state.plan.unit(record.label).repo not in blocked]


def _has_needs(state: RunState, unit: Unit) -> bool:
    return all(state.units[label].phase == "done" for label in unit.needs)


def _is_held_up(state: RunState, record: UnitRecord) -> bool:
    return any(state.units[label].phase not in SETTLED for label in record.waits_for)
