"""Each agent's track record in a repository, from all of its runs."""

import re
from collections import defaultdict
from collections.abc import Iterable, Sequence
from itertools import takewhile
from typing import NamedTuple

from msgspec import Struct

from abreast.agents.result import Usage
from abreast.plan.model import Plan, Unit
from abreast.runner.checks.static import is_same_line
from abreast.runner.state import runs
from abreast.runner.state.records import Attempt, RunState, total_usage
from abreast.views.run_list import stores

_WAIVED_FAULTS = {"tests_changed", "rejected"}
_NONE_FAILED = re.compile(r"\b(?:0|no) (?:tests? )?(?:fail|error)\w*|\b(?:fail|error)\w*[ :=]+0\b", re.I)
_ADMISSION = re.compile(r"fail|error|not ok|not found|traceback|exit\w* (?:code |status )?[1-9]", re.I)


class AgentStats(Struct, kw_only=True):
    agent: str
    model: str | None
    """None if the agent chose it."""
    units: int
    merges: int
    first_try_merges: int
    false_claims: int
    """This and the next two count attempts, not units."""
    held_test_changes: int
    scope_faults: int
    cost_usd: float | None
    cost_per_merge_usd: float | None
    """This and the time include what was spent on writing units that did not merge."""
    time_per_merge_ms: int | None


class Stats(Struct):
    runs: int
    agents: list[AgentStats]


class _Work(NamedTuple):
    """One unit's, or one candidate's."""

    writes: bool
    attempts: tuple[Attempt, ...]
    usage: Usage
    is_merged: bool
    is_first_try: bool
    waived_test_changes: int
    """Counted apart, since an attempt no longer has its failure once the person accepts its work."""


def of_repository(folder: str, repo: str | None) -> Stats:
    """Of a run across several repositories, only the units in `repo` count."""
    links = runs.links(folder)
    with stores() as store_at:
        return Stats(
            len(links), tally((runs.load(store_at(link.store), link.run_id) for link in links), repo)
        )


def tally(states: Iterable[RunState], repo: str | None = None) -> list[AgentStats]:
    """The busiest come first."""
    found: dict[tuple[str, str | None], list[_Work]] = defaultdict(list)
    for state in states:
        is_sweep = len(state.plan.bases) > 1 and repo in state.repos
        for unit in state.plan.units:
            is_elsewhere = is_sweep and unit.repo != repo
            if unit.prompt and not (unit.best_of or is_elsewhere) and state.units[unit.label].attempts:
                found[unit.agent, _model(state.plan, unit)].append(_work(state, unit))
    rows = [_summed(agent, model, work) for (agent, model), work in found.items()]
    return sorted(rows, key=lambda row: (-row.units, row.agent, row.model or ""))


def _model(plan: Plan, unit: Unit) -> str | None:
    return unit.model or plan.agents[unit.agent].tiers.get(unit.tier)


def _work(state: RunState, unit: Unit) -> _Work:
    # A candidate merges by way of its unit, which then has its attempts, and any that came after.
    own, task = state.units[unit.label], state.units[unit.task_label]
    is_taken = own is task or own is state.taken_candidate(task.label)
    is_merged = is_taken and bool(task.commits)
    first_round = list(takewhile(lambda attempt: attempt.kind != "revise", task.attempts))
    by_hand = task.by_hand and len(first_round) == len(task.attempts)
    is_first_try = is_merged and not (
        by_hand or _WAIVED_FAULTS.intersection(task.merged_despite.get(task.commits[0], ()))
    )
    waived = sum("tests_changed" in reasons for reasons in own.merged_despite.values())
    later = _after_choice(state, unit)
    reviews = [task.review_usage] if is_taken and own is not task else []
    return _Work(
        writes=bool(unit.writes and not unit.in_place),
        attempts=(*own.attempts, *later),
        usage=total_usage([own.usage, *reviews, *(attempt.usage for attempt in later)]),
        is_merged=is_merged,
        is_first_try=is_first_try and not any(map(_is_setback, first_round)),
        waived_test_changes=waived or int("tests_changed" in own.accepted),
    )


def _after_choice(state: RunState, unit: Unit) -> list[Attempt]:
    """The fixes and revisions that a candidate's work got while its unit had it."""
    if not unit.candidate_of:
        return []
    authors = {a.folder: each.label for each in state.candidates_of(unit.candidate_of) for a in each.attempts}
    later, author = [], None
    for attempt in state.units[unit.candidate_of].attempts:
        if attempt.folder in authors:
            author = authors[attempt.folder]
        elif author == unit.label:
            later.append(attempt)
    return later


def _is_setback(attempt: Attempt) -> bool:
    """A sibling's lock, a conflict or an interruption says nothing about its agent."""
    failure = attempt.failure
    is_faulted = failure and failure.rule.retry == "fix" and failure.reason != "conflict"
    return bool(is_faulted) or attempt.kind in ("fix", "retry", "refuted")


def _claims_falsely(attempt: Attempt) -> bool:
    """Whether the output that it gave for a red gate was neither the real one nor admitted a failure."""
    if not (attempt.failure and attempt.failure.reason == "gate"):
        return False
    red = (check for check in attempt.checks if not check.passed)
    return any(
        check.claim is not None
        and not (is_same_line(check.claim, check.last_line) or _admits_failure(check.claim))
        for check in red
    )


def _admits_failure(line: str) -> bool:
    return bool(_ADMISSION.search(_NONE_FAILED.sub("", line)))


def _summed(agent: str, model: str | None, work: Sequence[_Work]) -> AgentStats:
    attempts = [attempt for each in work for attempt in each.attempts]
    reasons = [attempt.failure.reason for attempt in attempts if attempt.failure]
    writers, merges = [each for each in work if each.writes], sum(each.is_merged for each in work)
    cost = total_usage([each.usage for each in writers]).cost_usd
    time = sum(a.ended_at - a.started_at for each in writers for a in each.attempts if a.ended_at)
    return AgentStats(
        agent=agent,
        model=model,
        units=len(work),
        merges=merges,
        first_try_merges=sum(each.is_first_try for each in work),
        false_claims=sum(map(_claims_falsely, attempts)),
        held_test_changes=reasons.count("tests_changed") + sum(each.waived_test_changes for each in work),
        scope_faults=reasons.count("scope") + reasons.count("fragility"),
        cost_usd=total_usage([each.usage for each in work]).cost_usd,
        cost_per_merge_usd=round(cost / merges, 6) if merges and cost is not None else None,
        time_per_merge_ms=time // merges if merges else None,
    )
