"""What a page offers to do, each tied to the state that the page shows. The commands have the last word."""

from typing import Literal, NamedTuple

from abreast.runner.report import is_gated
from abreast.runner.state import refusals, seen
from abreast.runner.state.records import STUCK, WITH_AGENT, RepoRecord, RunState
from abreast.views.html.run_view import RunView

Name = Literal[
    "answer", "retry", "accept", "skip", "revise", "stop", "drop", "pick", "resume", "add", "land", "pr"
]


class Offer(NamedTuple):
    name: Name
    seen: str
    label: str = ""
    """Empty if it is for the whole run."""
    is_primary: bool = False
    """Whether it is the usual next step."""
    dependants: tuple[str, ...] = ()
    """The units that would be dropped with it."""


def for_run(run: RunView) -> list[Offer]:
    state, outcome = run.state, run.report.outcome
    result, offers = seen.of_result(state), []
    if state.run.ended_at is not None and unlanded(state):
        offers += [Offer("land", result, is_primary=outcome == "ready"), Offer("pr", result)]
    if outcome == "interrupted" or (outcome == "blocked" and _can_go_on(state)):
        offers.append(Offer("resume", result, is_primary=True))
    offers.append(Offer("add", seen.of_plan(state)))
    return [*offers, Offer("stop", seen_while_live(run))] if state.live else offers


def for_unit(state: RunState, label: str) -> list[Offer]:
    record, as_seen = state.units[label], seen.of_units(state, [label])
    if record.halt:
        return []
    if record.phase == "skipped":
        return [Offer("retry", as_seen, label)]
    offers = [*filter(None, [for_comments(state, label)]), *_picks(state, label)]
    if record.phase in STUCK:
        offers.append(Offer("retry", as_seen, label))
        if record.failure and record.failure.rule.is_waivable:
            offers.append(Offer("accept", as_seen, label))
        if record.commits or (record.revised_at and not state.plan.unit(label).in_place):
            offers.append(Offer("skip", as_seen, label))
    elif record.phase != "done" and state.live:
        offers.append(Offer("stop", as_seen, label))
    if not (state.plan.unit(label).candidate_of or _has_landed(state, label)):
        _, *dependants = labels = refusals.with_dependants(state, label)
        offers.append(Offer("drop", seen.of_units(state, labels), label, dependants=tuple(dependants)))
    return offers


def for_comments(state: RunState, label: str) -> Offer | None:
    """The way to tell the unit's agent something, if it has one that can take it now."""
    record = state.units[label]
    if not _has_agent(state, label) or record.halt or record.phase not in ("done", *STUCK):
        return None
    name: Name = "revise" if record.phase == "done" else "answer"
    return Offer(name, seen.of_units(state, [label]), label, is_primary=record.reason == "blocker")


def reviewable(state: RunState, label: str | None) -> list[str]:
    """The units that can be meant by a comment on the diff of `label`, or else on that of the run."""
    labels = [label] if label else [record.label for record in state.units.values() if record.commits]
    return [each for each in labels if _has_agent(state, each)]


def work_of(state: RunState, label: str) -> str:
    """Changes when the diff of the unit does, or without a label that of the run."""
    return seen.digest(state.units[label].changeset.work if label else [r.tip for r in state.repos.values()])


def unlanded(state: RunState) -> list[RepoRecord]:
    return [r for r in state.repos.values() if r.tip not in (r.landed, state.plan.base(r.repo).commit)]


def lacks_gates(state: RunState) -> bool:
    return not all(is_gated(state, repo) for repo in unlanded(state))


def seen_while_live(run: RunView) -> str:
    """A live run changes all the time. To stop it, it is enough that nobody has set it going again."""
    return seen.digest([run.id, sum(event.type == "run_resumed" for event in run.events)])


def _picks(state: RunState, label: str) -> list[Offer]:
    """A unit offers each candidate that it could take instead. A candidate offers itself."""
    task = state.plan.unit(label).task_label
    record, contest = state.units[task], state.units[task].contest
    if not contest or record.halt or record.phase in WITH_AGENT or _has_landed(state, task):
        return []
    is_open = contest.choice.is_disputed and not contest.picked
    return [
        Offer("pick", seen.of_units(state, [task]), candidate.label)
        for number, candidate in enumerate(state.candidates_of(task), 1)
        if label in (task, candidate.label) and candidate.phase == "done"
        if is_open or number != contest.taken
    ]


def _has_agent(state: RunState, label: str) -> bool:
    """A candidate that is done is never worked on again."""
    unit = state.plan.unit(label)
    return bool(unit.prompt) and not (unit.candidate_of and state.units[label].phase == "done")


def _can_go_on(state: RunState) -> bool:
    """Whether a plain `resume` would do anything."""
    failures = [r.failure for r in state.units.values() if r.phase in STUCK and not state.has_ended(r.label)]
    is_repo_blocked = any(repo.failure for repo in state.repos.values())
    return is_repo_blocked or not failures or any(failure and failure.resume_at for failure in failures)


def _has_landed(state: RunState, label: str) -> bool:
    repo = state.repos.get(state.plan.unit(label).repo)
    return bool(repo and repo.landed == repo.tip and state.units[label].commits)
