"""The user's `notify` command."""

import json

import pytest

from support.repos import wait_until
from support.runs import command, unit

RECORD = 'cat >> "$NOTES/notices"'


def notices(project):
    return [json.loads(line) for line in project.note("notices").splitlines()]


def test_a_blocker_is_told_at_once_as_data_and_the_end_too(project):
    asks = unit("asks", "[ $TRY = 1 ] && give_up decision '$(touch $NOTES/ran)'; touch asks")
    runner = project.start("run", project.plan(asks, notify=RECORD), "--wait")
    (blocked,) = wait_until(lambda: notices(project))
    assert (blocked["event"], blocked["unit"], blocked["reason"]) == ("blocked", "asks", "blocker")
    assert "$(touch $NOTES/ran)" in blocked["text"] and not (project.notes / "ran").exists()
    project.abreast("resume", blocked["run"], "--answer", "asks=Go on")
    assert "answered by you: Go on" in project.finish(runner).stderr
    assert [(n["event"], n["outcome"]) for n in notices(project)] == [
        ("blocked", "running"),
        ("ended", "ready"),
    ]


def test_run_with_prompts_takes_it_as_an_option(project):
    project.abreast("run", "-p", "One", "--agent-command", "exit 1", "--notify", RECORD)
    assert {(n["event"], n["outcome"]) for n in notices(project)} == {
        ("blocked", "running"),
        ("ended", "blocked"),
    }


@pytest.mark.parametrize(
    ("notify", "warning"),
    [("echo no route; exit 7", "exit code 7: no route"), ("sleep 600", "took too long")],
)
@pytest.mark.full
def test_one_that_fails_or_hangs_is_only_a_warning(project, notify, warning):
    ended = project.run(command("one", "touch one"), notify=notify)
    assert (ended.code, warning in ended.warnings) == (0, True)
    wait_until(lambda: not project.processes())
