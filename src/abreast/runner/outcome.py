"""Where a run stands, and what a person should do next."""

from typing import Literal, NamedTuple

from msgspec import Struct, field

from abreast.plan.model import Unit
from abreast.runner.findings import Contradiction
from abreast.runner.state.records import STUCK, Failure, RepoRecord, RunState, UnitRecord
from abreast.text import some

RunOutcome = Literal["ready", "blocked", "review", "interrupted", "running"]
_NEXT_COMMANDS = {"budget": "abreast resume --usd AMOUNT", "base_red": "abreast resume --setup CMD"}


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


class Standing(NamedTuple):
    outcome: RunOutcome
    blockers: list[RunBlocker]
    next: str


def standing_of(state: RunState, contradictions: list[Contradiction]) -> Standing:
    blockers, doubts = _blockers(state), _doubts(state, contradictions)
    outcome = _outcome(state, blockers, doubts)
    return Standing(outcome, blockers, _next(state, outcome, blockers, doubts))


def is_gated(state: RunState, repo: RepoRecord) -> bool:
    merged = set(repo.merged)
    return bool(state.plan.gates) or any(u.gates or u.proves for u in state.plan.units if u.label in merged)


def _has_unlanded_work(state: RunState, repo: RepoRecord) -> bool:
    return repo.tip not in (repo.landed, state.plan.base(repo.repo).commit)


def changed_nothing(unit: Unit, record: UnitRecord) -> bool:
    is_finished = record.phase == "done" and (result := record.whole_result) and result.status == "done"
    return bool(is_finished and unit.writes and not record.changed_count)


def _blockers(state: RunState) -> list[RunBlocker]:
    blockers = [
        _blocker(None, failure, _NEXT_COMMANDS.get(failure.reason, "abreast resume"))
        for repo in state.repos.values()
        if (failure := repo.failure)
    ]
    shared = {blocker.reason for blocker in blockers}
    for record in state.units.values():
        if record.phase in STUCK and (failure := record.failure) and failure.reason not in shared:
            blockers.append(_blocker(record.label, failure, _next_command(record)))
    return blockers


def _blocker(label: str | None, failure: Failure, command: str) -> RunBlocker:
    commands = [command]
    if failure.reason == "tests_changed":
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


def _next_command(record: UnitRecord) -> str:
    assert record.failure
    if record.failure.resume_at:
        return _NEXT_COMMANDS.get(record.failure.reason, "abreast resume")
    if record.failure.reason == "blocker":
        return f'abreast resume --answer {record.label}="…"'
    return f"abreast resume --retry {record.label}"


def _doubts(state: RunState, contradictions: list[Contradiction]) -> list[str]:
    """What a person should look at before trusting a run in which nothing is blocked."""
    idle = [u.label for u in state.plan.units if u.prompt and changed_nothing(u, state.units[u.label])]
    doubts = {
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
    if blockers or any(record.phase not in ("done", "skipped") for record in state.units.values()):
        return "blocked"
    return "review" if doubts else "ready"


def _next(state: RunState, outcome: RunOutcome, blockers: list[RunBlocker], doubts: list[str]) -> str:
    unlanded = [repo for repo in state.repos.values() if _has_unlanded_work(state, repo)]
    land = "abreast land" + ("" if all(is_gated(state, repo) for repo in unlanded) else " --unverified")
    if outcome == "running":
        return "running — abreast status --watch"
    if outcome == "interrupted" or (outcome == "blocked" and not blockers):
        return f"{outcome} — abreast resume"
    if outcome == "blocked":
        names = [blocker.unit or blocker.reason for blocker in blockers]
        return f"blocked on {some(names)} — {blockers[0].commands[0]}"
    if outcome == "review":
        return f"review {' and '.join(doubts)}" + (f" — then {land} --partial" if unlanded else "")
    if unlanded:
        return f"ready — {land}"
    landed = sorted({repo.landed_on for repo in state.repos.values() if repo.landed_on})
    return f"landed on {some(landed)} — abreast clean" if landed else "ready — nothing to land"
