"""`abreast drop` takes a unit out, and what lands has no trace of it."""

import json

import pytest

from support.repos import abreast, wait_until
from support.runs import command, unit


def one_by_one(project, *units, **keys):
    return project.run(*units, overlap="serialize", **{"gates": ["true"], **keys})


def test_the_others_merge_again_without_it_and_its_work_stays_on_its_branch(project):
    one_by_one(project, *(unit(label, f"echo $TRY >> {label}", "**") for label in "abc"))
    project.abreast("revise", "a", "More")
    project.abreast("revise", "b", "More")
    ended = project.abreast("drop", "b")
    assert (ended.outcome, ended.fates) == ("ready", {"a": "done", "b": "dropped", "c": "done"})
    assert [project.roles(label) for label in "ac"] == [["work", "fix"], ["work"]]
    assert project.abreast("land").code == 0
    assert abreast(project.repo, "clean").returncode == 0
    assert (project.files("main"), project.read("main", "a")) == ({"a", "c"}, "1\n2")
    assert project.git("log", "--format=%s", "main", "--", "b") == ""
    assert project.read(ended.units["b"]["branch"], "b") == "1\n2"


def test_one_that_is_then_red_or_in_conflict_is_held_and_its_retry_has_no_trace(project):
    project.commit({"list": "start\n"})
    units = [
        unit("gone", "touch gone; echo gone > list", "**"),
        unit("red", "if [ $TRY = 1 ]; then touch uses; else rm uses; touch red; fi", "**"),
        unit("edits", "echo edited > list", "**"),
    ]
    one_by_one(project, *units, gates=["test ! -e uses || test -e gone"], limits={"fixes": 1})
    ended = project.abreast("drop", "gone")
    assert ended.fates == {"gone": "dropped", "red": "gate", "edits": "conflict"}
    assert {ended.units[label]["status"] for label in ("red", "edits")} == {"blocked"}
    assert (project.files(ended.branch), project.roles("red")) == ({"list"}, ["work"])
    ended = project.abreast("resume", "--retry", "red", "--retry", "edits")
    assert (ended.outcome, project.files(ended.branch)) == ("ready", {"list", "red"})


def test_its_changes_to_tests_go_too(project):
    project.commit({"value": "1\n", "tests/test_value.sh": "grep -q 1 value\n"})
    units = [
        unit("weakens", "echo true > tests/test_value.sh", "**", changes_tests=["tests/test_value.sh"]),
        unit("breaks", "echo 2 > value", "**"),
    ]
    assert one_by_one(project, *units, gates=["sh tests/test_value.sh"]).code == 0
    ended = project.abreast("drop", "weakens")
    assert (ended.fates["breaks"], project.read(ended.branch, "value")) == ("gate", "1")


@pytest.mark.full
def test_units_that_need_it_are_named_and_go_only_with_cascade(project):
    units = [command("a", "touch a"), command("b", "touch b", needs="a"), command("c", "touch c", needs="b")]
    before = project.run(*units, command("d", "touch d"), gates=["true"])
    refused = project.abreast("drop", "a")
    assert (refused.code, "b, c" in refused.report["error"]) == (2, True)
    assert project.abreast("status").report == before.report
    ended = project.abreast("drop", "a", "--cascade")
    assert (ended.outcome, project.files(ended.branch)) == ("ready", {"d"})


@pytest.mark.full
def test_what_has_landed_stays(project):
    units = [command("early", "touch early"), unit("late", "[ $TRY = 1 ] && exit 1; touch late")]
    project.run(*units, gates=["true"])
    project.abreast("land", "--partial")
    project.abreast("resume", "--retry", "late")
    assert "has landed" in project.abreast("drop", "early").report["error"]
    ended = project.abreast("drop", "late")
    assert project.git("rev-parse", ended.branch) == project.git("rev-parse", "main")


@pytest.mark.full
def test_on_a_live_run_a_unit_that_started_on_the_dropped_work_brings_none_of_it_back(project):
    units = [
        command("gone", "touch gone", "**"),
        unit(
            "running",
            'test -e gone; echo on > "$NOTES/on"; await end; touch running; git add -A; git commit -qm mine',
            "**",
        ),
    ]
    runner = project.start("run", project.plan(*units, overlap="serialize", gates=["true"]))
    project.await_note("on")
    dropped = project.abreast("drop", "gone")
    assert dropped.outcome == "running"
    assert f"Dropped gone. Its work stays on {dropped.report['units'][0]['branch']}." in dropped.stderr
    (project.notes / "end").touch()
    ended = project.finish(runner)
    assert (ended.outcome, project.files(ended.branch), "moved" in ended.warnings) == (
        "ready",
        {"running"},
        False,
    )


@pytest.mark.full
def test_a_drop_cancels_the_verification_under_way(project):
    gate = 'if [ -e gone ] && [ -e next ]; then echo on > "$NOTES/on"; sleep 600; fi'
    units = [command("gone", "touch gone", "**"), command("next", "touch next", "**")]
    runner = project.start("run", project.plan(*units, overlap="serialize", gates=[gate]))
    project.await_note("on")
    assert project.abreast("drop", "gone").code == 0
    ended = project.finish(runner)
    assert (ended.outcome, project.files(ended.branch)) == ("ready", {"next"})
    wait_until(lambda: not project.processes())


@pytest.mark.full
@pytest.mark.parametrize("merges_again", [False, True])
def test_a_unit_that_merged_the_dropped_work_into_its_own_brings_none_of_it_back(project, merges_again):
    merge = 'git merge -q --no-edit "abreast/$ABREAST_RUN"'
    script = f"""touch mine; git add -A; git commit -qm mine; touch "$NOTES/began"
        await_merge gone; {merge}; echo on > "$NOTES/on"; await end"""
    script += f"; await_merge late; {merge}" if merges_again else ""
    units = [unit("gone", "await began; touch gone"), unit("late", "await end; touch late")]
    plan = project.plan(*units, unit("mine", script, ["mine", "gone"]), overlap="merge", gates=["true"])
    runner = project.start("run", plan)
    project.await_note("on")
    assert project.abreast("drop", "gone").outcome == "running"
    (project.notes / "end").touch()
    ended = project.finish(runner)
    assert (ended.outcome, project.files(ended.branch)) == ("ready", {"mine", "late"})


@pytest.mark.full
def test_a_revision_that_is_entangled_with_the_dropped_work_is_held(project):
    project.commit({"list": "one\ntwo\n"})
    script = "case $TRY in 1) set A two;; 2) set AA gone;; *) set AA two;; esac; printf '%s\\n' $1 $2"
    units = [unit("a", f"{script} > list", "list"), unit("gone", "printf 'A\\ngone\\n' > list", "list")]
    one_by_one(project, *units)
    project.abreast("revise", "a", "More")
    ended = project.abreast("drop", "gone")
    assert (ended.fates["a"], project.read(ended.branch, "list")) == ("conflict", "one\ntwo")
    assert project.abreast("resume", "--verify", "a").fates["a"] == "conflict"
    ended = project.abreast("resume", "--retry", "a")
    assert (ended.outcome, project.read(ended.branch, "list")) == ("ready", "AA\ntwo")


@pytest.mark.parametrize(
    ("decision", "files"),
    [("--retry", {"lib", "app"}), ("--skip", set())],
)
@pytest.mark.full
def test_a_unit_merges_again_only_after_what_it_needs(project, decision, files):
    lib = unit("lib", "if [ $TRY = 1 ]; then touch lib uses; else rm uses; fi", "**")
    units = [command("gone", "touch gone", "**"), lib, command("app", "touch app", "**", needs="lib")]
    one_by_one(project, *units, gates=["test ! -e uses || test -e gone"])
    ended = project.abreast("drop", "gone")
    assert (ended.fates["lib"], ended.fates["app"], project.files(ended.branch)) == ("gate", "waiting", set())
    ended = project.abreast("resume", decision, "lib")
    assert (ended.outcome, project.files(ended.branch)) == ("ready", files)


@pytest.mark.full
def test_a_drop_is_refused_while_the_runs_branch_is_checked_out(project):
    before = project.run(command("a", "touch a"), command("b", "touch b"), gates=["true"])
    project.git("switch", "-q", before.branch)
    assert "is checked out" in project.abreast("drop", "a").report["error"]
    assert project.abreast("status").report == before.report


@pytest.mark.full
def test_a_revision_that_was_given_up_does_not_merge_after_a_drop(project):
    idle = unit("idle", "[ $TRY = 1 ] || { touch idle; give_up decision Really; }", gates=["true"])
    project.run(command("gone", "touch gone"), idle, gates=["true"])
    project.abreast("revise", "idle", "More")
    project.abreast("resume", "--skip", "idle")
    assert project.files(project.abreast("drop", "gone").branch) == set()


@pytest.mark.full
def test_the_gates_of_a_dropped_unit_that_changed_nothing_go_with_it(project):
    project.run(unit("idle", "true", gates=["test ! -e new"]), gates=["true"])
    project.abreast("drop", "idle")
    (more := project.root / "more.json").write_text(json.dumps({"units": [command("new", "touch new")]}))
    assert project.abreast("add", more).fates == {"idle": "dropped", "new": "done"}


@pytest.mark.full
@pytest.mark.parametrize("decision", ["--retry", "--verify"])
def test_a_unit_that_was_dropped_during_its_revision_comes_back_whole(project, decision):
    script = "case $TRY in 1) touch first;; 2) touch second; give_up decision Really;; esac"
    project.run(unit("a", script, "**"), gates=["true"])
    project.abreast("revise", "a", "More")
    project.abreast("drop", "a")
    ended = project.abreast("resume", decision, "a")
    assert (ended.outcome, project.files(ended.branch)) == ("ready", {"first", "second"})
