"""How the engine has work done. Specs and results are plain data, and an executor never sees the store."""

from typing import NamedTuple, Protocol

from msgspec import Struct
from msgspec.structs import replace

from abreast.agents.result import Outcome, Progress, Usage
from abreast.plan.model import Plan, Sandbox, Unit
from abreast.runner.execution.commands import Command, CommandResult
from abreast.runner.state import branch_names
from abreast.runner.state.events import Event
from abreast.runner.state.records import Failure, UnitRecord


class Stopped(Exception):
    """This step was cut short, because the run or its unit is being stopped."""


class RunInfo(Struct, frozen=True):
    """What all the specs of a run share."""

    id: str
    folder: str
    plan: Plan
    bus: str
    """Where agents reach the bus."""
    sandbox: Sandbox = "off"
    records: tuple[str, ...] = ()
    """abreast's own files and folders, which nothing in the sandbox may write."""
    shared: tuple[str, ...] = ()
    """The exceptions among those."""


class AttemptSpec(Struct, frozen=True):
    unit: Unit
    record: UnitRecord
    branch: str | None
    """The run's. Like `tip`, it is None in a plain folder."""
    tip: str | None
    needed: tuple[str, ...] = ()
    """Commits of the run's branch that its work must start from: those of the units that it needs."""
    agent_id: str = ""
    """Its name on the bus."""
    copies: tuple[str, ...] | None = ()
    """The ignored files that the base needs, beside the plan's `copy`. None while that is not known."""
    former_tips: tuple[str, ...] = ()
    """Where the run's branch was before each drop."""

    @property
    def unit_branch(self) -> str:
        return self.record.changeset.branch or branch_names.of_unit(self.branch or "", self.unit.label)


class AttemptResult(Struct, frozen=True):
    number: int
    outcome: Outcome | Failure
    """A failure if no agent could start."""


class SaveResult(Struct, frozen=True):
    broken: str | None = None
    """What had happened to the worktree, if it was no longer one."""
    held: Failure | None = None
    """Why nothing was saved to its branch: it is unclear what it changed."""


class GateSpec(Struct, frozen=True, kw_only=True):
    repo: str
    commit: str | None
    """None for the user's folder as it is."""
    gate: Command
    timeout: float
    before: tuple[Command, ...] = ()
    """Setup, then build."""
    earlier: tuple[Command, ...] = ()
    """The gates whose output this one may need."""
    is_verified: bool = False
    """Whether `commit` is the run's own, so that only the machine can be to blame if it won't check out."""
    copies: tuple[str, ...] = ()
    """Ignored files of the checkout, beside the plan's `copy`."""
    watched: tuple[str, ...] = ()
    """The paths of which the result says whether they were read."""
    checkouts: tuple[str, ...] = ()
    """The checkout and the units' worktrees, which a gate can reach. There are none in a sandbox."""
    lane: int = 0
    """Each lane has a tree of its own, and runs one gate at a time. Several may be at work at once."""


class Lane(NamedTuple):
    """One of the trees in which a repository's commits are verified at once."""

    repo: str
    number: int


Cancellable = str | Lane
"""Work that can be stopped by itself: a unit's label, a repository's path, or one lane."""


class Sink(Protocol):
    """An executor's way back to the run."""

    def record(self, *happened: Event) -> None:
        """Returns once they are durable, so that it is safe to act on them."""

    def should_stop(self, task: Cancellable | None = None) -> bool:
        """Whether the run is stopping, or this part of it is."""


class Briefing(Struct, frozen=True):
    prompt: str
    session: str | None = None
    """The conversation to continue, and what it has been counted as using."""
    session_usage: Usage = Usage()


class AgentSink(Protocol):
    """The same, for the agent of one attempt."""

    def start(self, folder: str, scratch: str, port: int) -> Briefing:
        """Its worktree is ready. Returns once the start is durable."""

    def progress(self, progress: Progress) -> None: ...

    def should_stop(self) -> bool: ...


class Gates(Protocol):
    """The part of an executor that runs commands on commits."""

    def verify(self, spec: GateSpec) -> CommandResult:
        """The gate's run in a clean tree, or that of the step that failed before it."""

    def regenerate(self, spec: GateSpec) -> str | CommandResult:
        """The tree with the `regenerate` paths as these commands leave them, or the run that failed."""


class InLane(NamedTuple):
    """Gates that all run in one lane."""

    gates: Gates
    lane: int

    def verify(self, spec: GateSpec) -> CommandResult:
        return self.gates.verify(replace(spec, lane=self.lane))

    def regenerate(self, spec: GateSpec) -> str | CommandResult:
        return self.gates.regenerate(replace(spec, lane=self.lane))


class Executor(Gates, Protocol):
    """Each method may be called again after a crash at any point in it."""

    def attempt(self, spec: AttemptSpec, agent: AgentSink) -> AttemptResult:
        """Prepare a worktree, and run the unit's agent or command there."""

    def try_setup(self, spec: AttemptSpec) -> Failure | None:
        """Run the unit's setup in a copy of `spec.tip`, which is thrown away."""

    def recover(self, spec: AttemptSpec) -> AttemptResult:
        """End the attempt that a killed runner left. If its agent had finished, that result stands."""

    def save(self, spec: AttemptSpec) -> SaveResult:
        """Put all that is in its worktree on its branch. No agent may be at work there."""

    def clear(self, spec: AttemptSpec) -> None:
        """Save, and remove the worktree unless it holds what could not be committed."""

    def squash(self, spec: AttemptSpec, commits: tuple[str, ...]) -> list[str]:
        """Make the change of these merged commits its changeset's. Returns the paths left in conflict."""

    def run_throwaway_agent(
        self, spec: AttemptSpec, role: str, prompt: str, budget: float | None
    ) -> tuple[Outcome, str]:
        """Run an agent whose edits are thrown away, in a copy of `spec.tip`. Also returns its log."""

    def update(self, info: RunInfo) -> None:
        """The plan has more units, or other limits."""

    def close(self) -> None:
        """Remove the trees that it verified in. It makes new ones if it is used again."""
