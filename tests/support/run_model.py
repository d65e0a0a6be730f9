"""A run without git or processes: plays the engine, the agents and the person against the real state machine.

Its laws are checked from what it saw happen, not from the runner's own bookkeeping.
"""

from hypothesis import strategies as st
from msgspec.structs import replace

from abreast.agents.result import Blocker, Finding, Outcome, Result, Usage
from abreast.errors import InvalidInput
from abreast.plan.candidates import with_candidates
from abreast.plan.model import Base, Limits, Plan, Reviewer, Unit
from abreast.runner.state import events as ev
from abreast.runner.state.candidates import extend_to_candidates, survivors
from abreast.runner.state.ledger import encoded
from abreast.runner.state.records import (
    Choice,
    Comparison,
    Contest,
    Failure,
    PendingMerge,
    RepoRecord,
    Review,
    RunRecord,
    RunState,
    Session,
    UnitRecord,
    Verdict,
)
from abreast.runner.state.refusals import check, with_dependants
from abreast.runner.state.runs import decode_unit

REPO = "/repo"
WITH_AGENT = ("preparing", "working", "saving", "probing", "reviewing")
AT_WORK = {*WITH_AGENT, "queued", "verifying"}
STUCK = {"failed", "blocked"}
DONE = Result("done", "finished")
ENDINGS = [
    *[Outcome(DONE)] * 5,
    *(
        Outcome(Result("blocked", "no", blocker=Blocker(kind, "no")))
        for kind in ("decision", "technical", "lock")
    ),
    Outcome(failure="agent_error", ended_in_prose=True),
    Outcome(failure="agent_error", session_lost=True),
    *(Outcome(failure=failure) for failure in ("timeout", "budget", "usage_limit")),
]


def _plan(shapes, schedule, overlap, writers, fixes, usd, keep_going):
    units = tuple(
        Unit(
            label=f"u{number}",
            repo=REPO,
            prompt=None if kind == "run" else "Work.",
            run="true" if kind == "run" else None,
            in_place=kind == "in_place",
            writes=(f"{'abc'[scope]}/**",) if scope < 3 else (),
            needs=(f"u{need}",) if need < number else (),
            review=Reviewer("critic") if "reviewed" in kind and scope < 3 else None,
            best_of=("one", "two") if "best" in kind and scope < 3 else (),
        )
        for number, (kind, scope, need) in enumerate(shapes)
    )
    return Plan(
        bases=(Base(REPO, "base", "main"),),
        units=tuple(with_candidates(units)),
        schedule=schedule,
        overlap=overlap,
        keep_going=keep_going,
        limits=Limits(writers=writers, fixes=fixes, usd=usd, wait=20),
    )


_shapes = [
    (kind, scope, need)
    for kind in ("agent",) * 4 + ("run", "in_place", "reviewed", "reviewed", "best", "best reviewed")
    for scope in range(4)
    for need in range(6)
]
plans = st.builds(
    _plan,
    st.lists(st.sampled_from(_shapes), min_size=2, max_size=6),
    st.sampled_from(["rolling", "waves"]),
    st.sampled_from(["serialize", "merge", "lock"]),
    st.integers(1, 3),
    st.integers(0, 2),
    st.sampled_from([None, 1.0]),
    st.booleans(),
)


class Model:
    def __init__(self, plan, transitions, schedule, moves=None):
        self.plan, self.transition, self.schedule = plan, transitions.transition, schedule
        self.scheduler = schedule.Scheduler(plan)
        self.state = RunState(
            plan,
            RunRecord(id="run", folder="/run", created_at=0),
            {REPO: RepoRecord(repo=REPO, branch="abreast/run", tip="base")},
            {unit.label: UnitRecord(label=unit.label) for unit in plan.units},
        )
        self.moves = set() if moves is None else moves
        self.clock, self.spent, self.branch = 0, 0, "base"
        self.offers, self.fixes, self.passed, self.begun = {}, {}, {}, set()
        self.kept_from_agents, self.dropped, self.asked = set(), set(), []
        self.approved, self.tried, self.waived = set(), set(), set()

    def record(self, event):
        before, self.clock = self.state, self.clock + 1
        phases = {label: unit.phase for label, unit in before.units.items()}
        self.state, _ = self.transition(before, event)
        assert phases == {label: unit.phase for label, unit in before.units.items()}, "pure"
        is_asked, is_left_out = isinstance(event, ev.Request), isinstance(event, ev.Halted | ev.Picked)
        for label, unit in self.state.units.items():
            if unit.phase != phases.setdefault(label, "waiting"):
                was = before.units.get(label, unit)
                if not (was.halt or is_left_out or "skipped" in (was.phase, unit.phase)):
                    self.moves.add((was.phase, unit.phase))
                assert phases[label] not in STUCK or is_asked, "a blocker needs a person"
                is_given_up = is_asked or before.units[label].halt == "skip"
                if unit.phase == "done" and not is_given_up:
                    self._check_done(unit)
                if unit.phase not in WITH_AGENT:
                    self.offers.pop(label, None)
                if unit.phase == "working":
                    assert label not in self.kept_from_agents, "no agent starts against the person's word"
        assert self.state.repos[REPO].tip in (before.repos[REPO].tip, self.branch), "the branch moves first"

    def _check_done(self, record):
        unit = self.plan.unit(record.label)
        if unit.writes and record.changeset.changed_count:
            work = record.changeset.work
            assert self.passed.get(unit.label) == work, "only verified work is done"
            assert not unit.review or work in self.approved | self.waived, "only approved work is done"

    def in_phase(self, *phases):
        return [record for record in self.state.units.values() if record.phase in phases]

    # The engine.

    def start(self):
        keeps_going = self.plan.keep_going or self.state.run.keep_going
        stuck = [record for record in self.in_phase(*STUCK) if record.reason != "stopped"]
        stuck = [record for record in stuck if not self.plan.unit(record.label).candidate_of]
        at_work = self.in_phase(*AT_WORK)
        for start in self.scheduler.ready(self.state, now=self.clock * 1000):
            unit = self.plan.unit(start.label)
            if start.label not in self.begun:
                assert all(self.state.units[need].phase == "done" for need in unit.needs), "needs"
                goes_ahead = keeps_going or unit.is_added or self.plan.schedule == "waves"
                assert goes_ahead or not stuck, "a blocker stops new work"
            self.record(start)
            if self.state.units[start.label].phase != "preparing":
                self.begun.add(start.label)
                continue
            if unit.prompt and self.plan.limits.usd:
                self.offers[start.label] = start.share
                assert self.spent + sum(self.offers.values()) <= self.plan.limits.usd + 1e-4, "budget"
            if unit.writes:
                placed = [r for r in self.in_phase(*AT_WORK) if not self.state.is_parked(r.label)]
                writers = [u for r in placed if (u := self.plan.unit(r.label)).writes]
                assert len(writers) <= self.plan.limits.writers, "capacity"
                others = [other.writes for other in writers if other.task_label != unit.task_label]
                assert self.plan.overlap != "serialize" or unit.writes not in others, "overlap"
        return bool(at_work or self.in_phase(*AT_WORK))

    def step(self, choice):
        """One thread of the engine gets one step further. Choice 0 is always the lucky outcome."""
        self.start()
        records = self.in_phase(*WITH_AGENT)
        records += [r for r in self.in_phase("verifying") if self.plan.unit(r.label).in_place]
        turn, choice = choice % (len(records) + 1), choice // 7
        if turn < len(records):
            getattr(self, f"_{records[turn].phase}")(records[turn], choice)
        else:
            self._queue(choice)

    def _preparing(self, record, choice):
        self.begun.add(record.label)
        if record.halt:
            self.record(ev.Interrupted(record.label))
            return
        if choice % 17 == 16:
            self.record(ev.Blocked(record.label, Failure("agent_error", "setup", resume_at="waiting")))
            return
        self.record(ev.Saved(record.label, replace(record.changeset, base=self.state.repos[REPO].tip)))
        session = Session("agent", "/worktree", None, "id" if choice % 3 else None)
        self.record(ev.AgentStarted(record.label, "/log", self.clock, 0, session=session))

    def _spend(self, label, part):
        cost = round(self.offers.get(label, 0) * part, 6)
        if cost:
            self.spent, self.offers[label] = self.spent + cost, self.offers[label] - cost
        return Usage(cost_usd=cost)

    def _working(self, record, choice):
        outcome = Outcome(failure="stopped") if record.halt and choice % 2 else ENDINGS[choice % len(ENDINGS)]
        usage = self._spend(record.label, 1 if outcome.failure == "budget" else choice % 3 / 4)
        self.record(
            ev.AgentEnded(record.label, len(record.attempts), self.clock, replace(outcome, usage=usage))
        )

    def _saving(self, record, choice):
        changed = int(bool(self.plan.unit(record.label).writes))
        # Saving makes a new commit only after an attempt.
        is_new = not record.changeset.work or record.attempt.ended_at > int(record.changeset.work)
        work = str(self.clock) if is_new else record.changeset.work
        self.record(ev.Saved(record.label, replace(record.changeset, work=work, changed_count=changed)))
        if choice % 13 == 12:
            self.record(ev.Held(record.label, Failure("unclear", "who knows")))
        else:
            reason = "scope" if choice % 2 else "no_evidence"
            is_wrong = record.is_submitted and choice % 5 == 4
            self._judge(ev.Collected(record.label, Failure(reason, "wrong") if is_wrong else None))

    def _probing(self, record, choice):
        refutation = Failure("refuted", "it works") if choice % 2 else None
        self.record(ev.Probed(record.label, self._spend(record.label, 0.5), "tried", refutation))

    def _reviewing(self, record, choice):
        work = record.changeset.work
        assert work in self.tried, "only green work is reviewed"
        if self.plan.limits.usd:
            self.offers[record.label] = record.share_left
            assert self.spent + sum(self.offers.values()) <= self.plan.limits.usd + 1e-4, "budget"
        findings = (Finding("a hole", "yes", severity="high"),) if choice % 3 == 2 else ()
        review = Review(work=work, agent="critic", summary="Read it", findings=findings)
        if record.halt or choice % 7 == 6:
            review = None if record.halt else Failure("unreviewed", "it crashed")
        elif not findings:
            self.approved.add(work)
        self.record(ev.Reviewed(record.label, self._spend(record.label, choice % 3 / 2), review))

    def _verifying(self, record, choice):
        if choice % 3 == 2:
            self._judge(ev.Rejected(record.label, Verdict(failure=Failure("gate", "red"))))
        else:
            self.passed[record.label] = record.changeset.work
            self.record(ev.PassedInPlace(record.label, Verdict()))

    def _judge(self, event):
        self.record(event)
        record = self.state.units[event.label]
        is_failed = event.failure if isinstance(event, ev.Collected) else event.verdict.failure
        if record.follow_up in ("evidence", "result") and record.phase == "waiting":
            self.asked.append((event.label, record.follow_up))
            assert self.asked.count(self.asked[-1]) == 1, "an agent is asked again once"
        elif is_failed and record.phase == "waiting" and record.kind == "fix" and not record.follow_up:
            self.fixes[event.label] = self.fixes.get(event.label, 0) + 1
            assert self.fixes[event.label] <= self.plan.limits.fixes, "fixes"

    def _queue(self, choice):
        repo = self.state.repos[REPO]
        batch = [record.label for record in self.state.units_in(REPO, "verifying")]
        if repo.failure:
            return
        if not repo.checked:
            is_red = choice % 11 == 10
            self.record(ev.RepoBlocked(REPO, Failure("base_red", "red")) if is_red else ev.BaseChecked(REPO))
        elif repo.merging and self.branch == repo.merging.commit:
            self.record(ev.Merged(REPO))
        elif repo.merging and choice % 9 == 8:
            self.record(ev.MergeRefused(REPO, "A hook said no."))
        elif repo.merging:
            self.branch = repo.merging.commit
        elif choice % 19 == 18:
            self.record(ev.RepoBlocked(REPO, Failure("machine", "The disk is full.")))
        elif not batch:
            self.record(ev.BatchTaken(self.schedule.batch(self.state, REPO, waited=1 - choice % 2)))
        elif self.state.is_undecided(batch[0]):
            numbers = list(survivors(self.state, batch[0]))
            winner = Choice(numbers[choice % len(numbers)], "It did best.")
            self.record(ev.Chosen(batch[0], Contest(Comparison(), winner)))
            self.begun.add(batch[0])
        elif reason := [None, None, None, "gate", "conflict", "tests_changed", "flaky"][choice % 7]:
            self._judge(ev.Rejected(batch[0], Verdict(failure=Failure(reason, "red"))))
        elif choice % 5 == 4:
            self.record(ev.Requeued(batch[-1]))
        elif not self.state.may_merge(batch[0]):
            for label in batch:
                self.tried.add(work := self.state.units[label].changeset.work)
                if self.plan.unit(label).candidate_of:
                    self.passed[label] = work
                self.record(ev.PassedWithoutMerging(label, Verdict()))
        else:
            assert not self.dropped.intersection(batch), "dropped work stays out"
            assert not any(self.plan.unit(label).candidate_of for label in batch), "no candidate merges"
            assert not any(map(self.state.unmet_needs, batch)), "nothing merges before what it needs"
            self.passed |= {label: self.state.units[label].changeset.work for label in batch}
            self.record(
                ev.Passed(
                    REPO, PendingMerge(f"c{self.clock}", {label: f"{label}@{self.clock}" for label in batch})
                )
            )

    def crash(self):
        """And what `resume` does before any decision."""
        stored = {label: decode_unit(encoded(record)) for label, record in self.state.units.items()}
        assert stored == self.state.units, "a record survives the store"
        self.record(ev.Resumed())
        if (merging := self.state.repos[REPO].merging) and merging.commit == self.branch:
            self.record(ev.Merged(REPO))
        self.record(ev.Recovered())
        for record in self.in_phase("working"):
            self.record(
                ev.AgentEnded(record.label, len(record.attempts), self.clock, Outcome(failure="stopped"))
            )
            self.record(ev.Collected(record.label))
        assert not self.in_phase("preparing", "working", "verifying", "reviewing"), (
            "nothing is left in progress"
        )

    # The person.

    def ask(self, request, *, is_live=False):
        """As the engine does: a batch in the way is cancelled, and a merge under way is finished."""
        while self.state.repos[REPO].merging:
            self._queue(0)
        try:
            check(self.state, request, is_live=is_live)
        except InvalidInput:
            return
        for record in self.state.units_in(REPO, "verifying"):
            self.record(ev.Requeued(record.label))
        if isinstance(request, ev.Halted) and request.halt == "drop":
            self._drop(with_dependants(self.state, request.label))
            return
        if isinstance(request, ev.Picked) and request.number != self.state.units[request.label].contest.taken:
            if not self._rewind([request.label]):
                return
            self._renew(request.label)
        before = self.state.units
        if isinstance(request, ev.Decided):
            request = extend_to_candidates(self.state, request)
            self.begun |= {label for label in request.named if before[label].phase in STUCK}
            self.waived |= {before[label].changeset.work for label in request.accept}
        self.record(request)
        self.plan, self.scheduler = self.state.plan, self.schedule.Scheduler(self.state.plan)
        if isinstance(request, ev.Decided):
            for label in (*request.retry, *request.answers):
                self._renew(label)
            self.dropped -= {*request.verify}
            self.kept_from_agents |= {*request.verify}
            # Those that the person only stopped may be edited, and then get a fix like any work.
            self.kept_from_agents -= {
                label
                for label, was in before.items()
                if was.phase in (*STUCK, "skipped")
                and label not in request.named
                and self.state.units[label].phase != was.phase
            }
        elif isinstance(request, ev.Revised) or (isinstance(request, ev.Halted) and request.halt == "open"):
            self._renew(request.label)
        if isinstance(request, ev.Halted):
            self.kept_from_agents.add(request.label)

    def _renew(self, label):
        self.fixes.pop(label, None)
        self.asked = [asked for asked in self.asked if asked[0] != label]
        self.kept_from_agents.discard(label)
        self.dropped.discard(label)

    def _rewind(self, labels):
        """False if the engine would refuse."""
        units = self.state.units
        if any(units[label].commits for label in labels):
            if any(r.commits and r.phase != "done" for r in units.values() if r.label not in labels):
                return False
            self.branch, self.passed = (
                "base",
                {k: v for k, v in self.passed.items() if self.plan.unit(k).in_place},
            )
            undone = tuple(commit for record in units.values() for commit in record.commits)
            entangled = {label: ["file"] for label in units if self.clock % 4 == 0}
            self.record(ev.Rewound(REPO, "base", undone, tuple(labels), entangled=entangled))
            assert not [r for r in self.in_phase("done") if r.commits], "all merges again after a drop"
            self.kept_from_agents |= {
                r.label for r in self.in_phase("queued") if units[r.label].phase == "done"
            }
        return True

    def _drop(self, labels):
        if not self._rewind(labels):
            return
        for label in labels:
            self.record(ev.Halted(label, "drop"))
        self.dropped |= {*labels}
        self.kept_from_agents |= {*labels}

    def steer(self, choice, kind, *, is_live):
        """One request of the person's, on a live run or after a crash."""
        if not is_live:
            self.crash()
        labels = list(self.state.units)
        record = self.state.units[labels[choice % len(labels)]]
        stuck = self.in_phase(*STUCK, "skipped") or [record]
        label = stuck[choice % len(stuck)].label
        if kind % 5 == 4 and not is_live and record.phase in ("queued", *STUCK) and record.changeset.work:
            self.record(
                ev.Saved(record.label, replace(record.changeset, work=str(self.clock)), is_edited=True)
            )
        new = Unit(
            label=f"u{len(labels)}",
            repo=REPO,
            prompt="More.",
            writes=("a/**",),
            needs=(record.label,)[: choice % 2],
            is_added=True,
        )
        requests = [
            ev.Decided(retry=tuple(record.label for record in self.in_phase(*STUCK))),
            ev.Decided(retry=(label,)),
            ev.Decided(skip=(record.label,)),
            ev.Decided(accept=(label,)),
            ev.Decided(answers={label: "Yes."}),
            ev.Decided(verify=(label,)),
            ev.Decided(keep_going=True),
            ev.Decided(),
            ev.Revised(record.label, "Again."),
            ev.Halted(record.label, "stop"),
            ev.Halted(record.label, "open"),
            ev.Halted(record.label, "drop", cascade=True),
            ev.Added(replace(self.state.plan, units=(*self.state.plan.units, new))),
            ev.Picked(self.plan.unit(record.label).task_label, 1 + choice % 2),
        ]
        self.ask(requests[kind % len(requests)], is_live=is_live)

    def finish(self):
        """From anywhere, with money, luck and a person who retries, every unit ends done."""
        self.crash()
        self.plan = replace(self.state.plan, limits=replace(self.plan.limits, usd=None))
        self.scheduler = self.schedule.Scheduler(self.plan)
        self.offers.clear()
        for _ in range(4):
            retry = tuple(record.label for record in self.in_phase(*STUCK, "skipped"))
            self.ask(ev.Decided(retry=retry, plan=self.plan))
            for _ in range(300):
                if not self.start():
                    break
                self.step(0)
            if len(self.in_phase("done")) == len(self.state.units):
                return
            self.crash()
        raise AssertionError("it can be finished")
