"""The options that stand in for a plan, and labels given by their start."""

import json

import pytest
from click.testing import CliRunner

from abreast.cli import run
from support.repos import abreast, write_files
from support.runs import unit


def test_tasks_run_with_your_own_agent_and_files_one_at_a_time(project):
    project.commit({".gitignore": ".env\n"})
    write_files(project.repo, {".env": "secret"})
    script = """
        [ "$ABREAST_UNIT" = ask-first ] && give_up decision 'Which?'
        { cat .env; ls; } > "$NOTES/$ABREAST_UNIT.saw"
        touch "$ABREAST_UNIT"
    """
    ended = project.abreast(
        *("run", "-p", "ask first", "-p", "write one", "-p", "write two", "--copy", ".env", "--jobs", "1"),
        *("--agent-command", project.agent("mine", script)["command"]),
    )
    assert [unit["status"] for unit in ended.units.values()] == ["blocked", "done", "done"]
    assert project.note("write-two.saw").split() == ["secretREADME.md", "write-one"]


def test_no_task_starts_once_the_money_is_spent(project):
    script = """touch "$ABREAST_UNIT"; say '{"status": "done", "summary": "Yes", "usage": {"cost_usd": 2}}'"""
    agent = project.agent("mine", script)["command"]
    ended = project.abreast(
        "run", "-p", "one", "-p", "two", "--agent-command", agent, "--jobs=1", "--usd=$1.5"
    )
    assert (ended.outcome, project.roles("one"), project.roles("two")) == ("blocked", ["work"], [])
    assert "$1.5" in json.dumps(ended.report["blockers"])


@pytest.mark.parametrize(
    ("arguments", "says"),
    [
        ("plan.yaml --jobs 2", "--jobs goes with -p. In a plan, use the key `limits.writers`."),
        ("plan.yaml --allow-test-changes", "use the key `changes_tests`"),
        ("-p go --agent codex --agent-command cat", "Give either --agent"),
        ("-p go --agent-command ' '", "`--agent-command` is empty"),
        ("-p go --agent-command no-such-program", "there is no such program"),
        ("-p go --jobs 0", "--jobs"),
        ("-p go --usd 0", "--usd"),
        ("-p go --usd nan", "not a valid amount"),
        ("-p go --usd 1,50", "not a valid amount"),
        ("-p go --agent-command cat --copy .evn", "matches no ignored or untracked file"),
        ("-p go --agent-command cat --copy README.md", "Committed files are in every worktree"),
        ("-p go --agent-command cat --copy /no/such/.env", "from the root of the repository"),
        ("-p go --agent-command cat --copy ../.env", "has `..` in it"),
        ("-p go --agent-command cat --copy ''", "is empty"),
    ],
)
def test_a_wrong_option_starts_nothing(project, monkeypatch, arguments, says):
    monkeypatch.chdir(project.repo)
    result = CliRunner().invoke(run.command, arguments)
    assert says in result.output + getattr(result.exception, "message", "")
    assert project.git("branch", "--list", "abreast/*") == ""


@pytest.mark.full
def test_resume_adds_to_what_is_copied(project):
    project.commit({".gitignore": "*.env\n"})
    write_files(project.repo, {"a.env": "a", "b.env": "b"})
    first = project.run(unit("one", "touch one"), copy="/a.env", gates=["cat a.env b.env"])
    assert first.outcome == "blocked"
    assert "matches no" in project.abreast("resume", "--copy", "c.env").report["error"]
    assert project.abreast("resume", "--copy", "b.env").outcome == "ready"


@pytest.mark.full
def test_a_label_may_be_given_by_any_unique_start(project):
    asks = "[ $TRY = 1 ] && give_up decision 'Which?'; echo $TRY > $ABREAST_UNIT"
    project.run(*(unit(label, asks) for label in ("api", "api-docs", "search")))

    for arguments in (["show"], ["logs"], ["diff"], ["resume", "--skip"]):
        refusal = project.abreast(*arguments, "ap").report["error"]
        assert refusal == "`ap` could be api, api-docs. Type more of the label."
    assert "is empty" in project.abreast("resume", "--skip", "").report["error"]
    assert "two decisions on search" in project.abreast("resume", "--skip=s", "--retry=se").report["error"]

    ended = project.abreast("resume", "--retry=api", "--skip=api-", "--answer=s=Red", "--answer=se=Round")
    assert [unit["status"] for unit in ended.units.values()] == ["done", "skipped", "done"]
    assert "Red" in project.note("search.prompt2") and "Round" in project.note("search.prompt2")
    assert project.read(project.abreast("revise", "s", "Again").branch, "search") == "3"
    for command in ("show", "logs", "diff"):
        assert json.loads(abreast(project.repo, command, "s", "--json").stdout)["label"] == "search"
