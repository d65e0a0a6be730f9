"""Runs each candidate's tests on its rivals' code."""

from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from abreast.git import editing, merging, refs, trees
from abreast.plan.model import Unit
from abreast.protect import Protection, restored
from abreast.runner import merge
from abreast.runner.checks import gate_results
from abreast.runner.checks.gate_results import Results
from abreast.runner.checks.private_names import PrivateNames
from abreast.runner.checks.suites import merged_units, suite_for, suites_at
from abreast.runner.checks.verifier import GateCache, Verifier
from abreast.runner.execution import gate_output
from abreast.runner.execution.commands import Command, first_tests
from abreast.runner.state.records import Comparison, Trial
from abreast.text import one_line, some

_TRIMS = 2
"""How often a suite is cut down for one rival. Each time costs three runs."""


class Entrant(NamedTuple):
    """A candidate that has passed its gates alone."""

    number: int
    base: str
    work: str
    findings: tuple[int, ...] = ()
    """How many its reviewer gave of each severity, from the worst down."""


class _Parts(NamedTuple):
    """A candidate's change, as two commits on the base that all candidates share."""

    number: int
    code: str
    tests: str
    test_files: tuple[str, ...]


class _GateOutcome(NamedTuple):
    """What one gate showed, with one candidate's tests on another's code."""

    log: str
    failing: Sequence[str] = ()
    has_passed: bool = False
    """Whether a test that counts has passed."""
    private: frozenset[str] = frozenset()
    flaky: Sequence[str] = ()


def compare(verifier: Verifier, unit: Unit, entrants: Sequence[Entrant]) -> Comparison:
    """Each suite runs on the base and on each candidate's code. What fails on a rival runs once more."""
    if len(entrants) < 2:
        return Comparison()
    base = entrants[0].base
    for entrant in entrants:
        if entrant.base != base and refs.is_ancestor(Path(unit.repo), base, entrant.base):
            base = entrant.base
    return _CrossTester(verifier, unit, base).compare(sorted(entrants))


class _InMemory(dict[str, str]):
    """Passed gates, for as long as one comparison lasts."""

    def passed_gate(self, fingerprint: str) -> str | None:
        return self.get(fingerprint)

    def note_passed_gate(self, fingerprint: str, result: str) -> None:
        self[fingerprint] = result


class _CrossTester:
    """All is tried on the latest of the candidates' bases, since a test may need what has merged by then."""

    def __init__(self, verifier: Verifier, unit: Unit, base: str) -> None:
        state = verifier.state
        self._verifier, self._unit, self._repo, self._base = verifier, unit, Path(unit.repo), base
        # A verifier remembers its results, so a second run needs a second verifier.
        again = Verifier(state, verifier.repo, verifier.executor, GateCache(_InMemory()))
        self._again = again.with_copies(verifier.copies)
        suites = [
            suite._replace(gates=tuple(gate for gate in suite.gates if not gate.hidden))
            for suite in (
                suite_for(state.plan, [*merged_units(state, unit.repo, base), unit]),
                *suites_at(state, unit.repo, base),
            )
        ]
        self._suite, self._suites_on_base = suites[0], suites
        self._trials: list[Trial] = []
        self._notes: list[str] = []

    def compare(self, entrants: Sequence[Entrant]) -> Comparison:
        parts = {entrant.number: self._split(entrant) for entrant in entrants}
        not_counted = {}
        for number, author in parts.items():
            rivals = [rival for rival in parts.values() if rival and rival is not author]
            why = (
                self._try_suite(author, rivals) if author else "it conflicts with work that merged meanwhile"
            )
            if why:
                not_counted[number] = why
        files = {number: each.test_files for number, each in parts.items() if each}
        return Comparison(tuple(self._trials), not_counted, tuple(self._notes), files)

    def _split(self, entrant: Entrant) -> _Parts | None:
        repo, base, work = self._repo, self._base, entrant.work
        if entrant.base != base:
            plan = self._verifier.state.plan
            ours, theirs = (trees.as_child(repo, commit, entrant.base) for commit in (base, work))
            tree, conflicts = merge.around_regenerated(plan, repo, entrant.base, ours, theirs)
            if conflicts:
                self._notes.append(
                    f"Candidate {entrant.number} could not be tested:"
                    f" it conflicts with merged work in {one_line(some(conflicts))}."
                )
                return None
            work = self._commit(tree)
        work = self._regenerated(work)
        protection = Protection(repo, base, work, self._unit.protect, [g.command for g in self._suite.gates])
        code, tests = self._commit(restored([protection], work)), self._commit(protection.tests_only())
        return _Parts(entrant.number, code, tests, tuple(sorted(protection.paths)))

    def _regenerated(self, work: str) -> str:
        """As its gates saw it. If that fails now, its tests will say so."""
        verifier, tree = self._verifier, trees.tree_of(self._repo, work)
        plan, timeout = verifier.state.plan, self._unit.timeout
        rebuilt = merge.commit_regenerated(
            plan, verifier.executor, verifier.repo, tree, [self._base], "A candidate's work", timeout
        )
        return rebuilt if isinstance(rebuilt, str) else work

    def _try_suite(self, author: _Parts, rivals: Sequence[_Parts]) -> str | None:
        """Runs the author's suite on each rival. If the suite does not count, returns why."""
        if not author.test_files:
            return "it has no new tests"
        if not self._suite.gates:
            return "no gate runs its tests"
        red = [gate for gate in self._suite.gates if self._on_base(author.tests, gate).failed]
        gates = [gate for gate in red if self._red_without_code(author.tests, author.code, gate)]
        if not gates:
            # With `junit`, a gate may have tests that always fail.
            own = (self._run(author.tests, author.code, gate) for gate in red if not gate.junit)
            return "its tests fail on its own code" if any(own) else "its tests pass on the base"
        names = PrivateNames(self._repo, self._base, author.code, author.tests, self._unit.prompt or "")
        found = {
            rival.number: [self._judge(author, rival, gate, names) for gate in gates] for rival in rivals
        }
        are_judged = [self._record(author.number, number, outcomes) for number, outcomes in found.items()]
        if any(are_judged) or not rivals:
            return None
        private = {name for outcomes in found.values() for outcome in outcomes for name in outcome.private}
        if private:
            return f"its tests need names that only it has: {one_line(some(sorted(private)))}"
        return "its tests could not judge any rival"

    def _red_without_code(self, tests: str, code: str, gate: Command) -> set[str]:
        """What fails on the base, and does not with the author's code."""
        before = self._on_base(tests, gate)
        if not before.failed or gate_results.as_a_whole(gate) in (own := self._run(tests, code, gate)).failed:
            return set()
        return before.failed.keys() - own.failed.keys()

    def _judge(self, author: _Parts, rival: _Parts, gate: Command, names: PrivateNames) -> _GateOutcome:
        tests, private = author.tests, frozenset[str]()
        for trims_left in reversed(range(_TRIMS + 1)):
            ran = self._run(tests, rival.code, gate)
            missed = {test: names.missed_in(said) for test, said in ran.failed.items()}
            private = private.union(*missed.values())
            # One missing name can keep a whole file from loading, and the other files from running.
            blocking = {name for test in ran.unloaded for name in missed[test]}
            if not (blocking and trims_left):
                break
            tests = names.tests_without(tests, blocking)
            if not self._red_without_code(tests, author.code, gate):
                return _GateOutcome(ran.log, private=private)

        before, own = self._on_base(tests, gate), self._run(tests, author.code, gate)
        red = self._red_without_code(tests, author.code, gate)
        failing = [
            test
            for test in ran.failed
            if not (missed[test] or test in own.failed or _is_red_for_another_cause(ran, before, gate))
            and (test in ran.unloaded or not before.passes(test))
        ]
        flaky = []
        # A flaky test must not decide a contest, so a failure has to happen twice.
        if failing:
            ran = self._run(tests, rival.code, gate, self._again)
            flaky = [test for test in failing if test not in ran.failed]
        has_passed = any(map(ran.passes, red.difference(flaky))) or bool(
            before.unloaded and not ran.unloaded and ran.passed - before.passed - set(flaky)
        )
        return _GateOutcome(
            ran.log, [test for test in failing if test not in flaky], has_passed, private, flaky
        )

    def _record(self, author: int, code: int, outcomes: Sequence[_GateOutcome]) -> bool:
        """Returns whether the pair could be judged."""
        pair = f"Candidate {author}'s tests on candidate {code}"
        if private := sorted({name for outcome in outcomes for name in outcome.private}):
            self._notes.append(f"{pair}: those that need {one_line(some(private))} were left out.")
        if flaky := [test for outcome in outcomes for test in outcome.flaky]:
            self._notes.append(f"{pair}: {one_line(some(flaky))} failed only once, and did not count.")
        if failed := [outcome for outcome in outcomes if outcome.failing]:
            tests = dict.fromkeys(one_line(test) for outcome in failed for test in outcome.failing)
            self._trials.append(Trial(author, code, "failed", first_tests(list(tests)), failed[0].log))
        elif passed := [outcome for outcome in outcomes if outcome.has_passed]:
            self._trials.append(Trial(author, code, "passed", log=passed[0].log))
        else:
            self._notes.append(f"{pair}: no test that counts gave a result.")
            return False
        return True

    def _on_base(self, tests: str, gate: Command) -> Results:
        return gate_results.read(self._verifier.try_once(tests, gate, self._suites_on_base), gate)

    def _run(self, tests: str, code: str, gate: Command, verifier: Verifier | None = None) -> Results:
        tree, conflicts = merging.merge(self._repo, self._base, code, tests)
        if conflicts:
            # Only a file such as package.json is in both, and the code needs its own version of that.
            kept = {path: trees.entry_at(self._repo, code, path) for path in conflicts if path != "."}
            tree = editing.edited(self._repo, tree, kept)
        ran = (verifier or self._verifier).try_once(self._commit(tree), gate, [self._suite])
        return gate_results.read(ran, gate)

    def _commit(self, tree: str) -> str:
        return trees.commit(self._repo, tree, [self._base], "For candidates to test each other")


def _is_red_for_another_cause(ran: Results, before: Results, gate: Command) -> bool:
    """Whether the gate is red although its tests pass, as when a rival's code misses a coverage limit."""
    whole = gate_results.as_a_whole(gate)
    if whole not in ran.failed or whole in before.failed or ran.timed_out:
        return False
    return gate_output.tally(Path(ran.log)).passed > 0
