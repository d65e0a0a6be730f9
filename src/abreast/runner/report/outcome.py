"""A run's outcome, and the one line that says what to do next."""

import shlex

from abreast.runner.findings import Contradiction
from abreast.runner.report.blockers import blockers_of
from abreast.runner.report.model import RunBlocker, RunOutcome
from abreast.runner.report.repos import is_gated
from abreast.runner.report.units import changed_nothing
from abreast.runner.state.records import RepoRecord, RunState
from abreast.runner.state.schedule import Scheduler
from abreast.text import clock_time, some


def outcome_of(state: RunState, blockers: list[RunBlocker], doubts: list[str]) -> RunOutcome:
    if state.live:
        return "running"
    if state.run.interrupted or state.run.ended_at is None:
        return "interrupted"
    if blockers or not all(map(state.has_ended, state.units)):
        return "blocked"
    return "review" if doubts else "ready"


def doubts_of(
    state: RunState, contradictions: list[Contradiction], *, of_revisions: bool = True
) -> list[str]:
    """What a person should look at before trusting a run in which nothing is blocked.

    Without `of_revisions`, a unit whose earlier work has merged may have changed nothing since.
    """
    idle = [u.label for u in state.plan.main_units if u.prompt and changed_nothing(u, state.units[u.label])]
    idle = [label for label in idle if of_revisions or not state.units[label].commits]
    disputed = [
        record.label
        for record in state.units.values()
        if record.phase == "done" and record.contest
        if record.contest.choice.is_disputed and not record.contest.picked
    ]
    doubts = {
        f"how the candidates of {some(disputed)} disagree": disputed,
        "the contradictions above": contradictions,
        f"why {some(idle)} changed nothing": idle,
        "the answers yourself, as the judge failed": state.run.judgement and state.run.judgement.failure,
    }
    return [doubt for doubt, present in doubts.items() if present]


def next_step(state: RunState, outcome: RunOutcome, blockers: list[RunBlocker], doubts: list[str]) -> str:
    unlanded = [repo for repo in state.repos.values() if _has_unlanded_work(state, repo)]
    land = _way_out(state) + ("" if all(is_gated(state, repo) for repo in unlanded) else " --unverified")
    names = some([blocker.unit or blocker.reason for blocker in blockers])
    if outcome == "running":
        doing = idle_reason(state) or "running"
        if blockers:
            return f"{doing}; blocked on {names} — {blockers[0].commands[0]}"
        return f"{doing} — abreast status --watch"
    if outcome == "interrupted" or (outcome == "blocked" and not blockers):
        return f"{outcome} — abreast resume"
    if outcome == "blocked":
        return f"blocked on {names} — {blockers[0].commands[0]}"
    if outcome == "review":
        leave = "abreast pr" if any(repo.pulls for repo in unlanded) else land
        return f"review {' and '.join(doubts)}" + (f" — then {leave} --partial" if unlanded else "")
    if any(repo.pulls for repo in unlanded):
        return _next_in_review(state, unlanded)
    if unlanded:
        return f"ready — {land}"
    landed = sorted({repo.landed_on for repo in state.repos.values() if repo.landed_on})
    return f"landed on {some(landed)} — abreast clean" if landed else "ready — nothing to land"


def idle_reason(state: RunState) -> str:
    """Why a live run has nothing at work, in a few words. Empty if it has."""
    if not state.live or state.active_units:
        return ""
    if times := [record.wakes_at for record in state.units.values() if record.wakes_at]:
        return f"asleep until {clock_time(min(times))}"
    return "waits for you" if blockers_of(state) and not any(Scheduler(state.plan).due(state)) else ""


def held_back(state: RunState) -> list[str]:
    """A warning, if units have not started because another is blocked."""
    if not any(record.phase == "waiting" for record in state.units.values()):
        return []
    labels = Scheduler(state.plan).not_started(state)
    way = "run `abreast resume --keep-going`" if state.live else "add --keep-going"
    advice = f"Nothing new starts after a blocker, unless you {way}."
    return [f"Not started: {some(labels, 8)}. {advice}"] if labels else []


def _way_out(state: RunState) -> str:
    """Whoever began with --pr still wants a pull request after a resume."""
    if (into := state.run.pr_into) is None:
        return "abreast land"
    return f"abreast pr --into {shlex.quote(into)}" if into else "abreast pr"


def _next_in_review(state: RunState, repos: list[RepoRecord]) -> str:
    pulls = [pull for repo in repos for pull in repo.pulls.values() if pull.head]
    commits = {commit for repo in repos for label in repo.merged for commit in state.units[label].commits}
    pending = [pull for pull in pulls if not pull.merged_into and commits.intersection(pull.commits)]
    if not commits <= {commit for pull in pulls for commit in pull.commits}:
        return "ready — abreast pr"
    if not pending:
        return "merged — abreast clean"
    return "in review — abreast pr --sync" if all(pull.url for pull in pending) else "pushed — abreast pr"


def _has_unlanded_work(state: RunState, repo: RepoRecord) -> bool:
    return repo.tip not in (repo.landed, state.plan.base(repo.repo).commit)
