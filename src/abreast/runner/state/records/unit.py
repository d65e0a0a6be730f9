"""What is stored of one unit: its attempts, its work and its reviews."""

from collections.abc import Iterable
from typing import Literal

from msgspec import Struct, field
from msgspec.structs import replace

from abreast.agents.result import Blocker, Finding, Result, Usage
from abreast.runner.state.reasons import Reason
from abreast.runner.state.records.contest import Contest
from abreast.runner.state.records.phases import IN_QUEUE, Phase
from abreast.runner.state.records.verdicts import Check, Failure, Unread
from abreast.text import one_line

AttemptKind = Literal["first", "continue", "retry", "fix", "conflict", "lock", "refuted", "revise"]
"""Why an attempt is made."""
FollowUp = Literal["answer", "interruption", "evidence", "result"]
"""Why an attempt continues its agent's session, where there is one."""
Halt = Literal["stop", "skip", "drop", "open"]
"""What the person wants of a unit, in place of its next step."""
TAKEN_OVER = "taken over by you"
"""Why a unit is `stopped`, if that was for `open`."""
SEVERITIES = ("critical", "high", "medium", "low")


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
    """An `agent_error` that another turn may fix."""
    retry_at: int | None = None
    """When its agent's usage limit resets, if it said."""


class Files(Struct, frozen=True):
    """The files that a unit changes. A renamed file counts once."""

    first: tuple[str, ...] = ()
    count: int = 0


class Changeset(Struct, frozen=True, kw_only=True):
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
    """`files_changed`, once it has been counted."""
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
        """Includes what merged before a revision. A renamed file counts once."""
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
    changeset: Changeset = Changeset()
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
    """The total cost, in dollars, at which it needs a new share of the budget."""

    reviews: tuple[Review, ...] = ()
    review_usage: Usage = Usage()
    review_fixes: int = 0
    """Counted apart from `fixes_spent`, so that a red gate earlier does not cost it this fix."""
    contest: Contest | None = None
    """Of a unit with candidates, once they have been compared."""

    follow_up: FollowUp | None = None
    asked_again: tuple[FollowUp, ...] = ()
    """The follow-ups that it has had. Each is tried only once."""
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
    """Its changeset's `work` as it was when that last merged, or for one of `best_of` when it passed."""
    merged_files: Files | None = None
    """Those that `commits` change. Version 0.1.0 did not store them."""
    undone: tuple[str, ...] = ()
    """Its `commits` when it was dropped during a revision. Its changeset lacks them until it comes back."""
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
        """Whether the person has asked for this attempt, though it is unclear what the unit changed."""
        return self.phase == "preparing" and self.reason in ("unclear", "skipped", "dropped")

    @property
    def whole_result(self) -> Result | None:
        """The results of all its attempts as one, since a fix describes only its own change."""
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
        """What its agent said on giving up does not describe work that the person finished."""
        result = self.whole_result
        if self.by_hand and self.phase in (*IN_QUEUE, "done") and not (result and result.status == "done"):
            return "finished by hand"
        return result.summary if result else ""

    @property
    def has_work_aside(self) -> bool:
        """Whether it is done, and its changeset is not what merged: a revision that was given up, say."""
        if self.phase != "done" or not (self.attempts and self.changeset.work):
            return False
        return self.changeset.work != self.merged_work if self.commits else self.attempt.given_up

    @property
    def files(self) -> Files:
        of_changeset = Files(self.changeset.changed, self.changeset.files_changed)
        if not self.has_work_aside:
            return of_changeset
        return (self.merged_files or of_changeset) if self.commits else Files()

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
        return total_usage(
            [self.probe_usage, self.review_usage, *(attempt.usage for attempt in self.attempts)]
        )

    @property
    def review(self) -> Review | None:
        """That of its present work, or of what has merged."""
        work = self.merged_work if self.phase == "done" else self.changeset.work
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


def _finished(attempts: Iterable[Attempt]) -> list[Result]:
    results = (attempt.result for attempt in attempts if not attempt.given_up)
    return [result for result in results if result and result.status == "done"]


def printable_paths(paths: Iterable[str]) -> tuple[str, ...]:
    """As a record lists them: only the first, each on one line."""
    return tuple(one_line(path, 500) for path in list(dict.fromkeys(paths))[:200])


def total_usage(usages: list[Usage]) -> Usage:
    costs = [usage.cost_usd for usage in usages if usage.cost_usd is not None]
    return Usage(
        input_tokens=sum(usage.input_tokens for usage in usages),
        output_tokens=sum(usage.output_tokens for usage in usages),
        cost_usd=round(sum(costs), 6) if costs else None,
    )
