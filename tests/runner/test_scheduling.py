"""When units start, through the command line. `test_state_machine.py` has the laws."""

import json
import threading

import pytest

from abreast import flock
from support.runs import command, unit

UNTIL_CHAIN_ENDS = 'until [ -e "$NOTES/end" ]; do sleep 0.05; done; touch slow'


def test_a_rolling_chain_passes_a_slow_sibling(project):
    units = [
        command("slow", UNTIL_CHAIN_ENDS),
        command("first", "touch first"),
        command("second", 'test -e first && touch second "$NOTES/end"', needs="first"),
    ]
    ended = project.run(*units, schedule="rolling", gates=["true"], limits={"timeout": 60})
    assert (ended.code, project.files(ended.branch)) == (0, {"slow", "first", "second"})


def test_after_a_blocker_nothing_new_starts_and_the_report_says_so(project):
    units = [command("bad", "exit 1"), command("later", "touch later")]
    ended = project.run(*units, schedule="rolling", limits={"writers": 1})
    assert ended.units["later"]["status"] == "waiting"
    assert "Not started: later" in ended.warnings and "--keep-going" in ended.warnings
    ended = project.abreast("resume", "--keep-going")
    assert (ended.fates["later"], "Not started" in ended.warnings) == ("done", False)


def test_a_plan_may_keep_going(project):
    units = [command("bad", "exit 1"), command("later", "touch later")]
    assert project.run(*units, keep_going=True, limits={"writers": 1}).fates["later"] == "done"


@pytest.mark.full
def test_serialized_units_are_retried_one_at_a_time_and_build_on_each_other(project):
    script = """[ $TRY = 1 ] && exit 1
        mkdir "$NOTES/busy" || exit 1
        sleep 0.3; echo $ABREAST_UNIT >> list; rmdir "$NOTES/busy" """
    units = [unit(label, script, "list") for label in "ab"]
    project.run(*units, overlap="serialize", keep_going=True, limits={"fixes": 0})
    ended = project.abreast("resume", "--retry", "a", "--retry", "b")
    assert (ended.code, project.read(ended.branch, "list").split()) == (0, ["a", "b"])


def test_what_agents_are_offered_adds_up_to_the_budget(project):
    script = 'echo $ABREAST_BUDGET_USD >> "$NOTES/offers"; touch $ABREAST_UNIT'
    assert project.run(*(unit(label, script) for label in "abc"), limits={"usd": 1}).code == 0
    assert 0.99 < sum(map(json.loads, project.note("offers").split())) <= 1


def test_only_the_thread_that_holds_a_lock_passes_it_to_its_children(tmp_path):
    seen = []
    with flock.held(tmp_path / "lock", inherited=True):
        other = threading.Thread(target=lambda: seen.append(flock.INHERITED.get()))
        other.start()
        other.join()
        assert (len(flock.INHERITED.get()), seen) == (1, [()])
    assert flock.INHERITED.get() == ()
