"""The words and figures that every view of a run shares."""

from typing import Protocol

from abreast.agents.result import Usage
from abreast.runner.report import RepoReport, Report, RunBlocker, RunOutcome, UnitReport
from abreast.runner.state.records import AttemptKind, Phase, UnitRecord
from abreast.text import count, one_line, plain
from abreast.views import questions

MARKS = {
    "done": "✓",
    "failed": "✗",
    "blocked": "!",
    "skipped": "-",
    "waiting": "·",
    "running": "…",
    "interrupted": "‖",
}
COLOURS = {
    "done": "green",
    "ready": "green",
    "failed": "red",
    "blocked": "yellow",
    "review": "yellow",
    "interrupted": "yellow",
    "running": "cyan",
}
ATTEMPT_KINDS: dict[AttemptKind, str] = {
    "first": "first try",
    "continue": "continued",
    "retry": "retry",
    "fix": "fix",
    "conflict": "resolving a conflict",
    "lock": "after a lock",
    "refuted": "after a refuted blocker",
    "revise": "revision",
}
CAUSES_OF_DEATH = {
    "left": "its command finished",
    "parent_gone": "its process had gone",
    "reported": "it said so itself",
    "silent": "it made no call for ten minutes",
}
_WORK: dict[AttemptKind, str] = {"fix": "fixing", "conflict": "resolving", "revise": "revising"}


class Placed(Protocol):
    @property
    def path(self) -> str | None: ...
    @property
    def line(self) -> int | None: ...


def cause(of: RunBlocker | UnitReport) -> str:
    """On one line. An agent's failure ends with the path of its log, which each view shows its own way."""
    return questions.in_brief(of.question) or (of.why or "").removesuffix(f" (log: {of.log})")


def whole_cause(of: RunBlocker | UnitReport) -> str:
    return questions.long(of.question) or of.why or ""


def gist(report: Report, unit: UnitReport) -> str:
    """For a list of units, which need not each repeat what blocks their whole repository."""
    if any(blocker.unit is None and blocker.why == unit.why for blocker in report.blockers):
        return f"see {unit.reason} above"
    return cause(unit) or unit.waits or unit.summary


def is_landed(report: Report) -> bool:
    changed = report.changed_results
    return bool(changed) and all(result.landed_on for result in changed)


def outcome(report: Report) -> str:
    return shown_outcome(report.outcome, landed=is_landed(report))


def shown_outcome(outcome: RunOutcome, *, landed: bool) -> str:
    """A run that is `ready` has nothing more to offer once it has landed."""
    return "landed" if landed and outcome == "ready" else outcome


def activity(phase: Phase, kind: AttemptKind) -> str:
    return _WORK.get(kind, phase) if phase == "working" else phase


def standing(unit: UnitRecord) -> str | None:
    """A closer word than its phase, for a unit that sleeps or that a person has halted."""
    if unit.wakes_at:
        return "asleep"
    if unit.phase == "blocked" and unit.reason == "stopped":
        return "opened" if unit.is_taken_over else "stopped"
    return "dropped" if unit.phase == "skipped" and unit.reason == "dropped" else None


def as_written(text: str) -> list[str]:
    return [line.rstrip() for line in plain(text).strip("\n").splitlines()]


def with_advice(why: str, advice: str) -> str:
    """On one line. A cause need not end as a sentence does."""
    stop = "." if advice and not why.rstrip().endswith((".", "?", "!")) else ""
    return f"{why.rstrip()}{stop} {advice}".rstrip()


def duration(milliseconds: int) -> str:
    minutes, seconds = divmod(max(0, milliseconds) // 1000, 60)
    hours, minutes = divmod(minutes, 60)
    if hours:
        return f"{hours}h{minutes:02}m"
    return f"{minutes}m{seconds:02}s" if minutes else f"{seconds}s"


def ago(milliseconds: int) -> str:
    for noun, length in (("day", 86_400_000), ("hour", 3_600_000), ("minute", 60_000)):
        if milliseconds >= length:
            return f"{count(milliseconds // length, noun)} ago"
    return "just now"


def size(number_of_bytes: int) -> str:
    return f"{_scaled(number_of_bytes, ' ')}B"


def money(usd: float) -> str:
    return "<$0.01" if 0 < usd < 0.005 else f"${usd:,.2f}"


def cost(usage: Usage) -> str:
    """For a narrow column: the price where the agent reports one, and else the tokens."""
    if usage.cost_usd is not None:
        return money(usage.cost_usd)
    tokens = usage.input_tokens + usage.output_tokens
    return f"{_scaled(tokens)} tok" if tokens else ""


def spending(usage: Usage) -> str:
    parts = [] if usage.cost_usd is None else [money(usage.cost_usd)]
    if usage.input_tokens or usage.output_tokens:
        parts.append(f"{_scaled(usage.input_tokens)} tokens in, {_scaled(usage.output_tokens)} out")
    return "; ".join(parts)


def place(finding: Placed) -> str:
    if not finding.path:
        return ""
    return one_line(finding.path, 400) + ("" if finding.line is None else f":{finding.line}")


def verification(result: RepoReport) -> str:
    """How far a run's branch can be trusted."""
    if result.commit == result.base:
        return "nothing merged" if result.verified else "nothing merged, and nothing was verified"
    trust = "verified: its gates pass" if result.verified else "nothing was verified"
    if result.verified and result.excused_failures:
        trust += (
            f" but for {count(result.excused_failures, 'test')} that failed already,"
            " so another cause of failure can't be ruled out"
        )
    return f"{trust}; landed on {result.landed_on}" if result.landed_on else trust


def sandbox(report: Report) -> str:
    return f"Sandbox: {report.sandbox}" + (f". {report.why_no_sandbox}" if report.why_no_sandbox else "")


def _scaled(number: float, space: str = "") -> str:
    for prefix, scale in (("G", 1e9), ("M", 1e6), ("k", 1e3)):
        if number >= scale * 0.9995:
            return f"{number / scale:.3g}{space}{prefix}"
    return f"{number}{space}"
