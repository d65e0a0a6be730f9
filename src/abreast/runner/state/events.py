"""All that can happen to a run. An event states facts; `transitions` says what follows from them."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from abreast.agents.result import Outcome, Usage
from abreast.plan.model import Plan, Sandbox
from abreast.runner.state.records import (
    Changeset,
    Check,
    Contest,
    Failure,
    Halt,
    Judgement,
    PendingMerge,
    PullRecord,
    Review,
    Session,
    Unread,
    Verdict,
)

# An attempt.


class Started(NamedTuple):
    label: str
    share: float | None = None
    """Of the budget, in dollars."""


class AgentStarted(NamedTuple):
    label: str
    folder: str
    """For its prompt and its log."""
    at: int
    port: int
    owed: tuple[str, ...] = ()
    session: Session | None = None
    """It has an id already if an earlier one is continued."""


class Progressed(NamedTuple):
    label: str
    action: str
    usage: Usage
    touched: tuple[str, ...] = ()
    session: str | None = None


class AgentEnded(NamedTuple):
    label: str
    number: int
    """Of the attempt, from 1. The end of an earlier one is refused."""
    at: int
    outcome: Outcome
    halted: Failure | None = None
    """Why the runner ended it, or does not take its result."""


class BranchTaken(NamedTuple):
    """The whole attempt of a unit whose work was made elsewhere."""

    label: str
    changeset: Changeset
    summary: str
    folder: str
    at: int


class Saved(NamedTuple):
    label: str
    changeset: Changeset
    is_edited: bool = False
    """Whether its work has changed, and not by abreast's doing."""


class Held(NamedTuple):
    """It is unclear what the unit changed, so nothing was saved to its branch."""

    label: str
    failure: Failure


class Collected(NamedTuple):
    """All that the attempt left is saved, and has had its static checks if it is meant to be finished."""

    label: str
    failure: Failure | None = None
    broken: str | None = None
    """What had happened to its worktree."""
    lock: tuple[str, str] | None = None
    """A path that a sibling's lock kept from it, and that sibling."""


class Probed(NamedTuple):
    label: str
    usage: Usage
    said: str | None = None
    """None if the probe was stopped."""
    refutation: Failure | None = None


class Interrupted(NamedTuple):
    """A step without an agent of its own was cut short, because the unit is halted."""

    label: str


class Blocked(NamedTuple):
    """Its setup failed, or the machine did."""

    label: str
    failure: Failure


# Verifying and merging.


class BaseChecked(NamedTuple):
    repo: str
    excused_failures: int = 0
    copies: tuple[str, ...] = ()
    is_red: bool = False


class RepoBlocked(NamedTuple):
    repo: str
    failure: Failure


class BatchTaken(NamedTuple):
    labels: tuple[str, ...]


class CheckStarted(NamedTuple):
    repo: str
    command: str


class Requeued(NamedTuple):
    """Its batch was cancelled, or it conflicts with another unit of that, which may yet be rejected."""

    label: str
    after: tuple[str, ...] = ()
    """The branches before it that are in review. It is red without them, so it waits for their verdict."""


class Rejected(NamedTuple):
    label: str
    verdict: Verdict


class PassedInPlace(NamedTuple):
    label: str
    verdict: Verdict


class PassedWithoutMerging(NamedTuple):
    """Its gates are green, but it may not merge: it needs a review first, or is one of several candidates."""

    label: str
    verdict: Verdict


class Reviewed(NamedTuple):
    label: str
    usage: Usage
    review: Review | Failure | None = None
    """A failure if the reviewer gave none that can be used. None if it was stopped."""


class Chosen(NamedTuple):
    label: str
    contest: Contest


class Passed(NamedTuple):
    repo: str
    merge: PendingMerge
    checks: Mapping[str, tuple[Check, ...]] = {}
    unread: Mapping[str, Unread] = {}


class Merged(NamedTuple):
    """The run's branch is at the commit that passed."""

    repo: str


class MergeRefused(NamedTuple):
    repo: str
    cause: str


class ScratchWorktree(NamedTuple):
    repo: str
    path: str
    exists: bool


# The person.


class Decided(NamedTuple):
    """What `resume` asks for. The engine extends it to candidates before it is recorded."""

    answers: Mapping[str, str] = {}
    retry: tuple[str, ...] = ()
    skip: tuple[str, ...] = ()
    accept: tuple[str, ...] = ()
    keep_going: bool = False
    plan: Plan | None = None
    """With the same units and bases."""
    verify: tuple[str, ...] = ()
    untouched: tuple[str, ...] = ()
    """Units that stay as they are, though nothing is decided on them and they could go on."""

    @property
    def named(self) -> list[str]:
        """A label comes twice if it has two decisions."""
        return [*{*self.answers, *self.retry}, *{*self.skip}, *{*self.accept}, *{*self.verify}]


class Revised(NamedTuple):
    label: str
    feedback: str


class Added(NamedTuple):
    plan: Plan
    """The run's, with more units at its end."""


class Halted(NamedTuple):
    label: str
    halt: Halt
    cascade: bool = False
    """With `drop`: whether the units that need it go too."""


class Picked(NamedTuple):
    label: str
    number: int
    """Of the candidate, from 1."""


class Rewound(NamedTuple):
    """The run's branch goes back, so that all but the dropped units can merge again."""

    repo: str
    tip: str
    undone: tuple[str, ...]
    """The commits that it loses."""
    dropped: tuple[str, ...]
    built_on: tuple[str, ...] = ()
    """The unfinished units that started on top of dropped work."""
    entangled: Mapping[str, Sequence[str]] = {}
    """By label: the paths in which a revision can't be told apart from the work that merged before it."""


class RequestApplied(NamedTuple):
    """Recorded together with the request."""

    request_id: str


class Landed(NamedTuple):
    repo: str
    branch: str
    commit: str


class Published(NamedTuple):
    """Commits were made to be landed or pushed."""

    repo: str
    commits: Mapping[str, str]
    template: str | None = None


class PullChanged(NamedTuple):
    repo: str
    pull: PullRecord


class BranchDeleted(NamedTuple):
    """Git may now prune the unit's own commits, so its diff is that of its last merged one."""

    label: str
    parent: str


# The run.


class Noticed(NamedTuple):
    text: str
    label: str = ""
    type: str = "notice"


class Warned(NamedTuple):
    """It is said now, and again in the report."""

    text: str


class Alerted(NamedTuple):
    id: int
    label: str
    kind: str
    text: str


class Judged(NamedTuple):
    judgement: Judgement


class SandboxChosen(NamedTuple):
    sandbox: Sandbox
    why_not: str = ""


class Resumed(NamedTuple):
    pass


class Recovered(NamedTuple):
    """Nothing is at work any more, and each run branch is where the store says."""


class Ended(NamedTuple):
    at: int
    interrupted: bool


Request = Decided | Revised | Added | Halted | Picked
"""What a person may ask of a run, live or not."""
_OfAgent = AgentStarted | Progressed | AgentEnded
_OfAttempt = Started | _OfAgent | BranchTaken | Saved | Held | Collected | Probed | Interrupted
_OfChecks = (
    Blocked | BaseChecked | RepoBlocked | BatchTaken | CheckStarted | Requeued | Rejected | PassedInPlace
)
_OfReview = PassedWithoutMerging | Reviewed | Chosen
_OfBranch = Passed | Merged | MergeRefused | ScratchWorktree | Rewound
_OfResult = Landed | Published | PullChanged | BranchDeleted
_OfRun = RequestApplied | Noticed | Warned | Alerted | Judged | SandboxChosen | Resumed | Recovered | Ended
Event = Request | _OfAttempt | _OfChecks | _OfReview | _OfBranch | _OfResult | _OfRun
