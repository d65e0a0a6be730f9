"""What a unit is doing now, in a line."""

from abreast.runner.report import question_of
from abreast.runner.state.records import SETTLED, RunState, UnitRecord
from abreast.runner.state.waiting import Waits
from abreast.text import clock_time, one_line
from abreast.views import questions
from abreast.views.words import activity


def files_touched(unit: UnitRecord) -> int:
    """Until its work is saved and counted, these are the files that the hooks have seen it edit."""
    return max(unit.files.count, len(unit.files.first))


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
            return questions.in_brief(question_of(unit)) or (unit.failure.why if unit.failure else "")
        case "done":
            return unit.summary
        case "waiting" if unit.wakes_at and state.live:
            return f"sleeps through a usage limit until {clock_time(unit.wakes_at)}"
        case "waiting":
            return Waits(state).reason(unit)
        case "queued" | "verifying":
            return unit.action or unit.summary or last_event
    return unit.action or last_event
