"""Requests to a run that is still going, from another process."""

import json
import os
import signal

import pytest

from abreast import flock
from abreast.runner.state import runs
from support.repos import abreast, wait_until
from support.runs import command, unit

SLOW = unit("slow", "await end; touch slow")
ASKS = unit(
    "asks", 'grep -q staging "$NOTES/asks.prompt$TRY" || give_up decision "Which account?"; touch asks'
)


def start(project, *units, options=(), **keys):
    runner = project.start("run", project.plan(*units, **keys), *options)
    wait_until(lambda: abreast(project.repo, "status").returncode == 0)
    return runner


def end(project, runner):
    (project.notes / "end").touch()
    return project.finish(runner)


def test_an_answer_takes_effect_while_a_sibling_works(project):
    runner = start(project, SLOW, ASKS, gates=["true"])
    project.reach(asks="blocker")
    accepted = project.abreast("resume", "--answer", "as=Use the staging account")
    assert (accepted.code, accepted.outcome) == (0, "running")
    assert accepted.fates["asks"] != "blocker"
    project.reach(asks="done", slow="running")
    assert project.abreast("revise", "asks", "Again, with the staging account").code == 0
    wait_until(lambda: len(project.roles("asks")) == 3)
    assert end(project, runner).fates == {"slow": "done", "asks": "done"}


@pytest.mark.full
def test_a_request_that_cannot_apply_is_refused_and_changes_nothing(project):
    runner = start(project, SLOW, ASKS)
    project.reach(asks="blocker")
    project.await_note("slow.roles")
    before = project.abreast("status").report
    refusals = {
        ("resume", "--retry", "slow"): "is at work",
        ("resume", "--accept", "asks"): "--accept is for",
        ("resume", "--gate", "false"): "abreast stop",
        ("resume",): "in use by another abreast",
        ("revise", "slow", "Again"): "is not done",
        ("stop", "--unit", "asks"): "nothing to stop",
        ("drop", "nobody"): "no unit `nobody`",
    }
    for arguments, reason in refusals.items():
        refused = project.abreast(*arguments)
        assert (refused.code, reason in refused.report["error"]) == (2, True), refused.report
    assert project.abreast("status").report == before
    end(project, runner)


@pytest.mark.full
def test_feedback_on_a_unit_that_is_being_verified_is_refused_with_a_way_out_that_works(project):
    gate = 'test ! -e one || until [ -e "$NOTES/end" ]; do echo on > "$NOTES/gate"; sleep 0.05; done'
    runner = start(project, unit("one", "echo $TRY > one"), gates=[gate])
    project.await_note("gate")
    refused = project.abreast("revise", "one", "Again")
    assert refused.code == 2
    assert refused.report["error"].startswith("one is not done: it has yet to be verified. Wait for that")
    end(project, runner)
    assert project.read(project.abreast("revise", "one", "Again").branch, "one") == "2"


@pytest.mark.full
def test_no_unit_or_gate_may_steer_its_run(project):
    tries = "for words in 'resume --skip one' 'drop one' 'stop --unit one' 'revise one X' land; do"
    script = f'{tries} (cd {project.repo}; abreast $words; echo $?) >> "$NOTES/said" 2>&1; done'
    ended = project.run(unit("one", f"{script}; touch one"), gates=[f"test ! -e one || {{ {script}; }}"])
    assert ended.fates == {"one": "done"}
    assert project.note("said").splitlines().count("2") == project.note("said").count("can't steer") == 10


def test_with_wait_a_blocked_run_stays_for_the_decision(project):
    runner = start(project, ASKS, command("after", "touch after", needs="asks"), options=["--wait"])
    project.reach(asks="blocker")
    wait_until(lambda: "waits for you" in runner.stderr.readline())
    assert project.abreast("resume", "--answer", "asks=staging").outcome == "running"
    assert project.finish(runner).fates == {"asks": "done", "after": "done"}


@pytest.mark.full
def test_a_waiting_run_takes_new_commands(project):
    runner = start(project, command("one", "touch one"), gates=["test -e made"], options=["--wait"])
    wait_until(lambda: "waits for you" in runner.stderr.readline())
    assert project.abreast("resume", "--setup", "touch made").code == 0
    assert project.finish(runner).outcome == "ready"


@pytest.mark.parametrize(
    "busy_with", ["agent", *(pytest.param(step, marks=pytest.mark.full) for step in ("setup", "gate"))]
)
def test_one_unit_is_stopped_finished_by_hand_and_verified_without_an_agent(project, busy_with):
    hang = 'if mkdir "$NOTES/once" 2>/dev/null; then echo on > "$NOTES/hanging"; sleep 600; fi'
    keys = {"setup": [hang]} if busy_with == "setup" else {}
    gate = "! grep -qs wrong one" + (f" && if [ -e one ]; then {hang}; fi" if busy_with == "gate" else "")
    one = unit("one", f"echo half > one; {hang if busy_with == 'agent' else ''}", **keys)
    runner = start(project, SLOW, one, gates=[gate], limits={"fixes": 1}, schedule="rolling")
    project.await_note("hanging")
    assert project.abreast("stop", "--unit", "one").code == 0
    project.reach(one="stopped", slow="running")
    if busy_with == "setup":
        assert "has not begun" in project.abreast("resume", "--verify", "one").report["error"]
        project.abreast("resume", "--retry", "one")
    else:
        file = project.root / project.abreast("status").units["one"]["worktree"] / "one"
        file.write_text("wrong\n")
        project.abreast("resume", "--verify", "one")
        project.reach(one="gate")
        file.write_text("half\nwhole\n")
        project.abreast("resume", "--verify", "one")
    ended = end(project, runner)
    assert (ended.outcome, project.roles("one")) == ("ready", ["work"])
    assert project.read(ended.branch, "one").split() == ["half", "whole"][: 1 if busy_with == "setup" else 2]


@pytest.mark.full
def test_skipping_a_unit_at_work_saves_what_it_wrote(project):
    one = unit("one", 'echo half > one; echo on > "$NOTES/on"; sleep 600')
    runner = start(project, one, command("after", "touch after", needs="one"))
    project.await_note("on")
    assert project.abreast("resume", "--skip", "one").code == 0
    ended = project.finish(runner)
    assert (ended.outcome, ended.fates) == ("ready", {"one": "skipped", "after": "skipped"})
    assert project.read(ended.units["one"]["branch"], "one") == "half"


@pytest.mark.full
def test_a_decision_on_one_unit_leaves_your_half_done_edits_of_another(project):
    runner = start(project, SLOW, ASKS, unit("red", "echo wrong > red"), gates=["! grep -qs wrong red"])
    project.reach(asks="blocker", red="gate")
    (project.root / project.abreast("status").units["red"]["worktree"] / "red").write_text("half\n")
    project.abreast("resume", "--answer", "asks=staging")
    assert end(project, runner).fates == {"slow": "done", "asks": "done", "red": "gate"}


def said(status="done", **fields):
    return f"say '{json.dumps({'status': status, 'summary': 'Did it', 'session': 'talk', **fields})}'"


NOTE_SESSION = 'echo "[$ABREAST_SESSION]" >> "$NOTES/sessions"; touch one'
BLOCKED = said("blocked", blocker={"kind": "decision", "claim": "Which?"}, usage={"cost_usd": 0.25})


def test_an_answer_continues_the_session_and_a_failed_check_does_not(project):
    script = f"""{NOTE_SESSION}
        case $TRY in 1) {BLOCKED};; 2) echo wrong > one;; *) echo right > one;; esac
        {said(evidence=[{"command": "! grep -qs wrong one", "last_line": ""}], usage={"cost_usd": 0.25})}"""
    project.run(unit("one", script), gates=["! grep -qs wrong one"], limits={"fixes": 1})
    ended = project.abreast("resume", "--answer", "one=The first")
    assert (ended.code, project.note("sessions").split()) == (0, ["[]", "[talk]", "[]"])
    assert "The first" in project.note("one.prompt2") and "The task of one" not in project.note("one.prompt2")
    assert ended.report["cost_usd"] == 0.75


@pytest.mark.full
def test_a_lost_session_falls_back_to_the_whole_prompt(project):
    script = f"""{NOTE_SESSION}; [ $TRY = 1 ] && {BLOCKED}
        [ -n "$ABREAST_SESSION" ] && say '{{"session_lost": true}}'"""
    project.run(unit("one", script))
    assert project.abreast("resume", "--answer", "one=The first").code == 0
    assert all(words in project.note("one.prompt3") for words in ("The first", "The task of one"))


@pytest.mark.parametrize(("gives_it", "fate"), [(True, "done"), (False, "no_evidence")])
def test_missing_evidence_is_asked_for_once_and_spends_no_fix(project, gives_it, fate):
    script = f"{NOTE_SESSION}; [ $TRY = {2 if gives_it else 9} ] || {said()}"
    ended = project.run(unit("one", script), gates=["true"])
    assert (ended.fates, project.note("sessions").split()) == ({"one": fate}, ["[]", "[talk]"])


@pytest.mark.full
def test_an_interrupted_agent_goes_on_in_its_session(project):
    script = f"""{NOTE_SESSION}; [ $TRY = 2 ] && finish
        echo '{{"session": "talk"}}' > "$ABREAST_RESULT"; echo on > "$NOTES/on"; sleep 600"""
    runner = start(project, unit("one", script))
    project.await_note("on")
    project.abreast("stop")
    project.finish(runner)
    assert (project.abreast("resume").code, project.note("sessions").split()) == (0, ["[]", "[talk]"])


@pytest.mark.full
def test_the_request_of_a_killed_sender_does_not_apply_with_the_next_one(project):
    runner = start(project, SLOW)
    project.await_note("slow.roles")
    runner.send_signal(signal.SIGSTOP)
    sender = project.start("drop", "slow")
    wait_until(lambda: list(project.root.rglob("request.json")))
    sender.kill()
    sender.wait()
    os.mkfifo(plan := project.root / "slow-to-read.json")
    project.start("resume", "--plan", plan)
    with plan.open("w"):  # The next sender now has its turn, and has sent nothing yet.
        runner.send_signal(signal.SIGCONT)
        assert end(project, runner).fates == {"slow": "done"}


@pytest.mark.full
def test_clean_leaves_the_worktree_of_a_conversation_that_is_open(project, monkeypatch):
    worktree = project.root / project.run(ASKS).units["asks"]["worktree"]
    monkeypatch.chdir(project.repo)
    with runs.opened(None) as (store, run_id), flock.held(runs.open_lock(runs.record(store, run_id), "asks")):
        assert "is open in a terminal" in abreast(project.repo, "clean").stdout
    assert worktree.is_dir()


@pytest.mark.full
def test_a_unit_that_is_stopped_gives_up_its_place_in_a_rolling_plan(project):
    runner = start(project, SLOW, command("next", "touch next"), schedule="rolling", limits={"writers": 1})
    project.await_note("slow.roles")
    project.abreast("stop", "--unit", "slow")
    assert project.finish(runner).fates == {"slow": "stopped", "next": "done"}
