"""What only some of the real CLIs do."""

import pytest

from abreast import agents
from abreast.agents.protocol import AgentSettings
from support.model import finish, shell
from support.repos import write_files

slow = pytest.mark.full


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
