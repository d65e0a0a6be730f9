"""Each real CLI inside the sandbox, through `abreast run`."""

import json
import os
import subprocess

import pytest

from support.agents import FOLDERS
from support.model import bus, finish, shell, write
from support.repos import git, make_repo

_QUICK = {("claude", "strict"), ("codex", "auto")}
CASES = [
    pytest.param(name, mode, marks=() if (name, mode) in _QUICK else pytest.mark.full)
    for name in FOLDERS
    for mode in ("auto", "strict")
]


@pytest.mark.parametrize(("name", "mode"), CASES)
def test_an_agent_edits_commits_and_uses_the_bus(name, mode, bubblewrap, model, cli_env, home, tmp_path):
    repo = make_repo(tmp_path / "checkout")
    (home / ".claude.json").write_text("{}")
    script = model.script(
        write("docs/theirs.md", "no\n"),
        write("src/mine.py", "yes\n"),
        shell("git add -A && git commit -m Mine"),
        shell(f"touch {repo}/new"),
        bus("manta.broadcast", event_type="blocker", payload={"claim": "the key is missing"}),
        finish(evidence=[{"command": "cat src/mine.py", "last_line": "yes"}]),
    )
    unit = {"label": "a", "prompt": script.prompt, "writes": "src", "gates": "cat src/mine.py"}
    plan = json.dumps({"agent": name, "sandbox": mode, "units": [unit]})
    # Root's bubblewrap takes another path, so root becomes an ordinary user, in a namespace.
    as_user = [bubblewrap.program, "--unshare-user", "--uid", "1000", "--gid", "1000", "--dev-bind", "/", "/"]
    command = [*(as_user if os.geteuid() == 0 else ()), "abreast", "run", "-", "--json"]

    done = subprocess.run(command, cwd=repo, env=cli_env, input=plan, capture_output=True, text=True)

    assert done.returncode == 0, done.stdout + done.stderr
    report = json.loads(done.stdout)
    assert report["sandbox"] == mode
    assert "outside your scope" in script.results[0]
    assert git(repo, "log", "-1", "--format=%s", report["units"][0]["branch"]) == "Mine", script.results
    assert git(repo, "diff", "--name-only", "main", report["results"][0]["branch"]) == "src/mine.py"
    assert not (repo / "new").exists()
    # Codex leaves such a command out of its log, and opencode does not run it.
    if name in ("claude", "gemini"):
        assert f"kept a from writing {repo}/new" in "\n".join(report["warnings"])
    assert report["alerts"] == ["a: blocker: the key is missing"]
