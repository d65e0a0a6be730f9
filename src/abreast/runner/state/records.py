"""What the store holds of a run. Stores outlive releases, so fields only grow, each with a default.

Only a transition writes to a record, and only to its own copy. A `name` is the key in the stored form.
"""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Literal, NamedTuple

from msgspec import Struct, field
from msgspec.structs import replace

from abreast.agents.result import Blocker, Finding, Result, Usage
from abreast.checkout.leads import Lead
from abreast.plan.model import Plan, Reviewer, Sandbox
from abreast.runner.state.contest import Contest
from abreast.runner.state.reasons import RULES, Reason, Rule
from abreast.text import one_line

Phase = Literal[
    "waiting",
    "preparing",
    "working",
    "saving",
    "probing",
    "queued",
    "verifying",
    "reviewing",
    "done",
    "failed",
    "blocked",
    "skipped",
]
WITH_AGENT: tuple[Phase, ...] = ("preparing", "working", "saving", "probing", "reviewing")
IN_QUEUE: tuple[Phase, ...] = ("queued", "verifying")
ACTIVE = (*WITH_AGENT, *IN_QUEUE)
STUCK: tuple[Phase, ...] = ("failed", "blocked")
SETTLED: tuple[Phase, ...] = ("done", "skipped", *STUCK)

AttemptKind = Literal["first", "continue", "retry", "fix", "conflict", "lock", "refuted", "revise"]
"""Why an attempt is made."""
FollowUp = Literal["answer", "interruption", "evidence", "result"]
"""Why an attempt continues its agent's session, where there is one."""
Halt = Literal["stop", "skip", "drop", "open"]
"""What the person wants of a unit, in place of its next step."""
TAKEN_OVER = "taken over by you"
"""Why a unit is `stopped`, if that was for `open`."""
SEVERITIES = ("critical", "high", "medium", "low")


class Failure(Struct, frozen=True):
    """Why something did not go on."""

    reason: Reason
    why: str
    """One line for a person."""
    log: str | None = None
    command: str | None = None
    """The gate that was red."""
    resume_at: Phase | None = None
    """Set where the cause lies outside the work, so that a plain `resume` goes on from this phase."""
    advice: str = ""
    """What the person can do about it. Unlike `why`, no agent is shown this."""
    details: tuple[str, ...] = ()
    """Lines for the person who must decide, such as the tests that fail."""
    offer: str | None = None
    """The command that most likely helps, where that is not the usual one for its reason."""
    conflicts: tuple[str, ...] = ()
    """The first paths that git could not merge."""

    @property
    def rule(self) -> Rule:
        return RULES[self.reason]


class Check(Struct, frozen=True):
    """A command that abreast ran itself, beside what the agent said of it."""

    command: str
    passed: bool
    last_line: str
    log: str
    claim: str | None = None


class Unread(Struct, frozen=True):
    """The first of a unit's changed files that no gate read."""

    files: tuple[str, ...] = ()
    source: tuple[str, ...] = ()
    """Those of them that are code."""


class Verdict(NamedTuple):
    """What verifying a commit came to."""

    checks: tuple[Check, ...] = ()
    failure: Failure | None = None
    failing: tuple[str, ...] = ()
    """A few lines that name the tests behind `failure`."""
    lost: Mapping[str, str] = {}
    """Tests that a `junit` gate no longer runs as it did, each with a sentence."""
    excused: int = 0
    """How many tests fail that failed before."""
    clashes_with: tuple[str, ...] = ()
    """The merged siblings without which it passes."""
    read: Mapping[str, bool | None] = {}
    """For each watched path, whether any gate read it. None where the file system does not tell."""
    leads: tuple[Lead, ...] = ()
    """The ways by which its gates could reach another checkout's code."""
    unread: Mapping[str, Unread] = {}
    """By label."""
    copies: tuple[str, ...] = ()
    """The checkout's ignored files that the base turned out to need."""


class Session(Struct, frozen=True):
    """An agent's conversation. It only suits the same agent, in the same folder, on the same base."""

    agent: str
    folder: str
    base: str | None
    id: str | None = None
    """It may change from attempt to attempt."""
    continues: str | None = None
    used_before: Usage = Usage()


class Attempt(Struct, frozen=True, kw_only=True):
    kind: AttemptKind = field(name="errand")
    folder: str
    """Holds `prompt.md` and `output.log`."""
    started_at: int
    ended_at: int | None = None
    owed: tuple[str, ...] = ()
    """The commands whose last lines its agent was asked to paste."""
    usage: Usage = Usage()
    result: Result | None = None
    denied: tuple[str, ...] = ()
    """Edits that its agent's own permission rules refused."""
    failure: Failure | None = field(default=None, name="trouble")
    """Why the attempt did not merge."""
    checks: tuple[Check, ...] = ()
    unread: Unread = Unread()
    given_up: bool = False
    """Whether its work was set aside: a revision that was skipped, or a command that started over."""
    session: Session | None = None
    guidance_seen: int = 0
    """How much of the unit's `guidance` its agent was given."""
    ending: Literal["prose", "session_lost"] | None = None
    """An `agent_error` that another turn may mend."""
    retry_at: int | None = None
    """When its agent's usage limit resets, if it said."""


class Files(Struct, frozen=True):
    """Those that a unit changes, as a person counts them."""

    first: tuple[str, ...] = ()
    count: int = 0


class Candidate(Struct, frozen=True, kw_only=True):
    """Work that may merge, and where it is."""

    branch: str | None = None
    worktree: str | None = None
    checked_out: bool = field(default=False, name="filled")
    """Whether `work` has been checked out there. Until then, nothing there is newer than `work`."""
    is_set_up: bool = field(default=False, name="furnished")
    """Whether `copy` and `setup` have been done there."""
    port: int | None = None
    base: str | None = None
    """The commit of the run's branch that its change is measured from."""
    work: str | None = None
    """The commit that holds all that has been written."""
    changed: tuple[str, ...] = ()
    """The first of `files_changed`; while an agent works, also those that the hooks saw."""
    changed_count: int = 0
    """How many paths differ between `base` and `work`."""
    whole_count: int | None = None
    """`files_changed`, once git has told."""
    unmarked_conflicts: dict[str, str] = field(default_factory=dict, name="sided")
    """Conflicts that git left without markers: by path, the tree in which it took a side."""
    ignored: tuple[str, ...] = ()
    """The first ignored files that were written in its worktree."""
    kept: tuple[str, ...] = ()
    """The same, of worktrees that are gone. They are in `kept_in`."""
    kept_in: str | None = None
    unsaved: tuple[str, ...] = ()
    """What could not be committed, such as edits in a submodule. Its worktree stays for that."""
    stacked_on: tuple[str, ...] = ()
    """Of a branch that was made elsewhere: the units whose commits it has too."""

    @property
    def files_changed(self) -> int:
        """As a person counts them: with what merged before a revision, and a renamed file once."""
        return self.changed_count if self.whole_count is None else self.whole_count


class Review(Struct, frozen=True, kw_only=True):
    work: str
    """The commit that was reviewed. It says nothing of any other."""
    agent: str
    summary: str
    findings: tuple[Finding, ...] = ()
    """Each has one of `SEVERITIES`, and the worst come first."""
    test_changes: str = ""
    """Whether the task called for the changes to existing tests, in a sentence. Empty if there are none."""
    log: str = ""

    @property
    def severe(self) -> list[Finding]:
        """The findings that keep the work from merging."""
        return [finding for finding in self.findings if finding.severity in SEVERITIES[:2]]


class UnitRecord(Struct, kw_only=True):
    label: str
    phase: Phase = "waiting"
    failure: Failure | None = field(default=None, name="trouble")
    """Why it is failed, blocked or skipped, or else what its next attempt must fix."""
    postponed: Failure | None = None
    """What its next attempt must fix, while a cause outside its work blocks it."""
    kind: AttemptKind = field(default="first", name="errand")
    """Of the current attempt, or else the next."""
    attempts: tuple[Attempt, ...] = ()
    candidate: Candidate = Candidate()
    action: str = ""
    """The latest thing that its agent did, or the command that verifies it."""

    # For the scheduler.
    fixes_spent: int = 0
    lock_waits: int = 0
    waits_for: tuple[str, ...] = ()
    """Siblings that must end before it starts again."""
    clashes_with: tuple[str, ...] = ()
    probed: bool = False
    probe_usage: Usage = Usage()
    allowance: float | None = None
    """What its cost may rise to before it needs a new share of the budget."""

    reviews: tuple[Review, ...] = ()
    review_usage: Usage = Usage()
    review_fixes: int = 0
    """Counted apart from `fixes_spent`, so that a red gate earlier does not cost it this fix."""
    contest: Contest | None = None
    """Of a unit with candidates, once they have been compared."""

    follow_up: FollowUp | None = None
    asked_again: tuple[FollowUp, ...] = ()
    """What its agents have been asked for a second time. There is no third."""
    wakes_at: int | None = None
    """While it sleeps through a usage limit."""
    slept: int = 0
    """In milliseconds, since the person last decided on it."""

    # From the person.
    halt: Halt | None = None
    """It takes effect once its agent has ended and its work is saved."""
    hold_if_red: bool = False
    """Whether a failed check of its present work goes to the person, and not to a fix."""
    guidance: tuple[str, ...] = ()
    """Answers and review feedback."""
    revised_at: int = 0
    """How many attempts it had made when it was last given review feedback."""
    accepted: tuple[str, ...] = ()
    """Reasons that are waived for its present work."""
    by_hand: bool = False
    """Whether the person last edited its present work, which then needs no result or evidence."""
    skipped_with: str | None = None
    """The unit that it needs, if it is skipped only because that one was."""

    # What has merged.
    commits: tuple[str, ...] = ()
    """On the run's branch: one, and one more for each revision."""
    merged_work: str | None = None
    """Its candidate's `work` as it was when that last merged, or for one of `best_of` when it passed."""
    merged_files: Files | None = None
    """Those that `commits` change. Version 0.1.0 did not store them."""
    undone: tuple[str, ...] = ()
    """Its `commits` when it was dropped during a revision. Its candidate lacks them until it comes back."""
    merged_despite: dict[str, tuple[str, ...]] = field(default_factory=dict)
    """What was `accepted`, for those of `commits` that needed it."""
    look_at: tuple[str, ...] = ()
    """What a reviewer should see in those commits, a line each."""

    @property
    def attempt(self) -> Attempt:
        """The latest. There must be one."""
        return self.attempts[-1]

    @property
    def reason(self) -> Reason | None:
        return self.failure.reason if self.failure else None

    @property
    def result(self) -> Result | None:
        return self.attempt.result if self.attempts else None

    @property
    def blocker(self) -> Blocker | None:
        """What its agent says that it can't get past."""
        if (result := self.result) and result.status == "blocked":
            return result.blocker or Blocker("decision", result.summary)
        return None

    @property
    def is_submitted(self) -> bool:
        """Whether its saved work is meant to be finished."""
        return self.by_hand or not (self.attempt.failure or self.blocker)

    @property
    def has_unsaved_attempt(self) -> bool:
        """Whether edits that are found now are its agent's, and not the person's."""
        was_queued = self.phase in IN_QUEUE or (self.failure and self.failure.resume_at == "queued")
        return self.phase in ("working", "saving") or (self.reason == "machine" and not was_queued)

    @property
    def may_leave_unclear_work(self) -> bool:
        """Whether the person has asked for this attempt in spite of that."""
        return self.phase == "preparing" and self.reason in ("unclear", "skipped", "dropped")

    @property
    def whole_result(self) -> Result | None:
        """Of the unit, where `result` is of its latest attempt. A fix describes only its own change."""
        kept = [attempt for attempt in self.attempts if not attempt.given_up]
        latest = kept[-1].result if kept else None
        if not latest or latest.status != "done":
            return latest
        results = _finished(kept)
        answers = dict.fromkeys(result.answer for result in results if result.answer)
        return replace(
            latest,
            summary="; then: ".join(dict.fromkeys(result.summary for result in results)),
            answer="\n\nAdded later:\n\n".join(answers) or None,
            findings=next((result.findings for result in reversed(results) if result.findings), ()),
        )

    @property
    def summary(self) -> str:
        """Of the unit. What its agent said on giving up does not describe work that the person finished."""
        result = self.whole_result
        if self.by_hand and self.phase in (*IN_QUEUE, "done") and not (result and result.status == "done"):
            return "finished by hand"
        return result.summary if result else ""

    @property
    def has_work_aside(self) -> bool:
        """Whether it is done, and its candidate is not what merged: a revision that was given up, say."""
        if self.phase != "done" or not (self.attempts and self.candidate.work):
            return False
        return self.candidate.work != self.merged_work if self.commits else self.attempt.given_up

    @property
    def files(self) -> Files:
        of_candidate = Files(self.candidate.changed, self.candidate.files_changed)
        if not self.has_work_aside:
            return of_candidate
        return (self.merged_files or of_candidate) if self.commits else Files()

    @property
    def is_taken_over(self) -> bool:
        return self.phase == "blocked" and bool(self.failure and self.failure.why == TAKEN_OVER)

    @property
    def round(self) -> tuple[Attempt, ...]:
        """The attempts at its task, or at the latest review feedback. Together they make one commit."""
        return self.attempts[self.revised_at :]

    @property
    def summaries(self) -> list[str]:
        """Of this round: that of the work itself, then those of its fixes."""
        return list(dict.fromkeys(result.summary for result in _finished(self.round)))

    @property
    def usage(self) -> Usage:
        return total([self.probe_usage, self.review_usage, *(attempt.usage for attempt in self.attempts)])

    @property
    def review(self) -> Review | None:
        """That of its present work, or of what has merged."""
        work = self.merged_work if self.phase == "done" else self.candidate.work
        return next((review for review in reversed(self.reviews) if review.work == work), None)

    @property
    def session(self) -> Session | None:
        """That of its latest attempt, if that has one."""
        session = self.attempt.session if self.attempts else None
        return session if session and session.id else None

    @property
    def share_left(self) -> float | None:
        """Of the budget, in dollars. None if there is no limit."""
        return None if self.allowance is None else round(self.allowance - (self.usage.cost_usd or 0), 6)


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
    """Whether the present gates have passed on `tip`, or have failed on a base that a branch mends."""
    is_red: bool = False
    """The latter. It says nothing once work has merged."""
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
    """Where that put `landed_on`."""
    published: dict[str, str] = field(default_factory=dict)
    """For each commit that was made to be landed or pushed, the one whose tree it has."""
    template: str | None = None
    """For their messages, if the person has given one in place of the plan's."""
    pulls: dict[str, PullRecord] = field(default_factory=dict)
    """By branch, oldest first."""


class Judgement(Struct, frozen=True):
    digest: str
    """Of the results that were judged."""
    findings: tuple[Finding, ...] = ()
    failure: str | None = None
    usage: Usage = Usage()


class RunRecord(Struct, kw_only=True):
    id: str
    folder: str
    """Holds its logs."""
    created_at: int
    machine: str = ""
    """The name of the one that it started on."""
    ended_at: int | None = None
    """None while it runs, and after its runner was killed."""
    interrupted: bool = False
    keep_going: bool = False
    warnings: tuple[str, ...] = ()
    alerts: dict[str, str] = field(default_factory=dict)
    """The latest of each unit's `blocker` broadcasts, high drift and messages."""
    alerts_seen: int = 0
    judgement: Judgement | None = None
    last_request: str = ""
    """The id of the latest request that was accepted, so that none applies twice."""
    sandbox: Sandbox = "off"
    """What is in force, which may be less than the plan asked for."""
    why_no_sandbox: str = ""
    """Empty unless the plan asked for one."""


@dataclass
class RunState:
    """A whole run at one moment."""

    plan: Plan
    run: RunRecord
    repos: dict[str, RepoRecord]
    """By path. A plain folder has none."""
    units: dict[str, UnitRecord]
    """By label, in the plan's order."""
    live: bool = False
    """Whether a runner is at work on it."""

    @property
    def usage(self) -> Usage:
        judged = [self.run.judgement.usage] if self.run.judgement else []
        return total([*judged, *(unit.usage for unit in self.units.values())])

    @property
    def budget_left(self) -> float | None:
        limit = self.plan.limits.usd
        return None if limit is None else round(limit - (self.usage.cost_usd or 0), 6)

    @property
    def over_budget(self) -> Failure | None:
        if (left := self.budget_left) is None or left > 0:
            return None
        why = f"the run has spent ${self.usage.cost_usd or 0:g}, and its limit is ${self.plan.limits.usd:g}"
        return Failure("budget", why, resume_at="waiting")

    def lacking(self, label: str) -> list[str]:
        """The units that it needs and can't start without. Once it has begun, their revisions don't count."""
        has_begun, needs = (
            self.units[label].attempts,
            map(self.units.__getitem__, self.plan.unit(label).needs),
        )
        return [
            r.label for r in needs if r.phase != "done" and not (has_begun and (r.commits or r.revised_at))
        ]

    def is_parked(self, label: str) -> bool:
        """Whether it is queued, but others must have their turn first. It then takes nobody's place."""
        if (record := self.units[label]).phase != "queued":
            return False
        return bool(self.lacking(label)) or any(map(self.is_on_its_way, record.waits_for))

    def is_on_its_way(self, label: str) -> bool:
        """Whether it will get a verdict with no help from the person."""
        return self.units[label].phase in ACTIVE and not self.lacking(label)

    def reviewer_of(self, label: str) -> Reviewer | None:
        """Its own, or else that of a branch whose commits it would bring in."""
        below = map(self.plan.unit, self.units[label].candidate.stacked_on)
        return self.plan.unit(label).review or next((u.review for u in below if u.branch and u.review), None)

    def needs_review(self, label: str) -> bool:
        record = self.units[label]
        if not (self.reviewer_of(label) and record.candidate.changed_count):
            return False
        is_approved = record.review and not record.review.severe
        return not (is_approved or {"rejected", "unreviewed"}.intersection(record.accepted))

    def may_merge(self, label: str) -> bool:
        """Whether passing its checks is all that it takes."""
        return not (
            self.plan.unit(label).candidate_of or self.is_undecided(label) or self.needs_review(label)
        )

    def is_undecided(self, label: str) -> bool:
        """Whether it has candidates, and has yet to take over the work of one."""
        return bool(self.plan.unit(label).best_of) and not self.units[label].contest

    def candidates_of(self, label: str) -> list[UnitRecord]:
        return [self.units[each] for each in self.plan.unit(label).candidates]

    def taken_candidate(self, label: str) -> UnitRecord | None:
        """The one whose work the unit has, once that is decided."""
        contest = self.units[label].contest
        return self.candidates_of(label)[contest.taken - 1] if contest else None

    def has_ended(self, label: str) -> bool:
        """Whether it needs nothing more. A candidate that is stuck leaves the field to the others."""
        record = self.units[label]
        is_out = self.plan.unit(label).candidate_of and record.phase in STUCK and not record.is_taken_over
        return record.phase in ("done", "skipped") or bool(is_out)

    def units_in(self, repo: str, *phases: Phase) -> list[UnitRecord]:
        """Those that work in a worktree of this repository, and are in one of these phases."""
        units = (unit for unit in self.plan.units if unit.repo == repo and not unit.in_place)
        return [record for unit in units if (record := self.units[unit.label]).phase in phases]


def _finished(attempts: Iterable[Attempt]) -> list[Result]:
    results = (attempt.result for attempt in attempts if not attempt.given_up)
    return [result for result in results if result and result.status == "done"]


def first_names(paths: Iterable[str]) -> tuple[str, ...]:
    """As a record lists paths: not too many, and fit to print."""
    return tuple(one_line(path, 500) for path in list(dict.fromkeys(paths))[:200])


def total(usages: list[Usage]) -> Usage:
    costs = [usage.cost_usd for usage in usages if usage.cost_usd is not None]
    return Usage(
        input_tokens=sum(usage.input_tokens for usage in usages),
        output_tokens=sum(usage.output_tokens for usage in usages),
        cost_usd=round(sum(costs), 6) if costs else None,
    )
