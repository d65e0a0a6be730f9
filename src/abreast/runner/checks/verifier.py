"""Judges commits by their gates. A gate that has passed on a tree is not run there again."""

import hashlib
from collections.abc import Sequence
from pathlib import Path

from msgspec import json

from abreast.git import trees
from abreast.runner.checks.old_tests import OldTests, history
from abreast.runner.checks.suites import Suite, Verdict, suites_at
from abreast.runner.engine.owner import OwnedRun
from abreast.runner.execution.clean_room import CleanRoom
from abreast.runner.execution.commands import (
    NO_TESTS,
    Command,
    CommandResult,
    compared,
    failing_tests,
    fault,
    tests_lost,
)
from abreast.runner.state.ledger import encoded
from abreast.runner.state.records import Check, Failure


class Verifier:
    """For one repository, and one thread at a time."""

    def __init__(self, run: OwnedRun, repo: str, room: CleanRoom) -> None:
        self.run, self.repo, self.room = run, repo, room
        self._seen_red: dict[str, CommandResult] = {}
        self._red_earlier: dict[str, CommandResult] = {}
        self._rechecked: dict[tuple[str, Suite, str], Verdict] = {}

    def verify(self, commit: str, suite: Suite, *, beside: str | None) -> Verdict:
        """Of a commit that holds all that has merged: its gates, and the tests that units have changed."""
        verdict = self.run_gates(commit, suite, beside=beside)
        if not suite.gates or (verdict.failure and verdict.failure.reason != "flaky"):
            return verdict
        state, lost = self.run.ledger.state, dict(verdict.lost)
        merged = history(state, self.repo)
        for merge in merged:
            for gate in suite.gates:
                if lost and gate.junit and (merge.accepted or merge.unit.changes_tests):
                    after, before = (self._baseline(at, suite, gate) for at in (merge.commit, merge.parent))
                    lost = {test: lost[test] for test in lost.keys() - compared(after, before).lost.keys()}
        if lost:
            return verdict._replace(failure=tests_lost(sorted(lost.values())))
        users = None if beside == self.run.base(self.repo).commit else beside
        failure = OldTests(state, self, suite, merged, beside=users).failure(commit)
        return verdict._replace(failure=failure or verdict.failure)

    def run_gates(self, commit: str, suite: Suite, *, beside: str | None, blaming: bool = True) -> Verdict:
        """Stops at the first red gate, which runs once more first if someone is to be blamed for it.

        `junit` gates are compared with their results on the commit `beside`. The reason is `gate` or `flaky`.
        """
        baselines = {
            gate: self._baseline(beside, suite, gate) for gate in suite.gates if gate.junit and beside
        }
        checks, excused = [], 0
        lost: dict[str, str] = {}
        for gate in suite.gates:
            baseline, key = baselines.get(gate), self._fingerprint(commit, suite, gate)
            first_red = self._seen_red.get(key)
            ran = self._recall(key, baseline) or self.room.run_gate(commit, suite, gate)
            if fault(ran, baseline) and (gate.flaky or (blaming and not first_red)):
                first_red, ran = ran, self.room.run_gate(commit, suite, gate)
            why = fault(ran, baseline)
            checks.append(Check(ran.command, not why, ran.last_line, ran.log))
            if why:
                self._seen_red[key] = ran
                failure = Failure("gate", why, ran.log, ran.command)
                return Verdict(tuple(checks), failure, failing_tests(ran, baseline))
            self._seen_red.pop(key, None)
            # A setup step that fails once, on the network perhaps, says nothing about the gate.
            if first_red and first_red.command == gate.command and not gate.flaky:
                why = f"{fault(first_red, baseline)}, but passes when it runs again on the same tree"
                return Verdict(tuple(checks), Failure("flaky", why, first_red.log, gate.command))
            self._remember(key, ran)
            lost |= compared(ran, baseline).lost
            excused += ran.failures
        return Verdict(tuple(checks), lost=lost, excused=excused)

    def recheck(self, commit: str, suite: Suite, beside: str) -> Verdict:
        """Like `run_gates`, but a red verdict is remembered too."""
        key = (trees.tree_of(Path(self.repo), commit), suite, beside)
        if key not in self._rechecked:
            self._rechecked[key] = self.run_gates(commit, suite, beside=beside)
        return self._rechecked[key]

    def try_once(self, commit: str, gate: Command, suites: Sequence[Suite]) -> CommandResult:
        """The gate's run there, after the first of these preparations that works.

        A unit's own setup or build may need that unit's work, and must not make an older tree look red.
        """
        tried = set()
        for suite in suites:
            if suite.before in tried:
                continue
            tried.add(suite.before)
            key = self._fingerprint(commit, suite, gate)
            if not (ran := self._recall(key, None) or self._red_earlier.get(key)):
                ran = self.room.run_gate(commit, suite, gate)
                if not fault(ran):
                    self._remember(key, ran)
                elif ran.command == gate.command:
                    self._red_earlier[key] = ran
            if ran.command == gate.command:
                break
        assert ran
        return ran

    def passed_at(self, commit: str, suite: Suite, gate: Command) -> bool:
        return not fault(self._earlier(commit, suite, gate))

    def _baseline(self, commit: str, suite: Suite, gate: Command) -> CommandResult:
        return NO_TESTS if fault(ran := self._earlier(commit, suite, gate)) else ran

    def _earlier(self, commit: str, suite: Suite, gate: Command) -> CommandResult:
        """The gate's run on a commit before the one that `suite` is for."""
        suites = [suite, *suites_at(self.run, self.repo, commit)]
        known = (self._recall(self._fingerprint(commit, each, gate), None) for each in suites)
        return next(filter(None, known), None) or self.try_once(commit, gate, suites)

    def _fingerprint(self, commit: str, suite: Suite, gate: Command) -> str:
        tree = trees.tree_of(Path(self.repo), commit)
        steps = [step._replace(flaky=False) for step in (*suite.leading_to(gate), gate)]
        facts = [self.repo, tree, suite.before, steps, self.run.plan.cache, self.room.copies_digest]
        return hashlib.sha256(json.encode(facts)).hexdigest()

    def _recall(self, key: str, baseline: CommandResult | None) -> CommandResult | None:
        with self.run.store.read() as tx:
            sql = "SELECT record FROM gate_results WHERE run_id = ? AND fingerprint = ?"
            row = tx.one(sql, self.run.id, key)
        ran = json.decode(row[0], type=CommandResult) if row else None
        return ran if ran and not fault(ran, baseline) else None

    def _remember(self, key: str, ran: CommandResult) -> None:
        with self.run.store.write() as tx:
            sql = (
                "INSERT INTO gate_results (run_id, fingerprint, record) VALUES (?, ?, ?)"
                " ON CONFLICT (run_id, fingerprint) DO UPDATE SET record = excluded.record"
            )
            tx.execute(sql, self.run.id, key, encoded(ran))
