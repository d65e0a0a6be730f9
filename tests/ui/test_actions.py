"""Each action does what its command does, once, and only to the state that the page showed."""

import re
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from abreast.errors import InvalidInput
from abreast.runner.engine import inbox
from abreast.runner.state import events, runs
from support.remotes import Remote
from support.repos import abreast, wait_until
from support.runs import command, unit
from support.ui import opened_ui

pytestmark = pytest.mark.full
WRITE = 'echo "try $TRY" > $ABREAST_UNIT'
ASKS = f'[ $TRY -lt 3 ] && give_up decision "Question $TRY?"; {WRITE}'
STALE = "Refused: Nothing was done, since the page is out of date: "


def outcome(project, wanted):
    return wait_until(lambda: (ended := project.abreast("status")).outcome == wanted and ended)


@pytest.mark.parametrize("options", [(), ("--wait",)], ids=["ended", "live"])
def test_an_answer_is_for_the_question_that_was_shown(project, options):
    project.start("run", project.plan(unit("tax", ASKS)), *options)
    project.await_note("tax.prompt1")
    with opened_ui(project) as ui, ThreadPoolExecutor() as pool:
        first = ui.unlock().offer("answer", "tax")
        clicks = sorted(pool.map(lambda _: ui.act(first, text="--json $(touch ran)"), range(3)))
        assert clicks[2] == "tax has your answer, and goes on."
        assert all(click.startswith(f"{STALE}tax is now") for click in clicks[:2]), clicks

        second = ui.offer("answer", "tax")
        assert ui.act(first, text="Again").startswith(f"{STALE}tax is now blocked (blocker)")
        assert "30,000 characters" in ui.act(second, text="x" * 40_000) and "NUL" in ui.act(second, text="\0")
        assert (
            project.note("tax.prompt2").count("--json $(touch ran)") == 1 and len(project.roles("tax")) == 2
        )
        ui.act(second, text="Twenty")
        assert project.read(outcome(project, "ready").branch, "tax") == "try 3"


def test_a_live_runner_itself_refuses_what_is_stale(project):
    project.start("run", project.plan(unit("tax", ASKS)), "--wait")
    project.await_note("tax.prompt1")
    project.reach(tax="blocker")
    with (
        runs.opened(None, str(project.repo)) as (store, run_id),
        inbox.turn(record := runs.record(store, run_id)),
    ):
        with pytest.raises(InvalidInput, match="out of date"):
            inbox.deliver(store, record, events.Decided(retry=("tax",)), "0" * 20)
        assert not runs.record(store, run_id).last_request


def test_work_is_accepted_only_as_it_was_shown(project):
    project.commit({"tests/test_tax.sh": "grep -q 19 tax\n", "tax": "19\n"})
    changes = "echo 20 > tax; echo 'grep -q 20 tax' > tests/test_tax.sh"
    ran = project.run(unit("tax", changes, ["tax", "tests"]), gates=["sh tests/test_tax.sh"])
    assert ran.fates == {"tax": "tests_changed"}
    with opened_ui(project) as ui:
        accept = ui.unlock().offer("accept", "tax")
        Path(ran.units["tax"]["worktree"], "tests/test_tax.sh").write_text("cat tax\n")
        assert re.match(f"{STALE}tax is now blocked .* edited by hand", ui.act(accept))
        assert project.abreast("status").fates == ran.fates

        assert "accepted" in ui.act(ui.offer("accept", "tax"))
        assert project.read(outcome(project, "ready").branch, "tests/test_tax.sh") == "cat tax"


def test_only_the_result_that_was_shown_lands_or_is_pushed(project):
    remote = Remote(project)
    project.run(unit("tax", WRITE), gates=["true"])
    with opened_ui(project) as ui:
        old = ui.unlock().offers()
        project.abreast("revise", "tax", "Once more")
        for name in ("land", "pr"):
            assert ui.act(old[name]).startswith(f"{STALE}the result is")
        assert project.files("main") == set() and not remote.branches()

        push = ui.offer("pr")
        assert re.search(r"\npushed \w+ to abreast/pr/", ui.act(push, flags=["push-only"]))
        assert "has been pushed" in ui.act(push, flags=["push-only"]) and len(remote.branches()) == 1

        land = ui.offer("land")
        (project.repo / "tax").write_text("mine")
        assert ui.act(land).startswith("Refused: Uncommitted files in")
        (project.repo / "tax").unlink()
        project.commit({"other": "moved"})
        with ThreadPoolExecutor() as pool:
            landed, second = sorted(pool.map(ui.act, [land, land]))
        assert landed.startswith("Landed on main.\nmain has moved") and second.startswith("Refused: ")
        assert "has landed on main" in ui.act(land) and project.read("main", "tax") == "try 2"
        assert set(ui.offers()) == {"add"} and set(ui.offers("tax")) == {"revise"}


def test_work_that_no_gate_saw_or_that_is_partial_needs_a_word(project):
    project.run(unit("tax", WRITE), command("bad", "false", needs=["tax"]))
    with opened_ui(project) as ui:
        land = ui.unlock().offer("land")
        assert set(ui.offers("bad")) == {"retry", "drop"}
        assert "not ready" in ui.act(land) and "No gate has seen" in ui.act(land, flags=["partial"])
        assert ui.act(land, flags=["partial", "unverified"], into="review").startswith("Landed on review.")


def test_a_drop_takes_along_only_what_the_page_named(project):
    project.run(unit("tax", WRITE), unit("other", WRITE))
    with opened_ui(project) as ui:
        old = ui.unlock().offer("drop", "tax")
        (more := project.root / "more.json").write_text(
            '{"units": [{"label": "sums", "run": "touch sums", "writes": "sums", "needs": ["tax"]}]}'
        )
        assert abreast(project.repo, "add", more).returncode == 0
        assert ui.act(old).startswith(STALE)
        assert "dropped" in ui.act(ui.offer("drop", "tax"))
        assert project.files(outcome(project, "ready").branch) == {"other"}
        ui.act(ui.offer("retry", "tax"))
        project.reach(tax="done")


def test_a_run_is_added_to_stopped_and_resumed_and_outlives_ui(project):
    agent = project.agent("mine", f'echo > "$NOTES/started$TRY"; await go; {WRITE}')
    project.run(command("first", "touch first"), agent="mine", agents={"mine": agent})
    with opened_ui(project) as ui:
        add = ui.unlock().offer("add")
        assert ui.act(add, text="-p tidy") == "Added p-tidy."
        assert ui.act(add, text="-p tidy").startswith(f"{STALE}p-tidy has been added")
        project.await_note("started1")
        halt = ui.offer("stop", "p-tidy")
        assert "being stopped" in ui.act(halt) and ui.act(halt).startswith(STALE)
        stop = (ui.act(ui.offer("retry", "p-tidy")), project.await_note("started2"), ui.offer("stop"))[-1]
        assert "has stopped" in ui.act(stop) and "the run has ended" in ui.act(stop)

        assert ui.act(ui.offer("resume")) == "The run goes on."
        project.await_note("started3")
        assert "has been resumed" in ui.act(stop)
        assert ui.close() == 0 and ui.terminal.finish()
        (project.notes / "go").touch()
        assert outcome(project, "ready").fates == {"first": "done", "p-tidy": "done"}


def test_a_landing_outlives_ui(project):
    waits = f"cd {project.notes}; env > env; echo > gate; until [ -e go ]; do sleep 0.05; done"
    gate = f"if [ -e other ]; then {waits}; fi"
    project.run(command("tax", "touch tax"), gates=[gate])
    project.commit({"other": "moved"})
    with opened_ui(project) as ui, ThreadPoolExecutor() as pool:
        click = pool.submit(ui.unlock().act, ui.offer("land"))
        project.await_note("gate")
        assert not re.search("ABREAST_(AS_SEEN|ACCEPTED_FD)", project.note("env"))
        assert ui.close() == 0 and "goes on without it" in click.result()
        (project.notes / "go").touch()
        wait_until(lambda: project.files("main") == {"tax", "other"})


def test_a_candidate_is_picked_on_its_own_page_or_on_its_unit_s(project):
    project.run(unit("tax", "echo $ABREAST_UNIT > tax", best_of=2), gates=["true"])
    with opened_ui(project) as ui:
        first = project.read(project.abreast("status").branch, "tax")
        other = ({"tax.1", "tax.2"} - {first}).pop()
        assert not ui.offers(first) and set(ui.offers(other)) == {"pick"}
        pick = ui.unlock().offer("pick", other)
        assert pick["seen"] in ui.http.get(f"/runs/{ui.run}/units/tax").text
        assert ui.act(pick) == f"{other} is picked."
        assert project.read(outcome(project, "ready").branch, "tax") == other
        ui.act(ui.offer("pick", first))
        assert project.read(outcome(project, "ready").branch, "tax") == first
        assert ui.act(pick).startswith(f"{STALE}tax is now done")
