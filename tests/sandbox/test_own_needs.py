"""Commands that the check of the base does not run, and that need a write which the sandbox refuses."""

import signal

import pytest

from support.repos import wait_until
from support.runs import command

pytestmark = pytest.mark.usefixtures("bubblewrap")


@pytest.mark.parametrize(
    "key", ["gates", *(pytest.param(key, marks=pytest.mark.full) for key in ("setup", "build", "proves"))]
)
def test_a_later_units_own_command_is_tried_on_the_base(project, key):
    needs = f"touch {project.repo}/.git/stamp" + (" && test -f b" if key in ("gates", "proves") else "")
    later = command("b", "echo > b", needs="a", **{key: [needs]})

    ended = project.run(command("a", "echo > a"), later, gates=["true"])

    assert (ended.fates, ended.report["sandbox"]) == ({"a": "done", "b": "done"}, "off")


@pytest.mark.full
def test_a_regenerate_command_is_tried_on_the_base(project):
    project.commit({"lock": ""})
    regenerate = {"lock": f"touch {project.repo}/.git/stamp && ls > lock"}
    units = [command(label, f"echo > {label}; echo {label} > lock") for label in "ab"]

    ended = project.run(*units, regenerate=regenerate, gates=["true"])

    assert (ended.fates, ended.report["sandbox"]) == ({"a": "done", "b": "done"}, "off")


@pytest.mark.parametrize("key", ["gates", pytest.param("setup", marks=pytest.mark.full)])
def test_what_only_a_units_work_needs_keeps_the_sandbox_even_from_a_cache(project, key):
    project.commit({".gitignore": "kept\n"})
    first = command("a", f"echo 'touch {project.repo}/.git/stamp' > a")
    own = "if [ -f a ]; then cp a kept; fi; if [ -f kept ]; then sh kept; fi"

    ended = project.run(first, command("b", "echo > b", needs="a", **{key: [own]}), cache="kept")

    assert (ended.fates["b"] != "done", ended.report["sandbox"]) == (True, "auto")
    assert not (project.repo / ".git/stamp").exists()


@pytest.mark.full
@pytest.mark.parametrize("ending", [signal.SIGKILL, signal.SIGTERM])
def test_a_unit_starts_again_though_the_run_ended_while_the_sandbox_was_being_chosen(project, ending):
    needs = f"touch {project.repo}/.git/stamp"
    gate = f"until [ -e $NOTES/go ]; do sleep 0.05; done; {needs}"
    work = command("a", f"echo > $NOTES/started; {needs} && echo > a")
    runner = project.start("run", project.plan(work, gates=[gate]))
    project.await_note("started")
    wait_until(lambda: "kept a from writing" in project.abreast("report").warnings)
    runner.send_signal(ending)
    runner.communicate()
    (project.notes / "go").touch()

    ended = project.abreast("resume")

    assert (ended.fates, ended.report["sandbox"]) == ({"a": "done"}, "off")
