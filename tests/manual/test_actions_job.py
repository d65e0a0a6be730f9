"""The GitHub Actions job of docs/verification.md."""

import os
import re
import subprocess
from pathlib import Path

import pytest
import yaml

from support.repos import commit, git, make_repo

pytestmark = pytest.mark.full
ROOT = Path(__file__).parents[2]
TOOLS = ROOT / ".tools/actionlint/bin"
[WORKFLOW] = re.findall(
    r"```yaml\n(name: verify\n.*?)```", (ROOT / "docs/verification.md").read_text(), re.DOTALL
)


def actionlint(text):
    env = {**os.environ, "PATH": f"{TOOLS}{os.pathsep}{os.environ['PATH']}"}
    return subprocess.run([TOOLS / "actionlint", "-"], input=text, env=env, capture_output=True, text=True)


def test_actionlint_accepts_it_and_would_refuse_untrusted_text_in_its_shell():
    done = actionlint(WORKFLOW)
    assert (done.returncode, done.stdout, done.stderr) == (0, "", "")
    assert "untrusted" in actionlint(WORKFLOW.replace("$COMMIT", "${{ github.head_ref }}")).stdout


def pull_request(origin, files, folder):
    """From a fork, behind its base. Returns its last commit, and checks out its merge as Actions does."""
    git(origin, "switch", "-q", "--detach", "main^")
    head = commit(origin, files, "Fix `it` $(touch ran)")
    git(origin, "switch", "-q", "--detach", "main")
    git(origin, "merge", "-q", "--no-ff", "--no-edit", head)
    git(origin, "update-ref", "refs/pull/7/merge", "HEAD")
    folder.mkdir()
    git(folder, "init", "-q")
    git(folder, "remote", "add", "origin", origin.as_uri())
    wanted = ("+refs/heads/*:refs/remotes/origin/*", "+refs/pull/7/merge:refs/remotes/pull/7/merge")
    git(folder, "fetch", "-q", "origin", *wanted)
    git(folder, "checkout", "-q", "--force", "refs/remotes/pull/7/merge")
    return head


def run_step(step, folder, env, context):
    assert "${{" not in step["run"]
    own = {name: context[value.strip("${} ")] for name, value in step["env"].items()}
    command = ["bash", "-e", "-c", step["run"]]
    return subprocess.run(command, cwd=folder, env={**env, **own}, capture_output=True, text=True)


def test_its_commands_judge_pull_requests(tmp_path):
    checkout, install, verify = yaml.safe_load(WORKFLOW)["jobs"]["verify"]["steps"]
    assert checkout["with"]["fetch-depth"] == 0
    env = {**os.environ, "RUNNER_TEMP": str(tmp_path), "GITHUB_PATH": str(tmp_path / "path")}
    done = run_step(install, tmp_path, env, {"vars.ABREAST_SOURCE": f"git+{ROOT.as_uri()}"})
    assert done.returncode == 0, done.stderr
    env["PATH"] = os.pathsep.join([(tmp_path / "path").read_text().strip(), env["PATH"]])

    rules = {"abreast.yaml": "gates: [grep -f tests/expected it]\n", "tests/expected": "1\n"}
    origin = make_repo(tmp_path / "origin", {**rules, "it": "1\n"})
    commit(origin, {"later": "more\n"})
    new_test = {"it": "2\n", "tests/expected": "2\n"}
    cases = [
        ({"it": "1 still\n"}, "false", 0, "ready"),
        ({"it": "2\n", "abreast.yaml": "gates: ['true']\n"}, "false", 1, "failed"),
        (new_test, "false", 1, "put back"),
        (new_test, "true", 0, "ready"),
    ]
    for number, (files, is_labelled, code, said) in enumerate(cases):
        folder, summary = tmp_path / f"checkout{number}", tmp_path / f"summary{number}"
        context = {
            "github.event.pull_request.head.sha": pull_request(origin, files, folder),
            "contains(github.event.pull_request.labels.*.name, 'changes-tests')": is_labelled,
        }
        job = {**env, "GITHUB_BASE_REF": "main", "GITHUB_STEP_SUMMARY": str(summary)}
        done = run_step(verify, folder, job, context)
        assert done.returncode == code, done.stdout + done.stderr
        assert said in summary.read_text().lower()
        assert git(folder, "status", "--porcelain") == ""
