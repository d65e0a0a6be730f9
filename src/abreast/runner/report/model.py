"""The shape of the JSON report. Its fields are public, so they only grow."""

from typing import Literal

from msgspec import Struct, field

from abreast.agents.result import Finding, Usage
from abreast.plan.model import Sandbox
from abreast.runner.findings import Contradiction, MergedFinding
from abreast.runner.state.records import Trial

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
    def usage(self) -> Usage:
        return Usage(self.input_tokens, self.output_tokens, self.cost_usd)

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
    def usage(self) -> Usage:
        return Usage(self.input_tokens, self.output_tokens, self.cost_usd)

    @property
    def units_done(self) -> int:
        return sum(unit.status == "done" for unit in self.main_units)

    @property
    def changed_results(self) -> list[RepoReport]:
        return [result for result in self.results if result.commit != result.base]

    @property
    def reviewed(self) -> list[UnitReport]:
        return [unit for unit in self.main_units if unit.review]
