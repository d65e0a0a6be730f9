"""`abreast add`, on a run that is going and on one that has ended."""

import json

import pytest

from support.repos import abreast, wait_until
from support.runs import command, unit

GATE = "! grep -qs wrong *"


def more(project, *units):
    (project.root / "more.json").write_text(json.dumps({"units": units}))
    return project.root / "more.json"


def test_units_join_a_live_run_under_its_gates_and_wait_for_no_wave(project):
    first = unit("slow", "await end; touch slow"), command("one", "echo 1 > one")
    runner = project.start("run", project.plan(*first, gates=[GATE], limits={"units": 2}))
    project.await_note("slow.roles")
    assert (
        "add `needs: slow`"
        in project.abreast("add", more(project, command("x", "true", "slow"))).report["error"]
    )
    added = more(project, command("two", "cp one two", needs="one"), command("red", "echo wrong > red"))
    assert "Added two, red." in abreast(project.repo, "add", added).stdout
    fates = {"slow": "running", "one": "done", "two": "done", "red": "gate"}
    wait_until(lambda: project.abreast("status").fates == fates)
    assert project.abreast("status").report["next"] == "running; blocked on red — abreast resume --retry red"
    (project.notes / "end").touch()
    ended = project.finish(runner)
    assert project.files(ended.branch) == {"slow", "one", "two"}
    assert "added two, red" in ended.stderr

    corrected = project.abreast("resume", "--plan", project.plan(*first, gates=["true"]))
    assert (corrected.outcome, corrected.fates["red"]) == ("ready", "done")


@pytest.mark.full
def test_a_task_joins_a_run_that_has_landed_and_been_cleaned(project):
    agent = project.agent("mine", 'ls > "$NOTES/saw"; touch "$ABREAST_UNIT"')["command"]
    project.abreast("run", "-p", "One", "--agent-command", agent, "--land", "--unverified")
    assert abreast(project.repo, "clean").returncode == 0
    ended = project.abreast("add", "-p", "One")
    assert (ended.code, ended.fates) == (0, {"one": "done", "one-2": "done"})
    assert "one" in project.note("saw").split()
    assert project.abreast("land", "--unverified").code == 0
    assert project.files("main") == {"one", "one-2"}


@pytest.mark.full
def test_the_first_writer_of_an_audit_is_not_blamed_for_a_red_base(project):
    project.run(unit("look", "true", writes=[]), gates=["false"])
    assert project.abreast("add", more(project, command("one", "touch one"))).fates["one"] == "base_red"
