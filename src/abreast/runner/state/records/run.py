"""What is stored of the run itself, and all of a run's records together."""

from dataclasses import dataclass

from msgspec import Struct, field

from abreast.agents.result import Finding, Usage
from abreast.plan.model import Plan, Reviewer, Sandbox
from abreast.runner.state.records.phases import ACTIVE, STUCK, Phase
from abreast.runner.state.records.repo import RepoRecord
from abreast.runner.state.records.unit import UnitRecord, total_usage
from abreast.runner.state.records.verdicts import Failure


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
    """The host name of the machine that it started on."""
    ended_at: int | None = None
    """None while it runs, and after its runner was killed."""
    interrupted: bool = False
    keep_going: bool = False
    pr_into: str | None = None
    """None unless it began with --pr. Empty for the branch that it started from."""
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
        return total_usage([*judged, *(unit.usage for unit in self.units.values())])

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

    @property
    def keeps_going(self) -> bool:
        """Whether new units still start once one is failed or blocked."""
        return self.run.keep_going or self.plan.keep_going

    @property
    def active_units(self) -> list[UnitRecord]:
        """Those that have an agent or a place in the merge queue, and wait for no other unit."""
        return [r for r in self.units.values() if r.phase in ACTIVE and not self.is_parked(r.label)]

    def unmet_needs(self, label: str) -> list[str]:
        """The units in its `needs` that are not done. Once it has begun, their revisions don't count."""
        has_begun = self.units[label].attempts
        needs = (self.units[need] for need in self.plan.unit(label).needs)
        return [
            r.label for r in needs if r.phase != "done" and not (has_begun and (r.commits or r.revised_at))
        ]

    def is_parked(self, label: str) -> bool:
        """Whether it is queued, but waits for other units. It then does not count as active."""
        if (record := self.units[label]).phase != "queued":
            return False
        return bool(self.unmet_needs(label)) or any(map(self.is_in_progress, record.waits_for))

    def is_in_progress(self, label: str) -> bool:
        """Whether it will get a verdict with no help from the person."""
        return self.units[label].phase in ACTIVE and not self.unmet_needs(label)

    def reviewer_of(self, label: str) -> Reviewer | None:
        """Its own, or else that of a branch whose commits it would bring in."""
        below = map(self.plan.unit, self.units[label].changeset.stacked_on)
        return self.plan.unit(label).review or next((u.review for u in below if u.branch and u.review), None)

    def needs_review(self, label: str) -> bool:
        record = self.units[label]
        if not (self.reviewer_of(label) and record.changeset.changed_count):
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
        """Whether it needs nothing more. A stuck candidate has ended too: the others may still pass."""
        record = self.units[label]
        is_out = self.plan.unit(label).candidate_of and record.phase in STUCK and not record.is_taken_over
        return record.phase in ("done", "skipped") or bool(is_out)

    def units_in(self, repo: str, *phases: Phase) -> list[UnitRecord]:
        """Those that work in a worktree of this repository, and are in one of these phases."""
        units = (unit for unit in self.plan.units if unit.repo == repo and not unit.in_place)
        return [record for unit in units if (record := self.units[unit.label]).phase in phases]
