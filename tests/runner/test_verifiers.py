"""`limits.verifiers`: units are verified at once, each on top of those before it."""

import random

import pytest

from support.repos import abreast, wait_until
from support.runs import command

# Each run notes the files that it saw, as "start a b" and "green a b".
_NOTE = 'echo {0} $(ls *.u 2>/dev/null | sed "s/\\.u//") >> "$NOTES/gates"'


def gate(check):
    return f"{_NOTE.format('start')}; {check} && {_NOTE.format('green')}"


def branches(project, contents):
    """Branches keep their order in the queue, so each test knows what is stacked on what."""
    for label, content in contents.items():
        project.git("checkout", "-q", "-b", label, "main")
        project.commit({f"{label}.u": content})
    project.git("checkout", "-q", "main")
    return [{"label": label, "branch": label} for label in contents]


def trees(project, kind):
    return [set(line.split()[1:]) for line in project.note("gates").splitlines() if line.startswith(kind)]


def assert_only_green_commits(project, branch):
    for commit in project.git("rev-list", "--first-parent", f"main..{branch}").split():
        assert {name.removesuffix(".u") for name in project.files(commit)} in trees(project, "green")


def test_all_are_verified_at_once_and_a_red_one_voids_those_behind_it(project):
    # No gate on a unit's work ends before the last in line has begun.
    wait = 'until grep -q "start a b c" "$NOTES/gates"; do sleep 0.05; done'
    check = f"{{ ! ls *.u || {wait}; }} && ! grep -q red *.u"
    units = branches(project, {"a": "fine", "b": "red", "c": "fine"})
    ended = project.run(*units, gates=[gate(check)], limits={"verifiers": 3})
    assert ended.fates == {"a": "done", "b": "gate", "c": "done"}
    assert project.files(ended.branch) == {"a.u", "c.u"}
    assert_only_green_commits(project, ended.branch)
    assert project.worktrees() == []


@pytest.mark.full
def test_a_red_result_blames_nobody_until_those_before_have_merged(project):
    # b is red only beside a, and is so before a, which is red itself, has a verdict.
    wait = 'until [ $(grep -c "start a b" "$NOTES/gates") = 2 ]; do sleep 0.05; done'
    slow = f"test -e b.u || {{ {wait}; sleep 1; }}"
    check = f"{{ ! test -e a.u || {{ {slow}; false; }}; }}"
    ended = project.run(*branches(project, {"a": "", "b": ""}), gates=[gate(check)], limits={"verifiers": 2})
    assert ended.fates == {"a": "gate", "b": "done"}


@pytest.mark.full
def test_green_on_top_of_a_held_unit_does_not_merge(project):
    # b needs a's file. a's gates are green, but it is held for its change to a test.
    project.commit({"tests/check.sh": "! test -e a.u\n"})
    units = branches(project, {"a": "", "b": ""})
    project.git("checkout", "-q", "a")
    project.commit({"tests/check.sh": "true\n"})
    project.git("checkout", "-q", "main")
    gates = ["sh tests/check.sh", "! test -e b.u || test -e a.u"]
    ended = project.run(*units, gates=gates, limits={"verifiers": 2})
    assert ended.fates == {"a": "tests_changed", "b": "gate"}
    assert project.git("rev-parse", ended.branch) == project.git("rev-parse", "main")


@pytest.mark.full
def test_a_drop_voids_what_is_stacked_on_it_and_ends_those_gates(project):
    check = "{ ! test -e a.u || sleep 600; }"
    plan = project.plan(*branches(project, {"a": "", "b": ""}), gates=[gate(check)], limits={"verifiers": 2})
    runner = project.start("run", plan)
    project.await_note("gates")
    wait_until(lambda: {"a", "b"} in trees(project, "start"))
    assert abreast(project.repo, "drop", "a").returncode == 0
    ended = project.finish(runner)
    assert (ended.fates, project.files(ended.branch)) == ({"a": "dropped", "b": "done"}, {"b.u"})
    assert project.processes() == []


@pytest.mark.full
def test_a_gate_that_may_be_flaky_keeps_its_unit_under_those_behind_it(project):
    check = '{ test -e b.u || ! test -e a.u || ! mkdir "$NOTES/once"; }'
    gates = [{"run": gate(check), "flaky": True}]
    ended = project.run(*branches(project, {"a": "", "b": ""}), gates=gates, limits={"verifiers": 2})
    assert project.files(ended.branch) == {"a.u", "b.u"}
    assert_only_green_commits(project, ended.branch)


@pytest.mark.full
@pytest.mark.parametrize("seed", range(4))
def test_random_units_merge_if_they_are_green_and_never_more_gates_run_than_allowed(project, seed):
    chance = random.Random(seed)
    contents, limit = (
        {f"u{n}": chance.choice(["fine", "fine", "red"]) for n in range(7)},
        chance.randint(2, 4),
    )
    units = [
        command(label, f"sleep 0.{chance.randrange(9)}; echo {text} > {label}.u", f"{label}.u")
        for label, text in contents.items()
    ]
    places = " || ".join(f'flock -n -E 9 "$NOTES/place{n}" sleep 0.3' for n in range(limit))
    check = f'{{ {places} || touch "$NOTES/too-many"; }} && ! grep -q red *.u'
    limits = {"verifiers": limit, "writers": 7, "units": 7}
    ended = project.run(*units, gates=[gate(check)], limits=limits)
    assert ended.fates == {label: "done" if text == "fine" else "gate" for label, text in contents.items()}
    assert_only_green_commits(project, ended.branch)
    assert not (project.notes / "too-many").exists()
