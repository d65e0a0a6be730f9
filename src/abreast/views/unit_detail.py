"""All that is known of one unit. This is the JSON of `abreast show`."""

from collections.abc import Iterator

from msgspec import Struct, field
from msgspec.structs import asdict, replace

from abreast.agents.result import Blocker
from abreast.runner.checks import evidence
from abreast.runner.findings import MergedFinding, reconcile
from abreast.runner.report import Report, RunBlocker, UnitReport
from abreast.runner.state.records import Attempt, AttemptKind, RunState, UnitRecord
from abreast.text import one_line
from abreast.views import progress, words


class Claim(Struct, kw_only=True):
    """A command, with the last line that the agent gave for it and the one that abreast saw."""

    command: str
    said: str | None
    """None if the agent said nothing of it."""
    saw: str | None = None
    """None, like `passed` and `log`, if abreast did not run it."""
    passed: bool | None = None
    log: str | None = None

    @property
    def verdict(self) -> str:
        return {True: "passed", False: "failed", None: "not checked"}[self.passed]


class AttemptDetail(Struct, kw_only=True):
    number: int
    kind: AttemptKind = field(name="errand")
    started_at: int
    ended_at: int | None
    cost_usd: float | None
    summary: str
    reason: str | None
    why: str | None
    claims: list[Claim]
    folder: str
    is_answered: bool = False
    """Whether it began with an answer of the person's."""

    @property
    def title(self) -> str:
        return "after your answer" if self.is_answered else words.ATTEMPT_KINDS[self.kind]


class Exchange(Struct):
    """Something that the person told a unit."""

    question: str | None
    """What it had asked. None for feedback that it did not ask for."""
    told: str


class UnitDetail(UnitReport, kw_only=True):
    run: str
    doing: str
    """What it does or waits for now. Empty once it has ended."""
    task: str
    """Its prompt in the plan, its command, or the branch that it stands for."""
    writes: tuple[str, ...]
    needs: tuple[str, ...]
    answer: str | None
    blocker: Blocker | None
    claims: list[Claim]
    findings: list[MergedFinding]
    changed: tuple[str, ...]
    """The first of `files_changed`."""
    guidance: tuple[str, ...]
    exchanges: list[Exchange]
    """`guidance`, each with its question."""
    history: list[AttemptDetail]
    next: str | None
    """The command that a person should run, if it waits for one."""
    commands: list[str]
    """All that its blocker offers, in order."""


def detail(state: RunState, report: Report, label: str) -> UnitDetail:
    unit = state.plan.unit(label)
    brief = next(unit for unit in report.units if unit.label == label)
    record = state.units[label]
    result, blocker = record.whole_result, _blocker_of(report, brief)
    current = current_attempt(record)
    history = [_attempt(record, number) for number in range(1, len(record.attempts) + 1)]
    agent = brief.agent and " ".join(filter(None, (brief.agent, unit.model)))
    return UnitDetail(
        **asdict(replace(brief, files_changed=progress.files_touched(record), agent=agent)),
        run=report.run,
        doing=progress.doing(state, label),
        task=unit.run or unit.prompt or f"Verify and merge {unit.branch}.",
        writes=unit.writes,
        needs=unit.needs,
        answer=result.answer if result else None,
        blocker=result.blocker if result else None,
        claims=claims(current) if current else [],
        findings=reconcile([(label, unit.repo, result.findings if result else ())])[0],
        changed=record.files.first,
        guidance=record.guidance,
        exchanges=list(_exchanges(record)),
        history=history,
        next=blocker.command if blocker else None,
        commands=blocker.commands if blocker else [],
    )


def current_attempt(record: UnitRecord) -> Attempt | None:
    """The latest that was not given up."""
    return next((attempt for attempt in reversed(record.attempts) if not attempt.given_up), None)


def claims(attempt: Attempt) -> list[Claim]:
    """What abreast ran, and then what only the agent says that it ran."""
    checked = [
        Claim(
            command=check.command, said=check.claim, saw=check.last_line, passed=check.passed, log=check.log
        )
        for check in attempt.checks
    ]
    unchecked = [
        Claim(command=item.command, said=one_line(item.last_line, 500))
        for item in (attempt.result.evidence if attempt.result else ())
        if all(evidence.claim_for([item], check.command) is None for check in attempt.checks)
    ]
    return checked + unchecked


def _blocker_of(report: Report, unit: UnitReport) -> RunBlocker | None:
    """Its own, or the one that it shares with its whole repository."""
    for blocker in report.blockers:
        if blocker.unit in (unit.label, None) and blocker.reason == unit.reason:
            return blocker
    return None


def _exchanges(record: UnitRecord) -> Iterator[Exchange]:
    for number, told in enumerate(record.guidance):
        before = [attempt for attempt in record.attempts if attempt.guidance_seen == number]
        result = before[-1].result if before else None
        if result and result.status == "blocked":
            yield Exchange(result.blocker.claim if result.blocker else result.summary, told)
        else:
            yield Exchange(None, told)


def _attempt(record: UnitRecord, number: int) -> AttemptDetail:
    attempt, previous = record.attempts[number - 1], record.attempts[max(0, number - 2)]
    return AttemptDetail(
        number=number,
        kind=attempt.kind,
        started_at=attempt.started_at,
        ended_at=attempt.ended_at,
        cost_usd=attempt.usage.cost_usd,
        summary=attempt.result.summary if attempt.result else "",
        reason=attempt.failure.reason if attempt.failure else None,
        why=attempt.failure.why if attempt.failure else None,
        claims=claims(attempt),
        folder=attempt.folder,
        is_answered=attempt.kind == "retry" and attempt.guidance_seen > previous.guidance_seen,
    )
