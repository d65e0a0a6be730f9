"""Rolling, budget shares and a person's decisions, each beside the other features."""

import json
import subprocess
import sys
from pathlib import Path

import pytest

from support.repos import abreast
from support.runs import command, unit

pytestmark = pytest.mark.full

ROLLING = {"schedule": "rolling", "keep_going": True}
AFTER_B = 'until [ -e "$NOTES/b.roles" ]; do sleep 0.05; done'


def spend(usd, **result):
    """Ends an agent's script, which has cost this much."""
    said = {"status": "done", "summary": "Did it", "usage": {"cost_usd": usd}, **result}
    return f"say '{json.dumps(said)}'"


def test_a_unit_is_not_retried_while_what_it_needs_is_being_skipped(project):
    project.run(command("a", "exit 1"), command("b", "touch b", needs="a"), **ROLLING)
    refused = abreast(project.repo, "resume", "--skip", "a", "--retry", "b")
    assert (refused.returncode, "b needs a" in refused.stderr) == (2, True), refused.stdout


def test_a_unit_that_comes_to_need_a_skipped_one_is_skipped_too(project):
    a, b, c = command("a", "exit 1"), command("b", "exit 1"), command("c", "touch c")
    keys = {"schedule": "rolling", "limits": {"writers": 1}}
    project.run(a, b, c, **keys)
    assert project.abreast("resume", "--skip", "a").units["c"]["status"] == "waiting"
    ended = project.abreast("resume", "--skip", "b", "--plan", project.plan(a, b, c | {"needs": "a"}, **keys))
    assert (ended.outcome, ended.fates["c"]) == ("ready", "skipped")


def forgotten_need(project, a_script):
    """`b` fails for want of `a`. Returns the plan that says so."""
    a = unit("a", f"await b.roles; {a_script}")
    b = unit("b", "[ -e a ] || exit 1; touch b")
    assert project.run(a, b, **ROLLING).fates["b"] == "agent_error"
    return project.plan(a, b | {"needs": "a"}, **ROLLING)


def test_a_retry_waits_for_a_need_that_was_added(project):
    plan = forgotten_need(project, "exit 1")
    ended = project.abreast("resume", "--plan", plan, "--retry", "a", "--retry", "b")
    assert (ended.fates["b"], project.roles("b")) == ("waiting", ["work"])


def test_a_retry_starts_on_top_of_a_need_that_was_added(project):
    plan = forgotten_need(project, "touch a")
    assert project.abreast("resume", "--plan", plan, "--retry", "b").fates["b"] == "done"


def test_a_fix_that_waited_for_money_is_still_that_fix(project):
    evidence = [{"command": "! test -e a -a -e b", "last_line": "ok"}]
    script = f"""if [ $TRY = 1 ]; then await_merge a; touch b; {spend(2, evidence=evidence)}; fi
        [ -e a ] && rm b; touch b2"""
    units = [command("a", f"{AFTER_B}; touch a"), unit("b", script, ["b", "b2"])]
    ended = project.run(*units, gates=["! test -e a -a -e b"], limits={"usd": 1, "fixes": 1}, **ROLLING)
    assert ended.fates["b"] == "budget"
    ended = project.abreast("resume", "--usd", "5")
    assert (project.roles("b"), ended.fates["b"]) == (["work", "fix"], "done")


def test_no_probe_starts_when_a_sibling_has_spent_the_budget(project):
    blocked = {"status": "blocked", "blocker": {"kind": "technical", "claim": "No way"}}
    costly = json.dumps({"status": "done", "summary": "Did it", "usage": {"cost_usd": 2}})
    a = command("a", f"{AFTER_B}; touch a; echo '{costly}' > $ABREAST_RESULT")
    b = unit("b", f"trap '' TERM; await_merge a; {spend(0, **blocked)}")
    project.run(a, b, limits={"usd": 1}, **ROLLING)
    assert project.roles("b") == ["work"]


def test_no_judge_starts_when_the_budget_is_spent(project):
    units = [unit("a", spend(0.1), []), unit("b", spend(2), [], needs="a")]
    agents = {"judge": project.agent("judge", "true")}
    ended = project.run(*units, judge=True, agent="judge", agents=agents, limits={"usd": 1}, **ROLLING)
    assert (project.roles("judge"), ended.report["judge_failed"], "--usd" in ended.warnings) == (
        [],
        True,
        True,
    )
    assert project.abreast("resume", "--usd", "5").report["judge_failed"] is False


def queued_and_stopped(project, a):
    gate = 'if [ -e a ] && [ ! -e "$NOTES/go" ]; then echo x > "$NOTES/verifying"; sleep 600; fi'
    runner = project.start("run", project.plan(a, gates=[gate], **ROLLING))
    project.await_note("verifying")
    abreast(project.repo, "stop")
    project.finish(runner)
    (project.notes / "go").touch()
    return gate


def test_a_retry_does_not_let_queued_work_past_a_narrower_scope(project):
    a = command("a", "touch a extra", ["a", "extra"])
    gate = queued_and_stopped(project, a)
    plan = project.plan(a | {"writes": "a"}, gates=[gate], **ROLLING)
    assert project.abreast("resume", "--plan", plan, "--retry", "a").fates["a"] == "scope"


def test_an_answer_that_no_agent_would_read_is_refused(project):
    queued_and_stopped(project, unit("a", "touch a"))
    refused = abreast(project.repo, "resume", "--answer", "a=Use tabs.")
    assert (refused.returncode, "abreast revise a" in refused.stderr) == (2, True)


def killed_before_saving(project, a):
    """Its runner dies when the end of the attempt is on record, and none of its work is."""
    arguments = [project.root / "boundaries", "a _attempt after-commit 1", "run", project.plan(a, **ROLLING)]
    dying = [sys.executable, Path(__file__).with_name("dying_runner.py"), *arguments]
    assert subprocess.run(dying, cwd=project.repo, capture_output=True).returncode == -9


def test_an_answer_reaches_a_unit_whose_runner_died_before_it_could_ask(project):
    killed_before_saving(project, unit("a", "touch a; [ $TRY = 1 ] && give_up decision Which"))
    assert project.abreast("resume", "--answer", "a=Use tabs.").fates["a"] == "done"
    assert "Use tabs." in project.note("a.prompt2")


def test_a_command_that_was_skipped_after_a_crash_starts_again_from_a_clean_tree(project):
    killed_before_saving(project, command("a", "echo once >> a"))
    project.abreast("resume", "--skip", "a")
    assert project.read(project.abreast("resume", "--retry", "a").branch, "a") == "once"
