"""Judges commits by their gates. A gate that has passed on a tree is not run there again."""

import hashlib
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Protocol

from msgspec import json

from abreast.checkout.leads import Lead
from abreast.git import trees
from abreast.runner.checks.old_tests import OldTests, history
from abreast.runner.checks.suites import Suite, suites_at
from abreast.runner.execution import copying, hidden_folder
from abreast.runner.execution.commands import (
    NO_TESTS,
    Command,
    CommandResult,
    compared,
    failing_tests,
    fault,
    lost_tests,
    tests_lost,
)
from abreast.runner.execution.executor import Gates, GateSpec
from abreast.runner.state.records import Check, Failure, RunState, Verdict


class PassedGates(Protocol):
    """Results that outlast the runner, by fingerprint."""

    def passed_gate(self, fingerprint: str) -> str | None: ...
    def note_passed_gate(self, fingerprint: str, result: str) -> None: ...


@dataclass
class GateCache:
    """What is known of one repository's gates, from one verification to the next."""

    passed: PassedGates
    seen_red: dict[str, CommandResult] = field(default_factory=dict)
    red_earlier: dict[str, CommandResult] = field(default_factory=dict)
    rechecked: dict[tuple[str, Suite, str, tuple[str, ...]], Verdict] = field(default_factory=dict)
    digests: dict[tuple[str, ...], str] = field(default_factory=dict)
    """Of all the copied files, by those that the plan does not name."""


class Verifier:
    """For one repository, as the run is in `state`."""

    def __init__(self, state: RunState, repo: str, executor: Gates, cache: GateCache) -> None:
        self.state, self.repo, self.executor, self._cache = state, repo, executor, cache
        self.copies = (repo in state.repos and state.repos[repo].copies) or ()
        """The checkout's ignored files that gates get, beside the plan's `copy`."""
        self.on_red: Callable[[str | None], None] = lambda commit: None
        """Called as soon as a gate is red on a commit. The verdict comes later, and may still be green."""

    def with_copies(self, copies: Iterable[str]) -> "Verifier":
        other = Verifier(self.state, self.repo, self.executor, self._cache)
        other.copies = tuple(copies)
        return other

    def verify(
        self, commit: str, suite: Suite, *, beside: str | None, watched: tuple[str, ...] = ()
    ) -> Verdict:
        """Of a commit that holds all that has merged: its gates, and the tests that units have changed."""
        verdict = self.run_gates(commit, suite, beside=beside, watched=watched)
        if not suite.gates or (verdict.failure and verdict.failure.reason != "flaky"):
            return verdict
        state, lost = self.state, dict(verdict.lost)
        merged = history(state, self.repo)
        for merge in merged:
            for gate in suite.gates:
                if lost and gate.junit and (merge.accepted or merge.unit.changes_tests):
                    after, before = (self._baseline(at, suite, gate) for at in (merge.commit, merge.parent))
                    lost = {test: lost[test] for test in lost.keys() - compared(after, before).lost.keys()}
        if lost:
            return verdict._replace(failure=tests_lost(sorted(lost.values()), verdict.checks))
        users = None if beside == state.plan.base(self.repo).commit else beside
        failure = OldTests(state, self, suite, merged, beside=users).failure(commit)
        return verdict._replace(failure=failure or verdict.failure)

    def run_gates(
        self,
        commit: str,
        suite: Suite,
        *,
        beside: str | None,
        rerun_if_red: bool = True,
        watched: tuple[str, ...] = (),
    ) -> Verdict:
        """Stops at the first red gate, which runs once more first if someone is to be blamed for it.

        `junit` gates are compared with their results on the commit `beside`. The reason is `gate` or `flaky`.
        """
        baselines = {
            gate: self._baseline(beside, suite, gate) for gate in suite.gates if gate.junit and beside
        }
        return self._run_gates(commit, suite, baselines, rerun_if_red, watched)

    def run_in_place(
        self, suite: Suite, baselines: Mapping[Command, CommandResult], *, is_flaky_accepted: bool
    ) -> Verdict:
        """The same in the user's own folder, where no result can be reused."""
        return self._run_gates(
            None, suite.allowing_flaky(suite.gates) if is_flaky_accepted else suite, baselines, True
        )

    def _run_gates(
        self,
        commit: str | None,
        suite: Suite,
        baselines: Mapping[Command, CommandResult],
        rerun_if_red: bool,
        watched: tuple[str, ...] = (),
    ) -> Verdict:
        checks, excused, seen_red = [], 0, self._cache.seen_red if commit else {}
        lost: dict[str, str] = {}
        read: dict[str, bool | None] = {}
        leads: dict[Lead, None] = {}
        for gate in suite.gates:
            baseline = baselines.get(gate) or baselines.get(gate._replace(flaky=False))
            key = self._fingerprint(commit, suite, gate) if commit else ""
            first_red = seen_red.pop(key, None)
            ran = self._recall(key, baseline, watched) or self._run(commit, suite, gate, watched)
            if fault(ran, baseline):
                self.on_red(commit)
                if gate.flaky or (rerun_if_red and not first_red):
                    first_red, ran = ran, self._run(commit, suite, gate, watched)
            why = fault(ran, baseline)
            checks.append(Check(ran.command, not why, ran.last_line, ran.log))
            if why:
                seen_red[key] = ran
                failure = Failure("gate", why, ran.log, ran.command)
                return Verdict(tuple(checks), failure, failing_tests(ran, baseline))
            # A setup step that fails once, on the network perhaps, says nothing about the gate.
            if first_red and first_red.command == gate.command and not gate.flaky:
                why = f"{fault(first_red, baseline)}, but passes when it runs again on the same tree"
                return Verdict(tuple(checks), Failure("flaky", why, first_red.log, gate.command))
            self._remember(key, ran)
            lost |= lost_tests(ran, baseline)
            excused += ran.failures
            read |= {path: read.get(path) or ran.read[path] for path in watched}
            leads |= dict.fromkeys(ran.leads)
        return Verdict(tuple(checks), lost=lost, excused=excused, read=read, leads=tuple(leads))

    def recheck(self, commit: str, suite: Suite, beside: str) -> Verdict:
        """Like `run_gates`, but a red verdict is remembered too."""
        key = (trees.tree_of(Path(self.repo), commit), suite, beside, _hidden_digests(suite.gates))
        if key not in self._cache.rechecked:
            self._cache.rechecked[key] = self.run_gates(commit, suite, beside=beside)
        return self._cache.rechecked[key]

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
            if not (ran := self._recall(key, None) or self._cache.red_earlier.get(key)):
                ran = self._run(commit, suite, gate)
                if not fault(ran):
                    self._remember(key, ran)
                elif ran.command == gate.command:
                    self._cache.red_earlier[key] = ran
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
        suites = [suite, *suites_at(self.state, self.repo, commit)]
        known = (self._recall(self._fingerprint(commit, each, gate), None) for each in suites)
        return next(filter(None, known), None) or self.try_once(commit, gate, suites)

    def _run(
        self, commit: str | None, suite: Suite, gate: Command, watched: tuple[str, ...] = ()
    ) -> CommandResult:
        *earlier, gate = _steps(suite, gate)
        worktrees = filter(None, (record.changeset.worktree for record in self.state.units.values()))
        spec = GateSpec(
            repo=self.repo,
            commit=commit,
            gate=gate,
            timeout=suite.timeout,
            before=suite.before,
            earlier=tuple(earlier),
            is_verified=bool(commit) and commit == self.state.repos[self.repo].tip,
            copies=self.copies,
            watched=watched,
            checkouts=(self.repo, *worktrees) if self.state.run.sandbox == "off" else (),
        )
        return self.executor.verify(spec)

    def _fingerprint(self, commit: str, suite: Suite, gate: Command) -> str:
        settings, tree = self.state.plan.settings(self.repo), trees.tree_of(Path(self.repo), commit)
        if self.copies not in (digests := self._cache.digests):
            entries = copying.for_unit(Path(self.repo), self.state.plan, self.copies)
            digests[self.copies] = copying.digest(Path(self.repo), entries)
        facts = [self.repo, tree, suite.before, _steps(suite, gate), settings.cache, digests[self.copies]]
        facts += _hidden_digests(_steps(suite, gate))
        if self.state.run.sandbox != "off":
            facts += [self.state.run.sandbox, settings.writable]
        return hashlib.sha256(json.encode(facts)).hexdigest()

    def _recall(
        self, key: str, baseline: CommandResult | None, watched: tuple[str, ...] = ()
    ) -> CommandResult | None:
        text = key and self._cache.passed.passed_gate(key)
        ran = json.decode(text, type=CommandResult) if text else None
        # Rerun a pass that may have read the checkout, since the link or variable may be gone by now.
        if ran and watched and (ran.leads or not ran.read.keys() >= set(watched)):
            return None
        return ran if ran and not fault(ran, baseline) else None

    def _remember(self, key: str, ran: CommandResult) -> None:
        if key:
            with suppress(UnicodeEncodeError):  # A file's name is not UTF-8, so the gate will run again.
                self._cache.passed.note_passed_gate(key, json.encode(ran).decode())


def _hidden_digests(gates: Iterable[Command]) -> tuple[str, ...]:
    """Taken anew each time, since the person may edit a folder while the run goes on."""
    return tuple(hidden_folder.digest(gate.hidden) for gate in gates if isinstance(gate.hidden, str))


def _steps(suite: Suite, gate: Command) -> list[Command]:
    """The gate, after those whose output it may need. `flaky` is cleared, as it changes no result."""
    return [step._replace(flaky=False) for step in (*suite.leading_to(gate), gate)]
