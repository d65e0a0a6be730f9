"""`abreast join` attaches a real CLI. Its one-shot mode stands in for a person at its prompt."""

import pytest

from abreast import agents
from support.agents import only_by_default
from support.model import bus, say, write
from support.repos import abreast, git, make_repo

ONE_SHOT = {
    "claude": ["--permission-mode", "acceptEdits", "-p"],
    "codex": ["exec", "--sandbox", "workspace-write", "-c", "hide_agent_reasoning=true"],
    "gemini": ["--skip-trust", "--approval-mode", "auto_edit", "-p"],
    "opencode": ["run", "--title", "joined"],
}


@pytest.mark.parametrize("name", only_by_default("claude"))
@pytest.mark.full
def test_a_joined_cli_has_the_bus_and_the_hook(name, model, cli_env, awkward):
    repo = make_repo(awkward / "repo")
    script = model.script(
        write("src/mine.py", "yes\n"), write("theirs.md", "no\n"), bus("manta.board"), say("Done.")
    )

    joined = abreast(
        repo, "join", "auth", "--writes", "src", "--", name, *ONE_SHOT[name], script.prompt, env=cli_env
    )

    assert joined.returncode == 0, joined.stderr
    assert git(repo, "status", "--porcelain", "--ignored", "-uall") == "?? src/mine.py"
    assert "outside your scope" in script.results[1]
    assert "src/mine.py" in script.results[2], "the hook has locked what it edited"


def test_any_other_command_is_left_as_it_is(tmp_path):
    assert agents.attach(["aider", "claude"], tmp_path) == (["aider", "claude"], {})
