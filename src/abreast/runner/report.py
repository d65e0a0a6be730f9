"""What a run came to. This is the JSON report; the views give it other forms."""

from collections import defaultdict
from typing import Literal

from msgspec import Struct, field

from abreast.plan.model import Unit
from abreast.runner.findings import Contradiction, MergedFinding, Side, reconcile, sameness
from abreast.runner.outcome import RunBlocker, RunOutcome, changed_nothing, is_gated, standing_of
from abreast.runner.state.records import SETTLED, RepoRecord, RunState, UnitRecord
from abreast.text import some

Status = Literal["done", "failed", "blocked", "waiting", "skipped", "running"]
EXIT_CODES: dict[RunOutcome, int] = {"ready": 0, "running": 0, "blocked": 1, "review": 3, "interrupted": 130}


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

    @property
    def other_notes(self) -> list[str]:
        """For a view that shows `look_at` too."""
        return [note for note in self.notes if note not in self.look_at]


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


def report(state: RunState) -> Report:
    answers = [
        (unit.label, unit.repo, result.findings)
        for unit in state.plan.units
        if (result := state.units[unit.label].whole_result) and state.units[unit.label].phase != "skipped"
    ]
    findings, contradictions = reconcile(answers)
    contradictions += _judged(state, contradictions)
    outcome, blockers, next_phase = standing_of(state, contradictions)
    usage, judgement = state.usage, state.run.judgement
    return Report(
        run=state.run.id,
        outcome=outcome,
        goal=state.plan.goal,
        units=[_unit(state, unit, state.units[unit.label]) for unit in state.plan.units],
        results=[_repo(state, repo) for repo in state.repos.values()],
        blockers=blockers,
        findings=findings,
        contradictions=contradictions,
        judge_failed=bool(judgement and judgement.failure),
        alerts=list(state.run.alerts.values()),
        warnings=[
            *state.plan.notes,
            *state.run.warnings,
            *([judgement.failure] if judgement and judgement.failure else []),
        ],
        cost_usd=usage.cost_usd,
        input_tokens=usage.input_tokens,
        output_tokens=usage.output_tokens,
        next=next_phase,
    )


def _status(state: RunState, record: UnitRecord) -> Status:
    match record.phase:
        case "done" | "failed" | "blocked" | "skipped" | "waiting" as phase:
            return phase
    return "running" if state.live else "waiting"


def _unit(state: RunState, unit: Unit, record: UnitRecord) -> UnitReport:
    failure = record.failure if record.phase in SETTLED else None
    usage, result = record.usage, record.whole_result
    return UnitReport(
        label=unit.label,
        repo=unit.repo,
        status=_status(state, record),
        reason=failure.reason if failure else None,
        summary=result.summary if result else "",
        branch=record.branch,
        attempts=len(record.attempts),
        cost_usd=usage.cost_usd,
        input_tokens=usage.input_tokens,
        output_tokens=usage.output_tokens,
        why=failure.why if failure else None,
        log=failure.log if failure else None,
        worktree=record.worktree,
        files_changed=record.changed_count,
        has_answer=bool(result and result.answer),
        notes=_notes(unit, record),
        look_at=[*record.look_at, *_permitted(unit, record), *_accepted(record)],
        advice=failure.advice if failure else "",
        details=failure.details if failure else (),
    )


def _notes(unit: Unit, record: UnitRecord) -> list[str]:
    notes = []
    if changed_nothing(unit, record):
        notes.append("It changed nothing.")
    if unit.in_place and record.changed_count:
        notes.append(f"It worked in place: its changes are in {unit.repo}, not committed.")
    if not unit.writes and record.phase == "done" and record.changed_count:
        notes.append(f"Its scratch files are on {record.branch}: {some(list(record.changed))}.")
    for ignored, place in ((record.ignored, record.worktree), (record.kept, record.kept_in)):
        if ignored:
            notes.append(f"It wrote ignored files, not committed but kept in {place}: {some(list(ignored))}.")
    if record.unsaved:
        notes.append(f"Git cannot hold {some(list(record.unsaved))}. That stays in {record.worktree}.")
    if record.phase == "done" and record.attempts and record.attempts[-1].given_up:
        where = f" The revision is on {record.branch}, unmerged." if record.branch else ""
        notes.append(f"Its old version stays: the last revision was given up.{where}")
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
    return RepoReport(
        repo=repo.repo,
        branch=repo.branch,
        commit=repo.tip,
        base=state.plan.base(repo.repo).commit or "",
        verified=repo.checked and bool(state.plan.writers(repo.repo)) and is_gated(state, repo),
        landed_on=repo.landed_on if repo.landed == repo.tip else None,
        excused_failures=repo.excused_failures,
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
