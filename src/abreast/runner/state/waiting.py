"""Why a unit is not at work, in words that follow "waiting". It explains what the scheduler decides."""

from abreast.plan.scopes import overlaps
from abreast.runner.state.records import SETTLED, STUCK, RunState, UnitRecord
from abreast.text import clock_time, some


class Waits:
    def __init__(self, state: RunState) -> None:
        self._state, plan, records = state, state.plan, state.units.values()
        self._active = [record.label for record in state.active_units]
        self._writing = [label for label in self._active if plan.unit(label).writes]
        self._holding_back = [
            record.label
            for record in records
            if record.phase in STUCK and not (state.keeps_going or state.has_ended(record.label))
            if plan.schedule == "waves" or record.reason != "stopped"
        ]
        self._is_cut_short = not state.live and (state.run.interrupted or state.run.ended_at is None)

    def was_interrupted(self, record: UnitRecord) -> bool:
        """Whether it was at work when its runner was stopped or killed."""
        is_to_go_on = record.phase == "waiting" and record.follow_up == "interruption"
        return self._is_cut_short and (is_to_go_on or record.label in self._active)

    def reason(self, record: UnitRecord) -> str:
        """Empty if it is at work, is about to start or has ended."""
        state, unit = self._state, self._state.plan.unit(record.label)
        if record.phase in SETTLED or (state.live and record.label in self._active):
            return ""
        if record.wakes_at and state.live:
            return f"for a usage limit, until {clock_time(record.wakes_at)}"
        holders = [label for label in record.waits_for if state.units[label].phase not in SETTLED]
        if awaited := [*holders, *state.unmet_needs(record.label)]:
            return f"for {some(awaited)}"
        if (repo := state.repos.get(unit.repo)) and repo.failure:
            return f"for your decision on {repo.failure.reason}"
        if state.is_undecided(record.label) and state.live:
            return "for its candidates"
        has_a_turn = not (record.attempts or unit.is_added)
        if has_a_turn and self._holding_back:
            return f"for your decision on {some(self._holding_back)}"
        if not state.live:
            return "until the run is resumed"
        if has_a_turn and state.plan.schedule == "waves" and self._active:
            return f"for its wave, after {some(self._active)}"
        return self._for_room(record.label) if unit.writes else ""

    def _for_room(self, label: str) -> str:
        plan = self._state.plan
        if len(self._writing) >= plan.limits.writers:
            return f"for a free place: limits.writers is {plan.limits.writers}"
        if self._writing and plan.overlap in ("refuse", "serialize"):
            sharing = overlaps(plan).get(plan.unit(label).task_label, set())
            if others := [other for other in self._writing if plan.unit(other).task_label in sharing]:
                return f"for {some(others)}, whose scope overlaps its own"
        return "for its turn" if self._writing else ""
