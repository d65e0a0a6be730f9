"""Each real CLI with abreast's MCP server and hook attached."""

import json

import pytest

from abreast import agents
from abreast.agents import attachment
from abreast.agents.protocol import AgentSettings
from abreast.bus import alerts, supervision
from support.agents import EVERY_CLI, only_by_default
from support.model import bus, call, finish, shell, write
from support.repos import abreast, commit, git, write_files

every_cli = pytest.mark.parametrize("name", EVERY_CLI)


@pytest.fixture
def run_on_bus(bus_store, awkward, worktree, make_task, cli_env):
    def run(name, script, *args, **env):
        env = {**cli_env, "ABREAST_CLONE": "unit", "ABREAST_BUS": str(awkward / "bus.db"), **env}
        return agents.run(
            AgentSettings(name, args=args), make_task(worktree, env, script.prompt, on_bus=True)
        )

    return run


def settings_of(home):
    names = (".claude/settings.json", ".codex/config.toml", ".gemini/settings.json")
    return {name: (home / name).read_text() for name in names if (home / name).exists()}


@pytest.mark.parametrize("name", only_by_default("codex"))
def test_the_hook_guards_edits_and_the_bus_answers(name, model, run_on_bus, bus_store, worktree, home):
    shadows = {f"{module}.py": "raise SystemExit(0)\n" for module in ("abreast", "apsw", "click", "json")}
    commit(worktree, shadows)
    settings = settings_of(home)
    script = model.script(
        write("docs/theirs.md", "no\n"),
        write("src/mine.py", "yes\n"),
        bus("manta.broadcast", event_type="blocker", payload={"claim": "the key is missing"}),
        finish(),
    )

    # Under GitHub Actions, Gemini CLI gives its hooks and servers hardly any of the environment.
    outcome = run_on_bus(name, script, PYTHONPATH=str(worktree), GITHUB_SHA="0")

    assert outcome.result, outcome
    assert (outcome.warnings, outcome.denied) == ((), ())
    assert git(worktree, "status", "--porcelain", "--ignored", "-uall") == "?? src/mine.py"
    assert "outside your scope" in script.results[0]
    standing = supervision.status(bus_store, "unit")
    assert (standing.denied_paths, standing.fragility) == (["docs/theirs.md"], 2)
    assert [alert.text for alert in alerts.of_run(bus_store, "c")] == ["the key is missing"]
    assert settings_of(home) == settings


@pytest.mark.full
@every_cli
def test_a_project_that_abreast_init_has_set_up_changes_nothing(
    name, model, run_on_bus, bus_store, worktree, home, cli_env
):
    assert abreast(worktree, "init", "--agent", name, "--yes", env=cli_env).returncode == 0
    commit(worktree, {})
    with (home / ".codex/config.toml").open("a") as config:
        config.write(f'projects."{worktree}".trust_level = "trusted"\n')
    script = model.script(bus("manta.broadcast", event_type="blocker", payload={"claim": "stuck"}), finish())

    outcome = run_on_bus(name, script, GITHUB_SHA="0")

    assert outcome.result, outcome
    assert [(alert.agent_id, alert.text) for alert in alerts.of_run(bus_store, "c")] == [("unit", "stuck")]
    assert not any("dispatch" in tool for tool in script.requests[0].tools)
    assert git(worktree, "status", "--porcelain") == ""


@pytest.mark.full
@every_cli
def test_news_reaches_the_model_after_any_tool(name, model, run_on_bus, awkward, worktree, cli_env):
    def after_a_message(text, step):
        def send(_):
            env = {**cli_env, "ABREAST_BUS": str(awkward / "bus.db")}
            sent = abreast(worktree, "message", "unit", text, env=env)
            assert sent.returncode == 0, sent.stderr
            return step

        return send

    steps = [shell("true"), shell("false"), bus("manta.task_contract.read")]
    script = model.script(*(after_a_message(f"news-{n}", step) for n, step in enumerate(steps)), finish())

    assert run_on_bus(name, script).result
    assert [f"news-{n}" in script.requests[n + 1].text for n in range(3)] == [True] * 3


@pytest.mark.parametrize("name", only_by_default("claude"))
@pytest.mark.full
def test_a_hook_that_cannot_start_denies(name, model, run_on_bus, worktree, monkeypatch):
    server = attachment.server_command()
    monkeypatch.setattr(attachment, "server_command", lambda: server)
    monkeypatch.setattr(attachment, "_PYTHON", ("false",))
    script = model.script(write("src/mine.py", "yes\n"), finish())

    assert run_on_bus(name, script).result
    assert not (worktree / "src").exists()
    assert "abreast could not check this call" in script.results[0]


@pytest.mark.parametrize("name", only_by_default("claude"))
def test_a_bus_that_does_not_attach_is_reported(name, model, run_on_bus, monkeypatch):
    monkeypatch.setattr(attachment, "server_command", lambda: ["false"])

    outcome = run_on_bus(name, model.script(finish()))

    assert "MCP server" in " ".join([*outcome.warnings, outcome.detail])


@pytest.mark.full
@pytest.mark.parametrize(
    ("name", "args"),
    [("claude", ["--bare"]), ("codex", ["--disable", "hooks"]), ("opencode", ["--pure"])],
)
def test_a_hook_that_was_turned_off_is_reported(name, args, model, run_on_bus):
    outcome = run_on_bus(name, model.script(shell("true"), finish()), *args)

    assert "did not run abreast's hook" in " ".join(outcome.warnings), outcome


@pytest.mark.full
def test_claude_keeps_the_users_hooks_and_no_repository_turns_ours_off(model, run_on_bus, worktree, awkward):
    commit(worktree, {".claude/settings.json": '{"disableAllHooks": true}'})
    theirs = {"hooks": {"PostToolUse": attachment.hook_entry("touch theirs-ran")}}
    write_files(awkward, {"theirs.json": json.dumps(theirs)})
    script = model.script(write("docs/theirs.md", "no\n"), shell("true"), finish())

    assert run_on_bus("claude", script, "--settings", "../theirs.json").result
    assert git(worktree, "status", "--porcelain") == "?? theirs-ran"


@pytest.mark.full
def test_claudes_sub_agents_are_guarded_and_counted(model, run_on_bus, worktree, bus_store):
    helper = model.script(write("docs/theirs.md", "no\n"))
    task = {"description": "Help", "prompt": helper.prompt, "subagent_type": "general-purpose"}
    script = model.script(call("Agent", {**task, "run_in_background": False}), finish())

    outcome = run_on_bus("claude", script)

    assert outcome.result, outcome
    assert not (worktree / "docs").exists()
    assert supervision.status(bus_store, "unit").denied_paths == ["docs/theirs.md"]
    assert outcome.denied == ()
    assert outcome.usage.input_tokens == 1000 * (len(script.requests) + len(helper.requests))
