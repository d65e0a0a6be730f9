"""The part of the state machine for a unit with candidates. It has no work until it takes over one's."""

from collections.abc import Iterable

from msgspec.structs import replace

from abreast.agents.result import Usage
from abreast.plan.model import Plan
from abreast.runner.state import branch_names
from abreast.runner.state import events as ev
from abreast.runner.state.draft import Draft, InvalidTransition
from abreast.runner.state.records import Changeset, Contest, Failure, RunState, UnitRecord
from abreast.text import one_line

_NONE_SURVIVED = ("failed", "no_candidate")


def follow_candidates(draft: Draft, label: str) -> None:
    """An undecided unit waits while any is at work. Then it is queued, for them to be compared."""
    state, record = draft.state, draft.state.units[label]
    is_open = record.phase in ("waiting", "queued") or (record.phase, record.reason) == _NONE_SURVIVED
    if not (state.is_undecided(label) and is_open):
        return
    record, candidates = draft.unit(label), state.candidates_of(label)
    record.failure = None
    if not all(state.has_ended(each.label) for each in candidates):
        draft.move(record, "waiting")
    elif any(each.phase == "done" for each in candidates):
        draft.enqueue(record, "waits for its candidates to be compared")
    else:
        reasons = ", ".join(f"{each.label} ({each.reason})" for each in candidates)
        details = (f"{each.label}: {each.failure.why}" for each in candidates if each.failure)
        record.failure = Failure("no_candidate", f"no candidate passed: {reasons}", details=tuple(details))
        draft.move(record, "failed", f"failed (no_candidate): {record.failure.why}")


def survivors(state: RunState, label: str) -> dict[int, UnitRecord]:
    """By number. A candidate that changed nothing passes the gates too, so it counts only if all did that."""
    done = {n: each for n, each in enumerate(state.candidates_of(label), 1) if each.phase == "done"}
    return {number: each for number, each in done.items() if each.merged_work} or done


def choose(draft: Draft, record: UnitRecord, contest: Contest) -> None:
    if not draft.state.is_undecided(record.label):
        raise InvalidTransition(f"{record.label} has no candidates to choose from")
    record.contest = contest
    _adopt_work(draft, record, f"takes the work of candidate {contest.taken}. {contest.choice.why}")


def is_swap(record: UnitRecord, number: int) -> bool:
    """Whether picking this candidate gives the unit new work. One that was dropped has none to keep."""
    return record.contest is not None and (number != record.contest.taken or record.phase == "skipped")


def pick(draft: Draft, record: UnitRecord, number: int) -> None:
    """The caller has already taken the unit's merged work off the run's branch."""
    assert record.contest
    swaps, record.contest = is_swap(record, number), replace(record.contest, picked=number)
    if swaps:
        _adopt_work(draft, record, f"takes the work of candidate {number}, picked by you")
    else:
        draft.log("notice", f"keeps the work of candidate {number}, picked by you", record.label)


def _adopt_work(draft: Draft, record: UnitRecord, text: str) -> None:
    """From here it is a unit like any other, and goes through every check from the first."""
    unit, winner = draft.state.plan.unit(record.label), draft.state.taken_candidate(record.label)
    assert winner
    # The candidate keeps the cost, and its conversation belongs to its own worktree.
    attempts = (replace(attempt, usage=Usage(), session=None) for attempt in winner.attempts)
    record.attempts = (*(replace(earlier, given_up=True) for earlier in record.attempts), *attempts)
    record.changeset = Changeset(
        branch=branch_names.of_unit(draft.state.repos[unit.repo].branch, unit.label),
        base=winner.changeset.base,
        work=winner.merged_work or winner.changeset.base,
        changed=winner.changeset.changed,
        changed_count=winner.changeset.changed_count,
        whole_count=winner.changeset.whole_count,
        kept=record.changeset.kept,
        kept_in=record.changeset.kept_in,
    )
    record.kind, record.guidance, record.by_hand = winner.kind, winner.guidance, winner.by_hand
    record.reviews, record.accepted = winner.reviews, winner.accepted
    record.fixes_spent, record.review_fixes = winner.fixes_spent, winner.review_fixes
    record.failure = record.postponed = record.follow_up = record.allowance = record.skipped_with = None
    record.revised_at, record.undone, record.hold_if_red = 0, (), False
    draft.state.plan = with_winners_agents(draft.state, draft.state.plan)
    draft.move(record, "saving", one_line(text, 1000))


def with_winners_agents(state: RunState, plan: Plan) -> Plan:
    """A unit's fixes and revisions go to the agent whose work it took."""
    units = tuple(
        replace(unit, agent=unit.best_of[contest.taken - 1])
        if (contest := state.units[unit.label].contest)
        else unit
        for unit in plan.units
    )
    return plan if units == plan.units else replace(plan, units=units)


def open_candidates(state: RunState, label: str) -> list[str]:
    """Those of an undecided unit that have not passed. A decision on the unit is meant for them."""
    candidates = state.candidates_of(label) if state.is_undecided(label) else ()
    return [each.label for each in candidates if each.phase != "done"]


def extend_to_candidates(state: RunState, decided: ev.Decided) -> ev.Decided:
    """A decision on an undecided unit goes for its candidates too, unless one has a decision of its own."""

    def others(labels: Iterable[str]) -> dict[str, str]:
        pairs = ((each, label) for label in labels for each in open_candidates(state, label))
        return {each: label for each, label in pairs if each not in decided.named}

    return decided._replace(
        answers={**decided.answers, **{c: decided.answers[u] for c, u in others(decided.answers).items()}},
        retry=(*decided.retry, *others(decided.retry)),
        skip=(*decided.skip, *others(decided.skip)),
    )
