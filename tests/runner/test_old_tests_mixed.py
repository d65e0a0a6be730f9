"""Protection beside the run's other features: renames, revisions, a unit's own gates, and many units."""

import pytest

from support.runs import command, unit

pytestmark = pytest.mark.full

GATE = 'for test in tests/*.sh; do sh -e "$test" || { echo "FAIL: $test"; exit 1; }; done'
PROJECT = {
    "a": "1\n",
    "b": "1\n",
    "tests/both.sh": "test -e a\ntest -e b\ngrep -q 1 a\ngrep -q 1 b\n",
    "tests/other.sh": "test -e a\n",
    "spec/c_test.sh": "test -e a\ngrep -q 1 c\n",
    "check.sh": GATE,
}
WEAKEN = command("weaken", "sed -i '/1 a/d' tests/both.sh", "tests")
BREAK = command("break", "echo 2 > a", "a")
GUT_C = "sed -i 's/grep -q 1 c/test -e c/' spec/c_test.sh"
WITH_C = {"gates": ["sh -e spec/c_test.sh"]}

RUNNER = """\
import os, runpy
open(os.environ["NOTES"] + "/runs", "a").write("x")
for name, test in runpy.run_path("tests/test_calc.py", runpy.run_path("conftest.py")).items():
    name.startswith("test_") and test()
"""
PYTHON = {
    "calc.py": "def add(a, b):\n    return a + b\n",
    "tests/test_calc.py": "from calc import add\n\n\ndef test_add():\n    assert add(1, 2) == 3\n",
    "conftest.py": "",
    "check.py": RUNNER,
}


@pytest.fixture(autouse=True)
def tested(project):
    project.commit(PROJECT)


def run(project, *units, gate="sh check.sh"):
    """One unit after another."""
    labels = [each["label"] for each in units]
    in_turn = ({**each, "needs": labels[:n]} for n, each in enumerate(units))
    return project.run(*in_turn, gates=[gate], limits={"units": 10})


def held(ended):
    assert ended.fates, ended.report
    return {label: fate for label, fate in ended.fates.items() if fate != "done"}


def add_test(label, text):
    return command(label, f"touch {label}; printf '\\n\\n{text}\\n' >> tests/test_calc.py", "**")


def test_moving_a_weakened_test_with_permission_does_not_make_it_the_baseline(project):
    move = command("move", "mv tests/both.sh tests/pair.sh", "tests", changes_tests=True)
    assert held(run(project, WEAKEN, move, BREAK)) == {"break": "tests_changed"}


def test_a_unit_cannot_gut_the_red_test_that_is_its_own_gate(project):
    ended = run(project, command("c", f"echo 2 > c; {GUT_C}", ["c", "spec"], **WITH_C))
    assert held(ended) == {"c": "tests_changed"}


def test_a_red_test_that_a_sibling_gutted_still_judges_until_a_person_accepts(project):
    units = command("gut", GUT_C, "spec"), command("c", "echo 2 > c", **WITH_C), command("z", "touch z")
    ended = run(project, *units)
    assert ended.fates["c"] == "tests_changed"
    assert "gut's changes to spec/c_test.sh" in ended.units["c"]["why"]
    assert held(project.abreast("resume", "--accept", "c")) == {}


def test_a_test_that_turned_green_during_the_run_is_protected(project):
    units = (
        command("add", "echo 'test -e b' >> tests/other.sh", "tests"),
        command("c", "echo 1 > c", **WITH_C),
        command("hide", "sed -i '1i exit 0' spec/c_test.sh", "spec"),
        command("break", "echo 2 > c", "c"),
    )
    assert held(run(project, *units)) == {"break": "tests_changed"}


@pytest.mark.parametrize(
    ("first", "revision"),
    [
        ("sed -i '/1 a/d' tests/both.sh", "echo 2 > a"),
        ("echo 1 > c; echo 'grep -q 1 c' > tests/c.sh", "echo 2 > c; echo true > tests/c.sh"),
    ],
)
def test_a_revision_faces_the_tests_from_before_it(project, first, revision):
    assert run(project, unit("one", f"if [ $TRY = 1 ]; then {first}; else {revision}; fi", "**")).code == 0
    assert held(project.abreast("revise", "one", "Again")) == {"one": "tests_changed"}


def test_accepting_a_unit_does_not_cover_its_revision(project):
    script = 'f=$([ $TRY = 1 ] && echo a || echo b); echo 2 > $f; sed -i "/1 $f/d" tests/both.sh'
    assert held(run(project, unit("one", script, "**"))) == {"one": "tests_changed"}
    assert project.abreast("resume", "--accept", "one").code == 0
    assert held(project.abreast("revise", "one", "Again")) == {"one": "tests_changed"}


def test_units_that_each_add_a_test_to_one_file_cost_three_gate_runs_each_at_most(project):
    project.commit(PYTHON)
    units = [add_test(f"u{n}", f"def test_{n}():\\n    assert add({n}, 0) == {n}") for n in range(10)]
    ended = run(project, *units, gate="python check.py")
    assert ended.code == 0, ended.report
    assert len(units) < len(project.note("runs")) <= 3 * len(units)


def test_a_permitted_rename_may_build_on_what_a_sibling_added_to_the_tests(project):
    project.commit(PYTHON)
    helper = add_test(
        "helper", "def two():\\n    return 2\\n\\n\\ndef test_two():\\n    assert add(two(), 0) == 2"
    )
    script = "sed -i 's/add(1, 2)/add(1, two())/; s/\\badd\\b/plus/' calc.py tests/test_calc.py"
    rename = command("rename", script, "**", changes_tests=True)
    assert held(run(project, helper, rename, gate="python check.py")) == {}


def test_a_permitted_rename_is_not_held_for_a_siblings_new_fixture(project):
    project.commit(PYTHON)
    test = add_test("fixture", "def test_two():\\n    assert add(TWO, 0) == 2")["run"]
    fixture = command("fixture", f"echo 'TWO = 2' > conftest.py; {test}", "**", changes_tests=True)
    script = "sed -i 's/\\badd\\b/plus/' calc.py tests/test_calc.py"
    rename = command("rename", script, "**", changes_tests=True)
    assert held(run(project, fixture, rename, gate="python check.py")) == {}
