"""What a run came to, and what to do next. This is the JSON report; the views give it other forms."""

from collections import defaultdict
from typing import Literal

from msgspec import Struct, field
from msgspec.structs import replace

from abreast import agents
from abreast.agents.result import Finding
from abreast.plan.model import Sandbox, Unit
from abreast.runner.findings import Contradiction, MergedFinding, Side, reconcile, sameness
from abreast.runner.state.contest import Trial
from abreast.runner.state.records import (
    ACTIVE,
    SETTLED,
    STUCK,
    Failure,
    PullRecord,
    RepoRecord,
    RunState,
    UnitRecord,
    Unread,
)
from abreast.runner.state.schedule import Scheduler
from abreast.runner.state.waiting import Waits
from abreast.text import clock_time, some

RunOutcome = Literal["ready", "blocked", "review", "interrupted", "running"]
Status = Literal["done", "failed", "blocked", "waiting", "skipped", "running"]
EXIT_CODES: dict[RunOutcome, int] = {"ready": 0, "running": 0, "blocked": 1, "review": 3, "interrupted": 130}


class RunBlocker(Struct, kw_only=True):
    unit: str | None
    """None when a whole repository is blocked."""
    reason: str
    why: str
    log: str | None
    command: str
    """The command that most likely lets the run go on."""
    commands: list[str] = field(default_factory=list)
    """All that are offered, `command` among them, in the order in which to consider them."""
    advice: str = ""
    details: tuple[str, ...] = ()
    """What a person needs in order to decide, such as the tests that fail."""
    question: str | None = None
    """All that its agent asks, as written. `why` has only one line of it."""


class ReviewReport(Struct, kw_only=True):
    agent: str
    summary: str
    findings: tuple[Finding, ...]
    """The worst come first."""
    test_changes: str
    """Whether the task called for the unit's changes to tests. Empty if it made none."""
    log: str


class ContestReport(Struct, kw_only=True):
    """Candidates are numbered from 1."""

    winner: int
    why: str
    disputed: bool
    """Whether no candidate passed all of its rivals' suites."""
    picked: int | None
    """By the person, in place of the winner or to confirm it."""
    trials: tuple[Trial, ...]
    not_counted: dict[int, str]
    """Why a candidate's suite does not count."""
    notes: tuple[str, ...]


class UnitReport(Struct, kw_only=True):
    label: str
    repo: str
    status: Status
    reason: str | None
    summary: str
    branch: str | None
    attempts: int
    cost_usd: float | None
    input_tokens: int
    output_tokens: int
    why: str | None
    log: str | None
    worktree: str | None
    files_changed: int
    has_answer: bool
    """Whether `abreast show` has a long form of its result."""
    notes: list[str]
    """What else a person should know of it, a sentence each."""
    look_at: list[str] = field(default_factory=list)
    """What a reviewer should see in its merged work, and what a person accepted or permitted."""
    advice: str = ""
    details: tuple[str, ...] = ()
    """Both go with `why`."""
    unread: tuple[str, ...] = ()
    """Its changed files that no gate read."""
    question: str | None = None
    waits: str = ""
    """What for, if it is `waiting`."""
    interrupted: bool = False
    """Whether it is `waiting` because its runner ended while it was at work."""
    agent: str | None = None
    review: ReviewReport | None = None
    candidate_of: str | None = None
    """The unit whose task it tried. It never merges itself."""
    contest: ContestReport | None = None

    @property
    def standing(self) -> str:
        """Its status, as a person is told it."""
        return "interrupted" if self.interrupted else self.status

    @property
    def other_notes(self) -> list[str]:
        """For a view that shows `look_at` too."""
        return [note for note in self.notes if note not in self.look_at]


class PullReport(Struct, kw_only=True):
    branch: str
    unit: str | None
    """None if it has the work of all units."""
    url: str | None
    """None if it was only pushed."""
    commit: str
    verified_commit: str
    """The one that was checked. `commit` has the same tree."""
    merged: bool


class RepoReport(Struct, kw_only=True):
    repo: str
    branch: str
    commit: str
    base: str
    verified: bool
    """Whether gates passed on `commit`."""
    landed_on: str | None
    excused_failures: int = 0
    """Tests that were failing already. They may hide another cause of a gate's failure."""
    copied: tuple[str, ...] = ()
    """The checkout's ignored files that worktrees got unasked, since the base needs them."""
    landed_as: str | None = None
    """The commit that `landed_on` was moved to."""
    pull_requests: tuple[PullReport, ...] = ()


class Report(Struct, kw_only=True):
    run: str
    outcome: RunOutcome
    goal: str
    units: list[UnitReport]
    results: list[RepoReport]
    blockers: list[RunBlocker]
    findings: list[MergedFinding]
    contradictions: list[Contradiction]
    judge_failed: bool
    """If so, there may be contradictions in free text that nobody has looked for."""
    alerts: list[str]
    """From the bus: `blocker` broadcasts, high drift and messages."""
    warnings: list[str]
    cost_usd: float | None
    input_tokens: int
    output_tokens: int
    next: str
    sandbox: Sandbox = "off"
    """What is in force."""
    why_no_sandbox: str = ""
    """Empty unless the plan asked for one."""

    @property
    def main_units(self) -> list[UnitReport]:
        """All but the candidates."""
        return [unit for unit in self.units if not unit.candidate_of]

    @property
    def reviewed(self) -> list[UnitReport]:
        return [unit for unit in self.main_units if unit.review]


def report(state: RunState) -> Report:
    answers = [
        (unit.label, unit.repo, result.findings)
        for unit in state.plan.main_units
        if (result := state.units[unit.label].whole_result) and state.units[unit.label].phase != "skipped"
    ]
    findings, contradictions = reconcile(answers)
    contradictions += _judged(state, contradictions)
    blockers, doubts = blockers_of(state), _doubts(state, contradictions)
    outcome = _outcome(state, blockers, doubts)
    usage, judgement, waits = state.usage, state.run.judgement, Waits(state)
    return Report(
        run=state.run.id,
        outcome=outcome,
        goal=state.plan.goal,
        units=[_unit(state, unit, state.units[unit.label], waits) for unit in state.plan.units],
        results=[_repo(state, repo) for repo in state.repos.values()],
        blockers=blockers,
        findings=findings,
        contradictions=contradictions,
        judge_failed=bool(judgement and judgement.failure),
        alerts=list(state.run.alerts.values()),
        warnings=[
            *state.plan.notes,
            *state.run.warnings,
            *(_held_back(state) if outcome == "blocked" or at_rest(state) else ()),
            *([judgement.failure] if judgement and judgement.failure else []),
        ],
        cost_usd=usage.cost_usd,
        input_tokens=usage.input_tokens,
        output_tokens=usage.output_tokens,
        next=_next(state, outcome, blockers, doubts),
        sandbox=state.run.sandbox,
        why_no_sandbox=state.run.why_no_sandbox,
    )


def is_gated(state: RunState, repo: RepoRecord) -> bool:
    merged = set(repo.merged)
    own = any(unit.gates or unit.proves for unit in state.plan.units if unit.label in merged)
    return own or bool(state.plan.settings(repo.repo).gates)


def _status(state: RunState, record: UnitRecord) -> Status:
    match record.phase:
        case "done" | "failed" | "blocked" | "skipped" | "waiting" as phase:
            return phase
    return "running" if state.live and not state.is_parked(record.label) else "waiting"


def _unit(state: RunState, unit: Unit, record: UnitRecord, waits: Waits) -> UnitReport:
    failure = record.failure if record.phase in SETTLED else None
    usage, result = record.usage, record.whole_result
    return UnitReport(
        label=unit.label,
        repo=unit.repo,
        status=_status(state, record),
        reason=failure.reason if failure else None,
        summary=record.summary,
        branch=record.candidate.branch,
        attempts=len(record.attempts),
        cost_usd=usage.cost_usd,
        input_tokens=usage.input_tokens,
        output_tokens=usage.output_tokens,
        why=failure.why if failure else None,
        log=failure.log if failure else None,
        worktree=record.candidate.worktree,
        files_changed=record.candidate.files_changed,
        has_answer=bool(result and result.answer),
        notes=_notes(unit, record),
        look_at=[*record.look_at, *_permitted(unit, record), *_accepted(record)],
        advice=failure.advice if failure else "",
        details=_details(record, failure) if failure else (),
        unread=_unread(record).files,
        question=question_of(record),
        waits=waits.reason(record),
        interrupted=waits.was_interrupted(record),
        agent=unit.agent if unit.prompt and not state.is_undecided(unit.label) else None,
        review=_review(record),
        candidate_of=unit.candidate_of,
        contest=_contest(record),
    )


def _review(record: UnitRecord) -> ReviewReport | None:
    if not (review := record.review):
        return None
    return ReviewReport(
        agent=review.agent,
        summary=review.summary,
        findings=review.findings,
        test_changes=review.test_changes,
        log=review.log,
    )


def _contest(record: UnitRecord) -> ContestReport | None:
    if not (contest := record.contest):
        return None
    return ContestReport(
        winner=contest.choice.winner,
        why=contest.choice.why,
        disputed=contest.choice.is_disputed,
        picked=contest.picked,
        trials=contest.comparison.trials,
        not_counted=contest.comparison.not_counted,
        notes=contest.comparison.notes,
    )


def _details(record: UnitRecord, failure: Failure) -> tuple[str, ...]:
    if failure.reason == "tests_changed" and record.review and record.review.test_changes:
        return (*failure.details, record.review.test_changes)
    return failure.details


def _unread(record: UnitRecord) -> Unread:
    return next((attempt.unread for attempt in reversed(record.attempts) if not attempt.given_up), Unread())


def _notes(unit: Unit, record: UnitRecord) -> list[str]:
    notes, candidate = [], record.candidate
    if _changed_nothing(unit, record):
        notes.append("It changed nothing.")
    if unit.in_place and candidate.changed_count:
        notes.append(f"It worked in place: its changes are in {unit.repo}, not committed.")
    if not unit.writes and record.phase == "done" and candidate.changed_count:
        notes.append(f"Its scratch files are on {candidate.branch}: {some(list(candidate.changed))}.")
    for ignored, place in ((candidate.ignored, candidate.worktree), (candidate.kept, candidate.kept_in)):
        if ignored:
            notes.append(f"It wrote ignored files, not committed but kept in {place}: {some(list(ignored))}.")
    if candidate.unsaved:
        notes.append(
            f"{some(list(candidate.unsaved))} could not be committed. That stays in {candidate.worktree}."
        )
    if record.phase == "done" and record.attempts and record.attempt.given_up:
        where = f" The revision is on {candidate.branch}, unmerged." if candidate.branch else ""
        notes.append(f"Its old version stays: the last revision was given up.{where}")
    if record.phase == "done" and (source := _unread(record).source):
        notes.append(f"No gate read {some(list(source), 5)}.")
    return notes + _accepted(record)


def _accepted(record: UnitRecord) -> list[str]:
    reasons = [reason for each in record.merged_despite.values() for reason in each]
    # Work in place has no commit, and version 0.1.0 stored only this.
    reasons += record.accepted if record.phase == "done" else ()
    return [f"Accepted by you despite {' and '.join(dict.fromkeys(reasons))}."] if reasons else []


def _permitted(unit: Unit, record: UnitRecord) -> list[str]:
    if not (unit.changes_tests and record.look_at):
        return []
    what = "tests and snapshots" if unit.changes_tests is True else some(list(unit.changes_tests), 5)
    return [f"Permitted in advance to change {what}."]


def _repo(state: RunState, repo: RepoRecord) -> RepoReport:
    is_green = repo.checked and (bool(repo.merged) or not repo.is_red)
    return RepoReport(
        repo=repo.repo,
        branch=repo.branch,
        commit=repo.tip,
        base=state.plan.base(repo.repo).commit or "",
        verified=is_green and bool(state.plan.writers(repo.repo)) and is_gated(state, repo),
        landed_on=repo.landed_on if repo.landed == repo.tip else None,
        excused_failures=repo.excused_failures,
        copied=repo.copies or (),
        landed_as=repo.landed_as if repo.landed == repo.tip else None,
        pull_requests=tuple(_pull(repo, pull) for pull in repo.pulls.values() if pull.head),
    )


def _pull(repo: RepoRecord, pull: PullRecord) -> PullReport:
    return PullReport(
        branch=pull.branch,
        unit=pull.unit,
        url=pull.url,
        commit=pull.head,
        verified_commit=repo.published[pull.head],
        merged=bool(pull.merged_into),
    )


def _judged(state: RunState, known: list[Contradiction]) -> list[Contradiction]:
    """The judge gives a finding for each side, with a verdict that starts with the unit's label."""
    repos = {unit.label: unit.repo for unit in state.plan.units}
    by_subject = defaultdict(list)
    for finding in state.run.judgement.findings if state.run.judgement else ():
        label, _, position = finding.verdict.partition(":")
        unit, verdict = (label, position.strip()) if label in repos else ("judge", finding.verdict)
        side = Side(unit=unit, verdict=verdict, detail=finding.detail, path=finding.path, line=finding.line)
        by_subject[finding.subject].append(side)
    shown = {sameness(contradiction.subject) for contradiction in known}
    return [
        Contradiction(
            subject=subject, sides=tuple(sides), repo=repos.get(sides[0].unit, state.plan.bases[0].repo)
        )
        for subject, sides in by_subject.items()
        if sameness(subject) not in shown
    ]


def _has_unlanded_work(state: RunState, repo: RepoRecord) -> bool:
    return repo.tip not in (repo.landed, state.plan.base(repo.repo).commit)


def _changed_nothing(unit: Unit, record: UnitRecord) -> bool:
    """In its latest round, unless that was given up."""
    is_finished = record.phase == "done" and record.summaries
    return bool(is_finished and unit.writes and not record.candidate.changed_count)


def question_of(record: UnitRecord) -> str | None:
    is_asking = record.phase in STUCK and record.reason == "blocker"
    return record.blocker.claim if is_asking and record.blocker else None


def blockers_of(state: RunState) -> list[RunBlocker]:
    blockers = [_blocker(None, repo.failure) for repo in state.repos.values() if repo.failure]
    shared = {blocker.reason for blocker in blockers}
    # The person is busy with those that they have opened, so the next step is another's.
    for record in sorted(state.units.values(), key=lambda record: record.is_taken_over):
        if record.phase not in STUCK or not (failure := record.failure) or state.has_ended(record.label):
            continue
        if failure.reason == "no_candidate":
            blockers += _for_candidates(state, record, failure, shared)
        elif failure.reason not in shared:
            blockers.append(
                blocker := _blocker(record.label, replace(failure, details=_details(record, failure)))
            )
            blocker.question = question_of(record)
            if failure.reason == "blocker" and not state.plan.unit(record.label).prompt:
                # No agent would read an answer.
                blocker.command = f"abreast resume --retry {record.label}"
                blocker.commands = [blocker.command, f"abreast resume --skip {record.label}"]
            if failure.reason == "stopped":
                blocker.commands += _for_stopped(state, record)
    return blockers


def _for_candidates(
    state: RunState, record: UnitRecord, failure: Failure, shared: set[str]
) -> list[RunBlocker]:
    """Any one of them that gets through is enough, so what helps the first is offered too."""
    stuck = {c.label: c.failure for c in state.candidates_of(record.label) if c.failure and c.phase in STUCK}
    if stuck and all(each.reason in shared for each in stuck.values()):
        return []
    blocker = _blocker(record.label, failure)
    for label, each in stuck.items():
        if each.resume_at or each.rule.is_waivable or each.rule.command:
            theirs = _blocker(label, each)
            blocker.command, blocker.commands = theirs.command, [*theirs.commands, *blocker.commands]
            blocker.question = question_of(state.units[label])
            break
    return [blocker]


def _for_stopped(state: RunState, record: UnitRecord) -> list[str]:
    can_open = record.session and agents.has_hooks(state.plan.agents[record.session.agent])
    commands = {"resume --verify": record.attempts, "open": can_open, "resume --skip": True}
    return [f"abreast {command} {record.label}" for command, applies in commands.items() if applies]


def at_rest(state: RunState) -> str:
    """Why a live run has nothing at work, in a few words. Empty if it has."""
    records = state.units.values()
    if not state.live or any(r.phase in ACTIVE and not state.is_parked(r.label) for r in records):
        return ""
    if times := [record.wakes_at for record in records if record.wakes_at]:
        return f"asleep until {clock_time(min(times))}"
    return "waits for you" if blockers_of(state) and not any(Scheduler(state.plan).due(state)) else ""


def _blocker(label: str | None, failure: Failure) -> RunBlocker:
    commands = [command := _next_command(label, failure)]
    if failure.reason in ("tests_changed", "unread", "rejected", "unreviewed"):
        # A person who is offered `--accept` first will accept unread.
        commands = [f"abreast diff {label}", command, f"abreast resume --accept {label}"]
    return RunBlocker(
        unit=label,
        reason=failure.reason,
        why=failure.why,
        log=failure.log,
        command=command,
        commands=commands,
        advice=failure.advice,
        details=failure.details,
    )


def _next_command(label: str | None, failure: Failure) -> str:
    if failure.offer:
        return failure.offer
    if label and not failure.resume_at:
        return (failure.rule.command or "abreast resume --retry {label}").format(label=label)
    return (failure.rule.is_external and failure.rule.command) or "abreast resume"


def _doubts(state: RunState, contradictions: list[Contradiction]) -> list[str]:
    """What a person should look at before trusting a run in which nothing is blocked."""
    idle = [u.label for u in state.plan.main_units if u.prompt and _changed_nothing(u, state.units[u.label])]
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


def _outcome(state: RunState, blockers: list[RunBlocker], doubts: list[str]) -> RunOutcome:
    if state.live:
        return "running"
    if state.run.interrupted or state.run.ended_at is None:
        return "interrupted"
    if blockers or not all(map(state.has_ended, state.units)):
        return "blocked"
    return "review" if doubts else "ready"


def _next(state: RunState, outcome: RunOutcome, blockers: list[RunBlocker], doubts: list[str]) -> str:
    unlanded = [repo for repo in state.repos.values() if _has_unlanded_work(state, repo)]
    land = "abreast land" + ("" if all(is_gated(state, repo) for repo in unlanded) else " --unverified")
    names = some([blocker.unit or blocker.reason for blocker in blockers])
    if outcome == "running":
        doing = at_rest(state) or "running"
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


def _next_in_review(state: RunState, repos: list[RepoRecord]) -> str:
    pulls = [pull for repo in repos for pull in repo.pulls.values() if pull.head]
    commits = {commit for repo in repos for label in repo.merged for commit in state.units[label].commits}
    pending = [pull for pull in pulls if not pull.merged_into and commits.intersection(pull.commits)]
    if not commits <= {commit for pull in pulls for commit in pull.commits}:
        return "ready — abreast pr"
    if not pending:
        return "merged — abreast clean"
    return "in review — abreast pr --sync" if all(pull.url for pull in pending) else "pushed — abreast pr"


def _held_back(state: RunState) -> list[str]:
    if not any(record.phase == "waiting" for record in state.units.values()):
        return []
    labels = Scheduler(state.plan).not_started(state)
    way = "run `abreast resume --keep-going`" if state.live else "add --keep-going"
    advice = f"Nothing new starts after a blocker, unless you {way}."
    return [f"Not started: {some(labels, 8)}. {advice}"] if labels else []
