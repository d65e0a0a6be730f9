"""Which units start now, and which are verified next. These are pure functions of the run's state."""

import math
from collections.abc import Iterator

from abreast.plan.model import Plan, Unit
from abreast.plan.scopes import overlaps
from abreast.plan.waves import in_order, waves
from abreast.runner.state.events import Started
from abreast.runner.state.records import ACTIVE, IN_QUEUE, SETTLED, STUCK, WITH_AGENT, RunState, UnitRecord

GATHER_SECONDS = 1.0
"""The longest that a free queue waits for siblings to verify in the same batch."""
SMALLEST_SHARE = 0.01
"""In dollars. An agent could do nothing with a smaller share of the budget."""


class Scheduler:
    """For both schedules: a rolling plan is one wave that is never full."""

    def __init__(self, plan: Plan) -> None:
        self.plan = plan
        planned = waves(plan) if plan.schedule == "waves" else [[u.label for u in in_order(plan.main_units)]]
        self._waves = [[each for x in wave for each in (*plan.unit(x).candidates, x)] for wave in planned]
        self._overlaps = overlaps(plan) if plan.overlap in ("refuse", "serialize") else {}

    def ready(self, state: RunState, now: int = 0) -> list[Started]:
        due, active = list(self.due(state)), state.active_units
        awake = [record for record in due if (record.wakes_at or 0) <= now]
        free = [r for r in awake if all(state.units[label].phase in SETTLED for label in r.waits_for)]
        is_idle = not active and len(awake) == len(due)
        # If nothing can start then, each waits for another's lock. The first goes ahead.
        starting = self._that_fit(free, active, due) or (due[:1] if is_idle else [])
        return self._with_shares(state, starting, active)

    def not_started(self, state: RunState) -> list[str]:
        """The units that would be due if the run kept going."""
        due = {record.label for record in self.due(state)}
        return [record.label for record in self.due(state, keep_going=True) if record.label not in due]

    def due(self, state: RunState, keep_going: bool = False) -> Iterator[UnitRecord]:
        """Waiting units that have what they need. One that a person added waits for no wave or blocker."""
        in_turn = {record.label: record for record in self._in_turn(state, keep_going)}
        yield from in_turn.values()
        added = (state.units[u.label] for u in self.plan.units if u.is_added and u.label not in in_turn)
        yield from (record for record in added if self._can(state, record))

    def _in_turn(self, state: RunState, keep_going: bool) -> Iterator[UnitRecord]:
        """Those that have begun before, then those whose turn it is."""
        stops = not (keep_going or state.keeps_going)
        due = [record for record in state.units.values() if _has_begun(record) and self._can(state, record)]
        yield from due
        begun = {record.label for record in due}
        for wave in self._waves:
            records = [state.units[label] for label in wave]
            stuck = [
                record
                for record in records
                if stops and record.phase in STUCK and not state.has_ended(record.label)
            ]
            # A unit that the person stopped or opened holds no others back: they know of it.
            if self.plan.schedule == "rolling" and any(record.reason != "stopped" for record in stuck):
                return
            new = [record for record in records if record.label not in begun and self._can(state, record)]
            yield from new
            if stuck or new or any(r.phase in ACTIVE or r.label in begun for r in records):
                return

    def _can(self, state: RunState, record: UnitRecord) -> bool:
        if record.phase != "waiting" or state.unmet_needs(record.label):
            return False
        repo = state.repos.get(self.plan.unit(record.label).repo)
        return not ((repo and repo.failure) or state.is_undecided(record.label))

    def _that_fit(
        self, free: list[UnitRecord], active: list[UnitRecord], due: list[UnitRecord]
    ) -> list[UnitRecord]:
        """Keeps to `limits.writers`, to separate scopes, and to one conflict at a time in each repository."""
        unit_of, starting = self.plan.unit, []
        writing = {record.label for record in active if unit_of(record.label).writes}
        # Between two attempts a unit keeps its place and its scope from those that have not begun.
        paused = {record.label for record in due if _has_begun(record) and unit_of(record.label).writes}
        resolving = {unit_of(record.label).repo for record in active if record.kind == "conflict"}
        for record in free:
            if (unit := unit_of(record.label)).writes:
                others = writing if unit.label in paused else writing | paused
                rivals = self._overlaps.get(unit.task_label, ())
                is_in_the_way = any(unit_of(other).task_label in rivals for other in others)
                if len(others) >= self.plan.limits.writers or is_in_the_way:
                    continue
                if record.kind == "conflict":
                    if unit.repo in resolving:
                        continue
                    resolving.add(unit.repo)
                writing.add(unit.label)
            starting.append(record)
        return starting

    def _with_shares(
        self, state: RunState, starting: list[UnitRecord], active: list[UnitRecord]
    ) -> list[Started]:
        """The agents that start split the budget that no other holds. They wait if none is left."""
        agents = {record.label for record in starting if _costs_money(self.plan.unit(record.label))}
        if not agents or (left := state.budget_left) is None or left <= 0:
            return [Started(record.label) for record in starting]
        free = unoffered_budget(state)
        if free < SMALLEST_SHARE * len(agents) and free < left:
            return [Started(record.label) for record in starting if record.label not in agents]
        parts = max(len(agents), min(self._room_beside(state, active), int(free / SMALLEST_SHARE)))
        share = max(1, math.floor(round(free * 1e6) / parts)) / 1e6
        return [Started(record.label, share if record.label in agents else None) for record in starting]

    def _room_beside(self, state: RunState, active: list[UnitRecord]) -> int:
        """How many agents may start before one of those at work has ended. Each needs a share then."""
        if self.plan.schedule == "waves":
            return 0
        waiting = [u for u in self.plan.units if _costs_money(u) and state.units[u.label].phase == "waiting"]
        waiting = [unit for unit in waiting if not state.is_undecided(unit.label)]
        return min(len(waiting), self.plan.limits.writers - sum(r.phase in WITH_AGENT for r in active))


def unoffered_budget(state: RunState, but: str = "") -> float:
    """A unit keeps its share while it has an agent, and until its reviewer has had its turn."""

    def keeps_share(record: UnitRecord) -> bool:
        is_queued = record.phase in IN_QUEUE and not state.is_parked(record.label)
        return record.phase in WITH_AGENT or (is_queued and state.needs_review(record.label))

    holders = (record for label, record in state.units.items() if label != but and keeps_share(record))
    return (state.budget_left or 0) - sum(max(0, record.share_left or 0) for record in holders)


def batch(state: RunState, repo: str, waited: float) -> tuple[str, ...]:
    """The units to verify together now. Those that may merge go first, and a candidate goes alone."""
    queued = waiting_line(state, repo, waited)
    mergeable = tuple(filter(state.may_merge, queued))
    for_review = (x for x in queued if state.needs_review(x) and not state.plan.unit(x).candidate_of)
    return mergeable or tuple(for_review) or queued[:1]


def waiting_line(state: RunState, repo: str, waited: float) -> tuple[str, ...]:
    """The units to verify now, in the order in which they finished. The first has waited this long."""
    coming = [record for record in state.units_in(repo, *WITH_AGENT) if record.phase != "reviewing"]
    # A wave goes on only when all of it has merged, so it loses nothing by waiting for those at work.
    expected = [record for record in coming if state.plan.schedule == "waves" or record.phase == "saving"]
    if not state.repos[repo].checked or (waited < GATHER_SECONDS and expected):
        return ()
    # Taking a branch or a candidate's work is quick, and the order of merging must not depend on a race.
    for record in coming:
        if state.plan.unit(record.label).branch or (record.contest and record.phase == "saving"):
            return ()

    def turn(record: UnitRecord) -> tuple[int, int]:
        """Branches keep the plan's order, but each comes after those that it is stacked on."""
        is_timed = record.attempts and not state.plan.unit(record.label).branch
        return (record.attempt.ended_at or 0) if is_timed else 0, len(record.changeset.stacked_on)

    queued = sorted(state.units_in(repo, "queued"), key=turn)
    labels = dict.fromkeys(record.label for record in queued if not state.is_parked(record.label))
    # Those that had merged before a drop go first, since later ones may build on them.
    return tuple(
        dict.fromkeys([*(label for label in state.repos[repo].replaying if label in labels), *labels])
    )


def overtaken_branches(state: RunState, label: str) -> tuple[str, ...]:
    """The branches that come before this one, and that it has overtaken since they have a reviewer."""
    unit = state.plan.unit(label)
    if not unit.branch:
        return ()
    branches = (each.label for each in state.plan.units if each.branch and each.repo == unit.repo)
    order = sorted(branches, key=lambda each: len(state.units[each].changeset.stacked_on))
    return tuple(
        each
        for each in order[: order.index(label)]
        if state.is_in_progress(each) and (state.reviewer_of(each) or state.is_parked(each))
    )


def _costs_money(unit: Unit) -> bool:
    return bool(unit.prompt or unit.review)


def _has_begun(record: UnitRecord) -> bool:
    return bool(record.attempts or record.reason not in (None, "skipped", "dropped"))
