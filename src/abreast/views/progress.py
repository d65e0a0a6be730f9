"""What a unit is doing now, in a line."""

from abreast.runner.state.records import SETTLED, RunState, UnitRecord
from abreast.text import clock_time, one_line, some
from abreast.views.words import activity


def files_touched(unit: UnitRecord) -> int:
    """Until its work is saved and counted, these are the files that the hooks have seen it edit."""
    return max(unit.candidate.changed_count, len(unit.candidate.changed))


def doing(state: RunState, label: str) -> str:
    """Empty for a unit that has ended, or whose runner has."""
    unit = state.units[label]
    if unit.phase == "waiting":
        return latest(state, unit)
    if unit.phase in SETTLED or not state.live:
        return ""
    return ": ".join(filter(None, (activity(unit.phase, unit.kind), latest(state, unit))))


def latest(state: RunState, unit: UnitRecord, last_event: str = "") -> str:
    return one_line(_latest(state, unit, last_event), 400)


def _latest(state: RunState, unit: UnitRecord, last_event: str) -> str:
    match unit.phase:
        case "failed" | "blocked" | "skipped":
            return unit.failure.why if unit.failure else ""
        case "done":
            return unit.summary
        case "waiting" if unit.wakes_at and state.live:
            return f"sleeps through a usage limit until {clock_time(unit.wakes_at)}"
        case "waiting":
            needs = next(each.needs for each in state.plan.units if each.label == unit.label)
            awaited = [*unit.waits_for, *(label for label in needs if state.units[label].phase != "done")]
            return f"for {some(awaited)}" if awaited else ""
        case "queued" | "verifying":
            return unit.action or unit.summary or last_event
    return unit.action or last_event
