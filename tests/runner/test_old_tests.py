"""The tests that a run began with keep passing, whichever units change them, unless a person agreed."""

import pytest

from support.runs import command

GATE = 'for test in tests/*.sh; do sh -e "$test" || { echo "FAIL: $test"; exit 1; }; done'
PROJECT = {
    "a": "1\n",
    "b": "1\n",
    "tests/both.sh": "grep -q 1 a\ngrep -q 1 b\n",
    "tests/other.sh": "test -e a\n",
    "check.sh": GATE,
}
WEAKEN = command("weaken", "sed -i '/1 a/d' tests/both.sh", "tests/both.sh")
BREAK = command("break", "echo 2 > a", "a")
CHANGE_B = command("change", "echo 2 > b; sed -i 's/1 b/2 b/' tests/both.sh", ["b", "tests/both.sh"])


@pytest.fixture(autouse=True)
def tested(project):
    project.commit(PROJECT)


def in_turn(*units):
    return [{**unit, "needs": [earlier["label"] for earlier in units[:n]]} for n, unit in enumerate(units)]


def run(project, *units, **keys):
    return project.run(*units, **{"gates": ["sh check.sh"], **keys})


def held(ended):
    return {label: fate for label, fate in ended.fates.items() if fate != "done"}


@pytest.mark.full
def test_a_unit_is_held_for_what_an_earlier_one_hid_and_accepting_it_covers_no_more(project):
    hide = command("hide", "echo true > tests/other.sh", "tests/other.sh")
    units = in_turn(hide, WEAKEN, BREAK, command("honest", "touch honest"), command("remove", "rm a", "a"))
    ended = run(project, *units)
    assert (ended.fates["weaken"], ended.fates["break"]) == ("done", "tests_changed")
    assert "weaken's changes to tests/both.sh" in ended.units["break"]["why"]
    details = ["FAIL: tests/both.sh", "weaken changed tests/both.sh:", "-grep -q 1 a"]
    assert ended.units["break"]["details"][:3] == details
    accepted = project.abreast("resume", "--accept", "break")
    assert held(accepted) == {"remove": "tests_changed"}
    assert "weaken" not in accepted.units["remove"]["why"]


def test_two_units_of_one_batch_do_not_cover_for_each_other(project):
    ended = run(project, WEAKEN, BREAK, command("free", "touch free", changes_tests=True))
    assert (list(held(ended)), project.read(ended.branch, "a")) == (["break"], "1")


def test_a_test_that_the_run_added_is_protected_too(project):
    units = in_turn(
        command("add", "echo 1 > c; echo 'grep -q 1 c' >> tests/other.sh", ["c", "tests"]),
        command("weaken", "sed -i '2i exit 0' tests/other.sh", "tests"),
        command("break", "echo 2 > c", "c"),
    )
    assert held(run(project, *units)) == {"break": "tests_changed"}


def test_a_permitted_change_is_the_baseline_but_covers_no_other_units_change_to_that_file(project):
    units = in_turn(WEAKEN, {**CHANGE_B, "changes_tests": True}, command("honest", "touch honest"), BREAK)
    assert held(run(project, *units)) == {"break": "tests_changed"}


@pytest.mark.parametrize(
    ("edit", "permission", "fate"),
    [
        ("echo true > tests/both.sh", True, "done"),
        ("echo true > tests/both.sh", ["tests/other.sh"], "tests_changed"),
        ("echo true > check.sh", True, "tests_changed"),
        ("echo true > check.sh", ["check.sh"], "done"),
    ],
)
def test_true_covers_tests_and_a_gates_script_must_be_named(project, edit, permission, fate):
    ended = run(project, command("one", f"echo 2 > a; {edit}", "**", changes_tests=permission))
    assert ended.fates == {"one": fate}


@pytest.mark.full
def test_a_permitted_test_may_use_new_configuration_that_the_old_tests_do_not_need(project):
    script = "echo 'export X=1' | cat - check.sh > new; mv new check.sh; echo 'test $X' >> tests/both.sh"
    assert run(project, command("one", script, "**", changes_tests=True)).code == 0


@pytest.mark.full
def test_land_puts_the_tests_back_for_the_users_new_commits_too(project):
    assert run(project, WEAKEN).code == 0
    moved = project.commit({"a": "2\n"})
    assert (project.abreast("land").code, project.git("rev-parse", "main")) == (1, moved)
    project.commit({"a": "1\n", "tests/other.sh": "true\n"})
    assert project.abreast("land").code == 0


@pytest.mark.full
def test_a_gate_that_comes_late_is_run_with_the_old_tests(project):
    units = in_turn(WEAKEN, BREAK)
    assert project.run(*units).code == 0
    assert project.abreast("resume", "--gate", "sh check.sh").outcome == "blocked"
    assert (project.abreast("land", "--partial").code, project.read("main", "a")) == (1, "1")
    permitted = project.plan({**units[0], "changes_tests": True}, units[1], gates=["sh check.sh"])
    assert project.abreast("resume", "--plan", permitted).outcome == "ready"
