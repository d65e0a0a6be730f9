"""What only some of the real CLIs do."""

import json
import sqlite3
import subprocess
from contextlib import closing

import pytest

from abreast import agents
from abreast.agents.protocol import AgentSettings
from support.model import delegate, finish, shell
from support.repos import write_files

slow = pytest.mark.full
PROXIED = "CODEX_NETWORK_PROXY_ACTIVE=1"


@pytest.mark.parametrize(
    ("name", "tier", "family"),
    [
        ("claude", "write", "sonnet"),
        pytest.param("claude", "mechanical", "haiku", marks=slow),
        pytest.param("claude", "critic", "the-users-own", marks=slow),
        pytest.param("gemini", "mechanical", "flash", marks=slow),
    ],
)
def test_the_model_of_a_tier(name, tier, family, model, make_task, worktree, cli_env, home):
    write_files(home, {".claude/settings.json": '{"model": "the-users-own"}'})
    script = model.script(finish())

    assert agents.run(AgentSettings(name), make_task(worktree, cli_env, script.prompt, tier=tier)).result
    assert family in script.requests[0].model


@pytest.mark.parametrize("where", ["environment", pytest.param("settings", marks=slow)])
def test_a_model_that_a_gateway_needs_comes_before_the_default(
    where, model, make_task, worktree, cli_env, home
):
    pinned = {"ANTHROPIC_MODEL": "the-gateways-own"}
    if where == "settings":
        write_files(home, {".claude/settings.json": json.dumps({"env": pinned})})
    else:
        cli_env |= pinned
    script = model.script(finish())

    assert agents.run(AgentSettings("claude"), make_task(worktree, cli_env, script.prompt)).result
    assert script.requests[0].model == "the-gateways-own"


def test_codex_has_loopback_a_cache_and_sub_agents(model, make_task, worktree, cli_env, home):
    serve = "from socket import *; s = create_server(('127.0.0.1', 0)); create_connection(s.getsockname())"
    script = model.script(
        shell(f'python -c "{serve}" && touch served; touch ~/.cache/kept ~/stray; env > environment'),
        delegate("Look around."),
        finish(),
    )

    assert agents.run(AgentSettings("codex"), make_task(worktree, cli_env, script.prompt)).result
    assert (worktree / "served").exists()
    assert (home / ".cache/kept").exists()
    assert not (home / "stray").exists()
    assert PROXIED in (worktree / "environment").read_text()
    assert "/root/part" in next(request.results[1] for request in script.requests if request.results[1:])


@slow
@pytest.mark.parametrize("where", ["arguments", "config"])
def test_codex_keeps_the_network_that_its_user_gave_it(where, model, make_task, worktree, cli_env, home):
    setting, config = "sandbox_workspace_write.network_access=true", home / ".codex/config.toml"
    if where == "config":
        config.write_text(f"{config.read_text()}\n{setting}\n")
    settings = AgentSettings("codex", args=("-c", setting) if where == "arguments" else ())
    script = model.script(shell("env > environment"), finish())

    assert agents.run(settings, make_task(worktree, cli_env, script.prompt)).result
    assert PROXIED not in (worktree / "environment").read_text()


@slow
def test_opencode_uses_the_database_that_holds_a_console_login(model, make_task, worktree, cli_env, home):
    subprocess.run(["opencode", "session", "list"], cwd=worktree, env=cli_env, check=True)
    settings, script = AgentSettings("opencode"), model.script(finish())
    with closing(sqlite3.connect(home / ".local/share/opencode/opencode.db", isolation_level=None)) as users:
        assert agents.run(settings, make_task(worktree, cli_env, script.prompt)).result
        assert users.execute("SELECT count(*) FROM session").fetchall() == [(0,)]
        users.execute(
            "INSERT INTO account (id, email, url, access_token, refresh_token, time_created, time_updated)"
            " VALUES ('a', 'user@example.com', ?, 'fake', 'fake', 0, 0)",
            [model.url],
        )

        assert agents.run(settings, make_task(worktree, cli_env, script.prompt)).result
        assert users.execute("SELECT count(*) FROM session").fetchall() == [(1,)]


@pytest.mark.parametrize("name", ["claude", pytest.param("gemini", marks=slow)])
def test_a_cli_that_was_never_logged_in(name, make_task, worktree, cli_env):
    env = {key: value for key, value in cli_env.items() if not key.endswith("API_KEY")}

    outcome = agents.run(AgentSettings(name), make_task(worktree, env))

    assert outcome.login_refused, outcome


@slow
@pytest.mark.parametrize("as_argument", [False, True])
def test_geminis_own_policies_come_before_ours(as_argument, model, make_task, worktree, cli_env, home):
    rule = (
        '[[rule]]\ntoolName = "run_shell_command"\ncommandPrefix = "touch"\ndecision = "deny"\npriority = 1\n'
    )
    write_files(home, {".gemini/policies/mine.toml": rule})
    script = model.script(shell("touch denied"), shell("mkdir allowed"), finish())
    args = ("--policy", str(home / ".gemini/policies/mine.toml")) if as_argument else ()

    assert agents.run(AgentSettings("gemini", args=args), make_task(worktree, cli_env, script.prompt)).result
    assert (worktree / "allowed").exists()
    assert not (worktree / "denied").exists()
