"""What is stored of one repository: the run's branch there, and where its result has gone."""

from msgspec import Struct, field

from abreast.runner.state.records.verdicts import Failure


class PendingMerge(Struct, frozen=True):
    """A verified commit on its way to the run's branch."""

    commit: str
    commits: dict[str, str | None]
    """By label. None for a unit that changed nothing."""
    look_at: dict[str, tuple[str, ...]] = field(default_factory=dict)
    excused_failures: int = 0


class PullRecord(Struct, frozen=True, kw_only=True):
    """A branch that `pr` pushes, and its pull request."""

    branch: str
    unit: str | None
    """None if it has the work of all units."""
    into: str
    """The remote's branch that its work is meant for. A stacked one gets there by way of another."""
    commits: tuple[str, ...] = ()
    """Those of the run's branch whose changes it holds."""
    start: str = ""
    head: str = ""
    """Its change is from `start` to this. Both are empty until a push has succeeded."""
    is_signed: bool = False
    template: str | None = None
    sent: tuple[str, ...] = ()
    """Each commit that was about to be pushed. The branch is only ever moved away from one of these."""
    number: int | None = None
    url: str | None = None
    merged_into: str | None = None
    feedback_taken: tuple[str, ...] = ()
    """The comments and failed checks that have become revisions."""


class RepoRecord(Struct, kw_only=True):
    repo: str
    branch: str
    """The run's branch."""
    tip: str
    """The last commit that was verified. This is the truth, whatever has happened to the branch."""
    merged: tuple[str, ...] = ()
    """Labels, in the order of merging."""
    checked: bool = False
    """Whether the present gates have passed on `tip`, or have failed on a base that a `branch` unit fixes."""
    is_red: bool = False
    """Whether they failed on such a base. It means nothing once work has merged."""
    excused_failures: int = 0
    """How many tests of `junit` gates fail there that failed on the base too."""
    failure: Failure | None = field(default=None, name="trouble")
    merging: PendingMerge | None = field(default=None, name="publishing")
    rewound_from: str | None = None
    """The `tip` before a unit was dropped. The branch may still be there."""
    former_tips: tuple[str, ...] = ()
    """The `tip` before each drop. A unit may have merged any of their commits into its own work."""
    replaying: tuple[str, ...] = ()
    """The order in which the other units had merged by then."""
    scratch: tuple[str, ...] = ()
    """Worktrees for verifying and probing, which hold nobody's work."""
    copies: tuple[str, ...] | None = None
    """The checkout's ignored files that the base turned out to need. None until it has passed."""
    landed: str | None = None
    """The `tip` that last landed."""
    landed_on: str | None = None
    landed_as: str | None = None
    """The commit that landing moved `landed_on` to."""
    published: dict[str, str] = field(default_factory=dict)
    """For each commit that was made to be landed or pushed, the one whose tree it has."""
    template: str | None = None
    """For their messages, if the person has given one in place of the plan's."""
    pulls: dict[str, PullRecord] = field(default_factory=dict)
    """By branch, oldest first."""
