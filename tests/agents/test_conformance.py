"""What every built-in agent must do, run on the real CLIs against the scripted model."""

import threading

import pytest

from abreast import agents
from abreast.agents import built_in
from abreast.agents.protocol import AgentSettings
from abreast.agents.result import Blocker, Evidence, Finding, Result
from abreast.git import worktrees
from abreast.git.private_folder import private_git_folder
from support.agents import EVERY_CLI, only_by_default
from support.model import finish, refuse, say, shell, write
from support.model.dialects import INPUT_TOKENS, OUTPUT_TOKENS
from support.repos import commit, git, write_files

every_cli = pytest.mark.parametrize("name", EVERY_CLI)
claude_by_default = pytest.mark.parametrize("name", only_by_default("claude"))

REPORT_COST = ("claude", "opencode")
INSTRUCTIONS = {
    "claude": ".claude/CLAUDE.md",
    "codex": ".codex/AGENTS.md",
    "gemini": ".gemini/GEMINI.md",
    "opencode": ".config/opencode/AGENTS.md",
}
OTHER_MODEL = {
    "claude": "claude-other",
    "codex": "gpt-5.5",
    "gemini": "gemini-other",
    "opencode": "scripted/other",
}


@pytest.fixture
def task_for(make_task, worktree, cli_env):
    return lambda script, **options: make_task(worktree, cli_env, script.prompt, **options)


@every_cli
def test_a_unit_edits_runs_a_command_and_hands_over_its_result(name, model, task_for, worktree, home):
    commit(worktree, {"opencode.json": '{"share": "disabled"}\n', ".opencode/notes.md": "Ours.\n"})
    write_files(home, {INSTRUCTIONS[name]: "The user prefers tabs."})
    evidence, finding = {"command": "make", "last_line": "ok"}, {"subject": "é", "verdict": "no", "line": 4}
    script = model.script(
        write("src/new.txt", "new\n"),
        shell("cat src/new.txt > copy.txt"),
        finish("Added it", evidence=[evidence], findings=[finding]),
    )
    settings, task, progress = AgentSettings(name), task_for(script), []

    outcome = agents.run(settings, task, on_progress=progress.append)

    expected = Result("done", "Added it", evidence=(Evidence(**evidence),), findings=(Finding(**finding),))
    assert outcome.result == expected, outcome
    assert (outcome.warnings, outcome.denied) == ((), ())
    assert (worktree / "copy.txt").read_text() == "new\n"
    assert git(worktree, "status", "--porcelain", "--ignored").split() == ["??", "copy.txt", "??", "src/"]
    assert "The user prefers tabs." in script.requests[0].text

    assert outcome.usage.input_tokens == len(script.requests) * INPUT_TOKENS
    assert outcome.usage.output_tokens == len(script.requests) * OUTPUT_TOKENS
    assert bool(outcome.usage.cost_usd) == (name in REPORT_COST)
    assert agents.recover(settings, task) == outcome

    shown = [line for line in (agents.readable(name, line) for line in task.log.open()) if line]
    assert any(line.startswith("→") and "cat src/new.txt > copy.txt" in line for line in shown)
    assert not any(line.startswith('{"type"') for line in shown)


@every_cli
def test_a_unit_commits_in_its_private_git_folder(name, model, make_task, worktree, cli_env):
    script = model.script(
        shell("git commit --allow-empty -m mine"),
        finish("Did it"),
    )
    with worktrees.scratch(worktree, "unit", git(worktree, "rev-parse", "HEAD")) as folder:
        task = make_task(folder, cli_env, script.prompt, git_folder=private_git_folder(worktree, folder))
        outcome = agents.run(AgentSettings(name), task)
        assert git(folder, "log", "-1", "--format=%s") == "mine", outcome


@every_cli
def test_a_read_only_unit_has_a_shell_and_cannot_edit(name, model, task_for, worktree):
    blocker = {"kind": "access", "claim": "no key"}
    script = model.script(
        write("new.txt", "new\n"), shell("cat README.md 2>&1"), finish("Stuck", "blocked", blocker=blocker)
    )

    outcome = agents.run(AgentSettings(name), task_for(script, read_only=True))

    assert outcome.result == Result("blocked", "Stuck", blocker=Blocker(**blocker)), outcome
    assert "A project." in script.results[1]
    assert git(worktree, "status", "--porcelain", "--ignored") == ""


@claude_by_default
def test_the_edit_tool_cannot_reach_outside_the_worktree(name, model, task_for, worktree):
    outside = worktree.parent / "repo/stray.txt"
    script = model.script(write(outside, "stray\n"), finish())

    outcome = agents.run(AgentSettings(name), task_for(script))

    assert not outside.exists()
    assert outcome.result, outcome
    assert len(outcome.denied) == 1


@claude_by_default
def test_a_tier_picks_the_model_and_an_answer_without_a_result_is_an_error(name, model, task_for):
    script = model.script(say("All good, I think."))
    task = task_for(script, tier="mechanical")

    outcome = agents.run(AgentSettings(name, tiers={"mechanical": OTHER_MODEL[name]}), task)

    assert script.requests[0].model == OTHER_MODEL[name].rpartition("/")[2]
    assert outcome.failure == "agent_error"
    assert "ended without a result, saying: All good, I think." in outcome.detail
    assert str(task.log) in outcome.detail


@claude_by_default
def test_the_users_arguments_win(name, model, task_for):
    script = model.script(finish())
    settings = AgentSettings(name, args=("--model", OTHER_MODEL[name]))

    assert agents.run(settings, task_for(script, tier="mechanical")).result
    assert script.requests[0].model == OTHER_MODEL[name].rpartition("/")[2]


@claude_by_default
def test_an_argument_that_the_cli_refuses_is_named(name, model, task_for):
    outcome = agents.run(AgentSettings(name, args=("--no-such-flag",)), task_for(model.script(finish())))

    assert outcome.failure == "agent_error"
    assert "no-such-flag" in outcome.detail


@every_cli
def test_a_refused_login_is_a_blocker_without_waiting_for_the_retries(name, model, task_for):
    script = model.script(refuse(401))

    outcome = agents.run(AgentSettings(name), task_for(script))

    assert outcome.failure == "agent_error"
    assert outcome.login_refused
    assert "is not logged in" in outcome.detail
    assert "then resume" in outcome.detail
    assert len(script.requests) < 11


@claude_by_default
def test_a_rate_limit_that_lasts_is_a_usage_limit(name, model, task_for, monkeypatch):
    monkeypatch.setattr(built_in, "RATE_LIMIT_PATIENCE", 0)

    outcome = agents.run(AgentSettings(name), task_for(model.script(refuse(429))))

    assert outcome.failure == "usage_limit", outcome


@claude_by_default
def test_the_budget_ends_a_unit_or_the_outcome_says_that_it_cannot(name, model, task_for):
    endless = [shell(f"echo {number}") for number in range(200 if name in REPORT_COST else 0)]
    script = model.script(*endless, finish())

    outcome = agents.run(AgentSettings(name), task_for(script, budget_usd=0.005))

    if name in REPORT_COST:
        assert outcome.failure == "budget", outcome
        assert outcome.usage.cost_usd >= 0.005
    else:
        assert outcome.result
        assert "`limits.usd` does not count" in outcome.warnings[0]
        assert any("`limits.usd`" in sentence for sentence in agents.limitations(AgentSettings(name)))


@claude_by_default
def test_progress_shows_the_latest_action_and_a_unit_can_be_stopped(name, model, task_for):
    seen, over = threading.Event(), threading.Event()
    script = model.script(shell("echo working"), lambda _: over.wait() and finish())
    settings, task = AgentSettings(name), task_for(script)

    outcome = agents.run(settings, task, seen.is_set, lambda now: "echo working" in now.action and seen.set())
    over.set()

    assert outcome.failure == "stopped"
    assert agents.recover(settings, task) is None


@every_cli
def test_the_pinned_version_is_accepted(name, cli_env, monkeypatch):
    monkeypatch.setattr("os.environ", cli_env)
    assert agents.problems(AgentSettings(name)) == []
