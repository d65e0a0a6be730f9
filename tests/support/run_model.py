"""A run without git or processes: plays the engine, the agents and the person against the real state machine.

Its laws are checked from what it saw happen, not from the runner's own bookkeeping.
"""

from hypothesis import strategies as st
from msgspec.structs import replace

from abreast.agents.result import Blocker, Outcome, Result, Usage
from abreast.errors import InvalidInput
from abreast.plan.model import Base, Limits, Plan, Unit
from abreast.runner.commands.resume import check
from abreast.runner.state import events as ev
from abreast.runner.state.ledger import encoded
from abreast.runner.state.records import (
    Failure,
    PendingMerge,
    RepoRecord,
    RunRecord,
    RunState,
    UnitRecord,
    Verdict,
)
from abreast.runner.state.runs import decode_unit

REPO = "/repo"
AT_WORK = {"preparing", "working", "saving", "probing", "queued", "verifying"}
STUCK = {"failed", "blocked"}
DONE = Result("done", "finished")
ENDINGS = [
    *[Outcome(DONE)] * 5,
    *(
        Outcome(Result("blocked", "no", blocker=Blocker(kind, "no")))
        for kind in ("decision", "technical", "lock")
    ),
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
        )
        for number, (kind, scope, need) in enumerate(shapes)
    )
    return Plan(
        bases=(Base(REPO, "base", "main"),),
        units=units,
        schedule=schedule,
        overlap=overlap,
        keep_going=keep_going,
        limits=Limits(writers=writers, fixes=fixes, usd=usd),
    )


_shapes = [
    (kind, scope, need)
    for kind in ("agent",) * 4 + ("run", "in_place")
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

    def record(self, event):
        before, self.clock = self.state, self.clock + 1
        phases = {label: unit.phase for label, unit in before.units.items()}
        self.state, _ = self.transition(before, event)
        assert phases == {label: unit.phase for label, unit in before.units.items()}, "pure"
        for label, unit in self.state.units.items():
            if unit.phase != phases[label]:
                self.moves.add((phases[label], unit.phase))
                assert phases[label] not in STUCK or isinstance(event, ev.Decided), "a blocker needs a person"
                if unit.phase == "done" and not isinstance(event, ev.Decided):
                    self._check_done(unit)
                if unit.phase not in ("preparing", "working", "saving", "probing"):
                    self.offers.pop(label, None)
        assert self.state.repos[REPO].tip in (before.repos[REPO].tip, self.branch), "the branch moves first"

    def _check_done(self, record):
        unit = self.plan.unit(record.label)
        if unit.writes and record.candidate.changed_count:
            assert self.passed.get(unit.label) == record.candidate.work, "only verified work is done"

    def in_phase(self, *phases):
        return [record for record in self.state.units.values() if record.phase in phases]

    # The engine.

    def start(self):
        keeps_going = self.plan.keep_going or self.state.run.keep_going
        stuck, at_work = self.in_phase(*STUCK), self.in_phase(*AT_WORK)
        for start in self.scheduler.ready(self.state):
            unit = self.plan.unit(start.label)
            if start.label not in self.begun:
                assert all(self.state.units[need].phase == "done" for need in unit.needs), "needs"
                assert keeps_going or not stuck or self.plan.schedule == "waves", "a blocker stops new work"
            self.record(start)
            if self.state.units[start.label].phase != "preparing":
                continue
            if unit.prompt and self.plan.limits.usd:
                self.offers[start.label] = start.share
                assert self.spent + sum(self.offers.values()) <= self.plan.limits.usd + 1e-4, "budget"
            if unit.writes:
                writers = [u for r in self.in_phase(*AT_WORK) if (u := self.plan.unit(r.label)).writes]
                assert len(writers) <= self.plan.limits.writers, "capacity"
                others = [other.writes for other in writers if other != unit]
                assert self.plan.overlap != "serialize" or unit.writes not in others, "overlap"
        return bool(at_work or self.in_phase(*AT_WORK))

    def step(self, choice):
        """One thread of the engine gets one step further. Choice 0 is always the lucky outcome."""
        self.start()
        records = self.in_phase("preparing", "working", "saving", "probing")
        records += [r for r in self.in_phase("verifying") if self.plan.unit(r.label).in_place]
        turn, choice = choice % (len(records) + 1), choice // 7
        if turn < len(records):
            getattr(self, f"_{records[turn].phase}")(records[turn], choice)
        else:
            self._queue(choice)

    def _preparing(self, record, choice):
        self.begun.add(record.label)
        if choice % 17 == 16:
            self.record(ev.Blocked(record.label, Failure("agent_error", "setup", resume_at="waiting")))
            return
        self.record(ev.Saved(record.label, replace(record.candidate, base=self.state.repos[REPO].tip)))
        self.record(ev.AgentStarted(record.label, "/log", self.clock, 0))

    def _spend(self, label, part):
        cost = round(self.offers.get(label, 0) * part, 6)
        if cost:
            self.spent, self.offers[label] = self.spent + cost, self.offers[label] - cost
        return Usage(cost_usd=cost)

    def _working(self, record, choice):
        outcome = ENDINGS[choice % len(ENDINGS)]
        usage = self._spend(record.label, 1 if outcome.failure == "budget" else choice % 3 / 4)
        self.record(
            ev.AgentEnded(record.label, len(record.attempts), self.clock, replace(outcome, usage=usage))
        )

    def _saving(self, record, choice):
        changed = int(bool(self.plan.unit(record.label).writes))
        self.record(
            ev.Saved(record.label, replace(record.candidate, work=str(self.clock), changed_count=changed))
        )
        if choice % 13 == 12:
            self.record(ev.Held(record.label, Failure("unclear", "who knows")))
        else:
            is_wrong = record.is_submitted and choice % 5 == 4
            self._judge(ev.Collected(record.label, Failure("scope", "outside") if is_wrong else None))

    def _probing(self, record, choice):
        refutation = Failure("refuted", "it works") if choice % 2 else None
        self.record(ev.Probed(record.label, self._spend(record.label, 0.5), "tried", refutation))

    def _verifying(self, record, choice):
        if choice % 3 == 2:
            self._judge(ev.Rejected(record.label, Verdict(failure=Failure("gate", "red"))))
        else:
            self.passed[record.label] = record.candidate.work
            self.record(ev.PassedInPlace(record.label, Verdict()))

    def _judge(self, event):
        self.record(event)
        record = self.state.units[event.label]
        is_failed = event.failure if isinstance(event, ev.Collected) else event.verdict.failure
        if is_failed and record.phase == "waiting" and record.kind == "fix":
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
        elif not batch:
            self.record(ev.BatchTaken(self.schedule.batch(self.state, REPO, waited=1 - choice % 2)))
        elif reason := [None, None, None, "gate", "conflict", "tests_changed", "flaky"][choice % 7]:
            self._judge(ev.Rejected(batch[0], Verdict(failure=Failure(reason, "red"))))
        elif choice % 5 == 4:
            self.record(ev.Requeued(batch[-1]))
        else:
            self.passed |= {label: self.state.units[label].candidate.work for label in batch}
            self.record(
                ev.Passed(REPO, PendingMerge(f"c{self.clock}", dict.fromkeys(batch, f"c{self.clock}")))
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
        assert not self.in_phase("preparing", "working", "verifying"), "nothing is left in progress"

    # The person.

    def decide(self, **decisions):
        try:
            check(self.state, decided := ev.Decided(**decisions))
        except InvalidInput:
            decided = ev.Decided()
        for label in (*decided.retry, *decided.answers):
            self.fixes.pop(label, None)
        self.record(decided)

    def resume(self, choice):
        self.crash()
        labels = list(self.state.units)
        record = self.state.units[labels[choice % len(labels)]]
        stuck = self.in_phase(*STUCK, "skipped") or [record]
        label, choice = stuck[choice % len(stuck)].label, choice // 7
        if choice % 8 == 7 and record.phase in ("queued", *STUCK) and record.candidate.work:
            self.record(
                ev.Saved(record.label, replace(record.candidate, work=str(self.clock)), is_edited=True)
            )
        if choice % 8 == 6 and record.phase == "done" and self.plan.unit(record.label).prompt:
            self.fixes.pop(record.label, None)
            self.record(ev.Revised(record.label, "Again."))
            return
        choices = [
            {"retry": tuple(record.label for record in self.in_phase(*STUCK))},
            {"retry": (label,)},
            {"skip": (label,)},
            {"accept": (label,)},
            {"answers": {label: "Yes."}},
            {"keep_going": True},
        ]
        self.decide(**(choices[choice % 8] if choice % 8 < len(choices) else {}))

    def finish(self):
        """From anywhere, with money, luck and a person who retries, every unit ends done."""
        self.crash()
        self.plan = replace(self.plan, limits=replace(self.plan.limits, usd=None))
        self.scheduler = self.schedule.Scheduler(self.plan)
        self.offers.clear()
        retry = tuple(record.label for record in self.in_phase(*STUCK, "skipped"))
        for _ in range(3):
            self.decide(retry=retry, plan=self.plan)
            for _ in range(200):
                if not self.start():
                    break
                self.step(0)
            if not (retry := tuple(record.label for record in self.in_phase(*STUCK))):
                break
            self.crash()
        assert {record.phase for record in self.state.units.values()} == {"done"}, "it can be finished"
