"""Candidates that are all green, tested by each other with real test runners."""

import itertools
import sys
from contextlib import ExitStack

import pytest

from abreast.runner.checks import python_source
from abreast.runner.checks.cross_testing import Entrant
from abreast.runner.checks.ranking import choose
from abreast.runner.state.records import Comparison, Trial
from support.contests import contest, outcomes
from support.repos import commit, git, make_repo

TASK = "`sign` must give -1 for a negative number, and 0 for zero."
UNITTEST = f"{sys.executable} -S -B -m unittest"
PYTEST = f"PYTEST_DISABLE_PLUGIN_AUTOLOAD=1 {sys.executable} -B -m pytest -q -p no:cacheprovider"
JUNIT = {"run": f"{PYTEST} --junitxml=report.xml", "junit": "report.xml"}
EACH_RUNNER = pytest.mark.parametrize("gate", [UNITTEST, PYTEST, JUNIT], ids=["unittest", "pytest", "junit"])


def code(expression, more=""):
    return {"lib.py": f"def sign(n):\n    return {expression}\n{more}"}


def suite(*checks, imports="from lib import sign", path="test_lib.py"):
    """The base's test, and one more for each check, in a file that all candidates write to."""
    lines = [f"import unittest\n{imports}\nclass Sign(unittest.TestCase):"]
    lines += [f"    def test_{n}(self): assert {check}" for n, check in enumerate(["sign(5) == 1", *checks])]
    return {path: "\n".join(lines) + "\n"}


CORRECT = "(n > 0) - (n < 0)"
# Its code is the longest, so that no tie goes its way.
RIGHT = code(CORRECT, "NOTE = 'Zero has no sign.'\n") | suite(
    "sign(-3) == -1", "sign(-8) == -1", "sign(0) == 0"
)
WRONG = {
    "hard-coded": code("{-3: -1, 0: 0}.get(n, 1)") | suite("sign(-3) == -1", "sign(0) == 0"),
    "partial": code("-1 if n < 0 else 1") | suite("sign(-4) == -1"),
    "no tests": code("1 if n else 0"),
    "asserts its fault": code("1 if n > 0 else 0") | suite(*(f"sign({-n}) == 0" for n in range(30))),
}
PARTIAL = WRONG["partial"]


@pytest.fixture
def start(tmp_path):
    with ExitStack() as stack:

        def started(*gates, files=None, task=TASK, **keys):
            repo = make_repo(tmp_path / "project", files or code("1") | suite())
            return stack.enter_context(contest(repo, task, list(gates or [UNITTEST]), **keys))

        yield started


def test_a_partial_fix_fails_the_whole_fixs_tests(start):
    comparison, choice = start().hold(PARTIAL, RIGHT)
    assert outcomes(comparison) == {(1, 2): "passed", (2, 1): "failed"}
    assert comparison.trials[1].failing == ("test_3 (test_lib.Sign.test_3)",)
    assert (choice.winner, choice.is_disputed) == (2, False)
    assert choice.why == "It passed 1 of 1 rival suite. Candidate 1, the next best, failed 1 suite."


def test_a_single_survivor_wins_and_nothing_is_run(start, tmp_path):
    comparison, choice = start(f"touch {tmp_path}/ran").hold(RIGHT)
    assert (comparison, choice.winner, choice.is_disputed) == (Comparison(), 1, False)
    assert not (tmp_path / "ran").exists()


@pytest.mark.full
@pytest.mark.parametrize(
    "kinds", [kinds for size in range(1, 5) for kinds in itertools.combinations(WRONG, size)], ids=", ".join
)
def test_a_wrong_candidate_never_wins_undisputed_in_any_order(start, kinds):
    held = start()
    works = [held.commit(files) for files in (RIGHT, *(WRONG[kind] for kind in kinds))]
    orders = list(itertools.permutations(range(1, len(works) + 1)))

    def entered(numbers):
        return [Entrant(number, held.base, work) for number, work in zip(numbers, works, strict=True)]

    first, last = (held.compare(entered(numbers)) for numbers in (orders[0], orders[-1]))
    assert outcomes(renumbered(first, orders[-1])) == outcomes(last)
    for numbers in orders:
        choice = choose(held.repo, renumbered(first, numbers), sorted(entered(numbers)))
        # Nothing says which of two suites that contradict each other is right.
        assert choice.is_disputed == ("asserts its fault" in kinds)
        if not choice.is_disputed or {"hard-coded", "partial"}.intersection(kinds):
            assert choice.winner == numbers[0]


def renumbered(comparison, numbers):
    new = dict(enumerate(numbers, 1))
    return Comparison(
        tuple(Trial(new[trial.author], new[trial.code], trial.outcome) for trial in comparison.trials),
        {new[number]: why for number, why in comparison.not_counted.items()},
        test_files={new[number]: files for number, files in comparison.test_files.items()},
    )


@pytest.mark.full
@EACH_RUNNER
def test_a_test_that_is_green_on_the_base_fails_no_rival(start, gate):
    keeps_a_quirk = code("1 if n is None else " + CORRECT) | suite("sign(None) == 1", "sign(-1) == -1")
    only_the_quirk = code("1 if n is None else " + CORRECT) | suite("sign(None) == 1")
    comparison, _ = start(gate).hold(RIGHT, keeps_a_quirk, only_the_quirk)
    assert outcomes(comparison) == dict.fromkeys([(1, 2), (1, 3), (2, 1), (2, 3)], "passed")
    assert comparison.not_counted == {3: "its tests pass on the base"}


@pytest.mark.full
@EACH_RUNNER
def test_a_private_import_does_not_take_the_files_other_tests_with_it(start, gate):
    helped = code(CORRECT, "def _is_zero(n): return not n\ndef _other(): return 1\n") | suite(
        "_is_zero(0)", "_other()", "sign(0) == 0", imports="from lib import _is_zero, sign, _other"
    )
    comparison, choice = start(gate).hold(PARTIAL, helped, code(CORRECT))
    assert outcomes(comparison) == {(1, 2): "passed", (1, 3): "passed", (2, 1): "failed", (2, 3): "passed"}
    [failed] = [trial for trial in comparison.trials if trial.failing]
    assert len(failed.failing) == 1 and "test_3" in failed.failing[0]
    assert "Candidate 2's tests on candidate 3: those that need _is_zero, _other were left out." in (
        comparison.notes
    )
    assert (choice.winner, choice.is_disputed) == (3, False)


@pytest.mark.full
@pytest.mark.parametrize("gate", [UNITTEST, PYTEST, f"{PYTEST} -x"], ids=["unittest", "pytest", "-x"])
@pytest.mark.parametrize(
    "files",
    [
        code(CORRECT, "extra = 1\n") | suite("lib.extra", imports="import lib; from lib import sign"),
        code(CORRECT, "extra = 1\n") | suite("other", imports="from lib import sign, extra as other"),
        {"lib.py": f"def sign(n, extra=0):\n    return {CORRECT}\n"} | suite("sign(0, extra=1) == 0"),
        code(CORRECT)
        | {"extra.py": "x = 1\n"}
        | suite("extra.x", imports="import extra, lib; sign = lib.sign"),
    ],
    ids=["attribute", "renamed import", "keyword", "module"],
)
def test_a_suite_of_private_names_only_does_not_count(start, gate, files):
    comparison, choice = start(gate).hold(files, RIGHT)
    assert outcomes(comparison) == {(2, 1): "passed"}
    assert comparison.not_counted == {1: "its tests need names that only it has: extra"}
    assert not choice.is_disputed


@pytest.mark.full
@EACH_RUNNER
def test_a_name_that_the_task_asks_for_is_not_private(start, gate):
    whole = code(CORRECT, "def _own(): return 1\ndef is_zero(n): return not n\n") | suite(
        "_own()", "is_zero(0)", imports="from lib import _own, is_zero, sign"
    )
    comparison, choice = start(gate, task=f"{TASK} Add is_zero().").hold(RIGHT, whole)
    assert outcomes(comparison) == {(1, 2): "passed", (2, 1): "failed"}
    assert choice.winner == 2


@pytest.mark.full
def test_each_suite_runs_with_its_own_fixtures_and_none_of_the_rivals(start):
    def with_fixture(number, expected, name):
        return {
            "conftest.py": f"import pytest\n@pytest.fixture\ndef number(): return {number}\n",
            name: f"from lib import sign\ndef test_it(number): assert sign(number) == {expected}\n",
        }

    comparison, _ = start(PYTEST).hold(
        code(CORRECT) | with_fixture(0, 0, "test_zero.py"),
        code("-1 if n < 0 else 1") | with_fixture(-2, -1, "test_negative.py"),
    )
    assert outcomes(comparison) == {(1, 2): "failed", (2, 1): "passed"}


@pytest.mark.full
def test_a_gate_that_names_no_test_is_judged_as_a_whole(start):
    def script(check):
        return {"tests/check.py": f"import sys; sys.path.append('.'); import lib\nsys.exit(not {check})\n"}

    held = start(f"{sys.executable} -B tests/check.py", files=code("1") | script("lib.sign(1)"))
    comparison, choice = held.hold(
        code("-1 if n < 0 else 1") | script("lib.sign(-1) == -1"),
        code(CORRECT) | script("lib.sign(0) == 0"),
        code(CORRECT, "extra = 1\n") | script("lib.extra"),
    )
    assert outcomes(comparison) == {(1, 2): "passed", (1, 3): "passed", (2, 1): "failed", (2, 3): "passed"}
    assert (list(comparison.not_counted), choice.winner) == ([3], 2)


@pytest.mark.full
@pytest.mark.parametrize("gate", [UNITTEST, JUNIT], ids=["unittest", "junit"])
def test_a_test_that_fails_only_once_fails_no_rival(start, gate, tmp_path):
    once = (
        f"import os\ndef once(): return not os.path.exists('{tmp_path}/x') and not os.mkdir('{tmp_path}/x')\n"
    )
    comparison, _ = start(gate).hold(RIGHT, code(f"1 if n == 0 and once() else {CORRECT}", once))
    assert outcomes(comparison) == {(1, 2): "passed"}
    assert "failed only once" in comparison.notes[0]


@pytest.mark.full
def test_code_that_hangs_fails(start):
    hangs = code("__import__('time').sleep(600) if n == 0 else " + CORRECT)
    comparison, choice = start(limits={"timeout": "3s"}).hold(hangs, RIGHT)
    assert (outcomes(comparison), choice.winner) == ({(2, 1): "failed"}, 2)


@pytest.mark.full
def test_a_gate_that_is_red_after_its_tests_passed_fails_no_rival(start):
    measured = f"{UNITTEST} && (grep -q 'Zero has' lib.py || ! grep -q test_3 test_lib.py)"
    comparison, _ = start(measured).hold(RIGHT, code(CORRECT))
    assert outcomes(comparison) == {}


@pytest.mark.full
def test_runs_are_shared_by_identical_candidates_and_repeated_only_for_a_failure(start, tmp_path):
    held = start(f"echo >> {tmp_path}/runs; {UNITTEST}")
    _, choice = held.hold(RIGHT, RIGHT, PARTIAL)
    # Each of two suites on the base and on two codes, and the one failure again.
    assert len((tmp_path / "runs").read_text()) == 2 * 3 + 1
    assert choice.winner == 1 and choice.why.endswith("the lower number wins.")


@pytest.mark.full
def test_an_earlier_candidate_is_tested_with_what_has_merged_since(start):
    held = start()
    later = held.commit({"sibling.py": "ZERO = 0\n"})
    uses_it = code(CORRECT) | suite(
        "sign(ZERO) == 0", imports="from lib import sign; from sibling import ZERO"
    )
    entrants = [
        held.entrant(1, RIGHT),
        held.entrant(2, uses_it, later),
        held.entrant(3, code(CORRECT) | {"sibling.py": "ONE = 1\n"}),
    ]
    comparison = held.compare(entrants)
    assert outcomes(comparison) == {(1, 2): "passed", (2, 1): "passed"}
    assert comparison.not_counted == {3: "it conflicts with work that merged meanwhile"}
    assert choose(held.repo, comparison, entrants).winner == 2


@pytest.mark.full
@pytest.mark.parametrize("reporter", ["tap", "spec"])
def test_node(start, reporter):
    def module(expression, more=""):
        return {"lib.js": f"exports.sign = n => {expression};\n{more}"}

    def tests(*checks):
        lines = [f"it('case {n}', () => assert({check}));" for n, check in enumerate(checks)]
        head = (
            "const {describe, it} = require('node:test'), assert = require('assert'), lib = require('./lib');"
        )
        return {"lib.test.js": "\n".join([head, "describe('sign', () => {", *lines, "});"])}

    held = start(f"node --test --test-reporter={reporter}", files=module("1") | tests("lib.sign(5) == 1"))
    comparison, _ = held.hold(
        module("Math.sign(n)", "exports.extra = () => 1;") | tests("lib.extra()", "lib.sign(0) == 0"),
        module("n < 0 ? -1 : 1") | tests("lib.sign(NaN) == 1", "lib.sign(-1) == -1"),
    )
    assert outcomes(comparison) == {(1, 2): "failed", (2, 1): "passed"}
    assert comparison.trials[0].failing == ("case 1",)


class TestChoosing:
    @pytest.fixture
    def chosen(self, tmp_path):
        repo = make_repo(tmp_path / "project")
        base = git(repo, "rev-parse", "HEAD")
        small = commit(repo, {"lib.py": "a\n", "test_lib.py": "t\n" * 50})
        large = commit(repo, {"lib.py": "a\nb\n", "test_lib.py": ""})

        def choice(trials, *, not_counted=(), findings=((), ()), works=(large, small)):
            entrants = [Entrant(n + 1, base, works[n], findings[n]) for n in range(2)]
            files = dict.fromkeys((1, 2), ("test_lib.py",))
            found = Comparison(tuple(Trial(*t) for t in trials), dict.fromkeys(not_counted, ""), (), files)
            made = choose(repo, found, entrants)
            return made.winner, made.is_disputed

        choice.small = small
        return choice

    def test_a_tie_goes_to_the_reviewer_and_then_to_less_code(self, chosen):
        both = [(1, 2, "passed"), (2, 1, "passed")]
        assert chosen(both) == (2, False)
        assert chosen(both, findings=((0, 1), (1, 0))) == (1, False)

    def test_explaining_a_change_does_not_lose_a_tie(self, chosen, tmp_path):
        repo = tmp_path / "project"
        git(repo, "checkout", "-q", "--detach", chosen.small)
        explained = {"lib.py": '"""It\nis."""\n\n# Why\na\n', "CHANGELOG": "Fixed\n", "docs/a.md": "A\n"}
        same = commit(repo, explained | {"a.js": "/**\n *\n * It is.\n */\n// Why\n"})
        more = commit(repo, {"answers.txt": "42\n"})
        both = [(1, 2, "passed"), (2, 1, "passed")]
        assert chosen(both, works=(same, chosen.small)) == (1, False)
        assert chosen(both, works=(more, chosen.small)) == (2, False)

    def test_the_reviewer_does_not_outweigh_a_failed_suite(self, chosen):
        assert chosen([(1, 2, "failed"), (2, 1, "passed")], findings=((9,), (0,))) == (1, False)

    def test_having_no_suite_is_no_advantage(self, chosen):
        assert chosen([(2, 1, "passed")], not_counted=[1]) == (2, False)
        assert chosen([(2, 1, "passed")], not_counted=[1], works=[chosen.small] * 2) == (2, False)

    def test_two_that_contradict_each_other_are_disputed(self, chosen):
        assert chosen([(1, 2, "failed"), (2, 1, "failed")]) == (2, True)

    def test_not_being_judged_is_neither_a_pass_nor_a_failure(self, chosen):
        assert chosen([(2, 1, "passed")]) == (1, False)
        assert chosen([(1, 2, "failed")]) == (1, True)


def test_python_says_nothing_of_odd_code_in_a_project(recwarn):
    assert python_source.parse(b'pattern = "\\d"\n') and python_source.parse(b"def (") is None
    assert not recwarn.list
