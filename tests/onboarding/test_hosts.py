"""Each real CLI, set up only by `abreast init` and its user's consent, on the scripted model."""

import json
import subprocess

import pytest

from abreast.onboarding.skills import SKILLS
from support.agents import only_by_default
from support.model import bus
from support.repos import abreast, commit, git, make_repo, write_files

# The flags stand for what a user allows at a prompt.
MAIN_AGENT = {
    "claude": ["--print", "--allowedTools=mcp__abreast"],
    "codex": ["exec", "-c", 'mcp_servers.abreast.default_tools_approval_mode="approve"', "-"],
    "gemini": ["--approval-mode=yolo"],
    "opencode": ["run", "--title=main"],
}


@pytest.fixture
def repo(tmp_path, home, cli_env):
    folder = make_repo(tmp_path.resolve() / "project")
    with (home / ".codex/config.toml").open("a") as config:
        config.write(f'\n[projects."{folder}"]\ntrust_level = "trusted"\n')
    write_files(home, {".gemini/trustedFolders.json": json.dumps({str(folder): "TRUST_FOLDER"})})
    return folder


def converse(agent, repo, env, script):
    assert abreast(repo, "init", "--agent", agent, "--yes", env=env).returncode == 0
    commit(repo, {})
    done = subprocess.run(
        [agent, *MAIN_AGENT[agent]], cwd=repo, env=env, input=script.prompt, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stdout + done.stderr
    assert git(repo, "diff", "--name-only") == ""


@pytest.mark.parametrize("agent", only_by_default("codex"))
@pytest.mark.full
def test_the_agent_sees_the_skills_and_reaches_the_server(repo, model, cli_env, agent):
    script = model.script(bus("lab.search_tools", intent="a lock for one worker"))
    converse(agent, repo, cli_env, script)
    assert [skill.name for skill in SKILLS if skill.name not in script.requests[0].text] == []
    assert "penny-lock" in script.results[0]
