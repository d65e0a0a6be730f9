"""`runs`, `show`, `logs` and `diff`, during a run and after it."""

import json
import subprocess

import pytest

from abreast.text import plain
from support.repos import git
from support.terminals import on_a_terminal
from support.views import MARKUP, Project, says, waits_for

AWKWARD_GIT = """[color]
ui = always
[diff]
external = false
noprefix = true
context = 0
renames = copies
"""


@pytest.mark.full
def test_runs_are_listed_newest_first(tmp_path):
    project = Project(tmp_path)
    first = project.run([{"label": "a", "run": "true"}], goal="The first", gates=[]).run_id
    second = project.run([{"label": "b", "run": "false"}], gates=[]).run_id
    heads, *rows = (line.split() for line in project.output("runs").partition("\n\n")[0].splitlines())
    assert heads == ["RUN", "OUTCOME", "DONE", "STARTED", "TIME", "COST", "GOAL"]
    assert [(*row[:3], row[-1]) for row in rows] == [
        (second, "blocked", "0/1", "b"),
        (first, "ready", "1/1", "first"),
    ]
    listed = json.loads(project.output("runs", "-n", "1", "--json"))
    assert ([run["run"] for run in listed["runs"]], listed["total"]) == ([second], 2)
    assert project.output("show", "a", "--run", first).startswith("a: ✓ DONE")


def test_show_sets_each_claim_beside_what_abreast_saw(feature):
    text = feature.output("show", "search")
    assert (
        "✗ sh check.sh (failed)\n      agent said:  12 passed\n      abreast saw: 1 failed, 11 passed" in text
    )
    assert f"Answer:\n  First line\n  {MARKUP}\n" in text
    assert "\n  2. fix, " in text and text.endswith("Next: abreast resume --retry search\n")
    assert plain(text) == text


def test_a_claim_that_abreast_did_not_check_is_marked_so(feature):
    unit = json.loads(feature.output("show", "tax", "--json"))
    assert (unit["status"], unit["reason"], unit["blocker"]["kind"]) == ("blocked", "blocker", "decision")
    assert unit["claims"] == [
        {"command": "sh check.sh", "said": "12 passed", "saw": None, "passed": None, "log": None}
    ]


def test_show_has_an_audits_long_answer_and_its_most_severe_finding_first(audit):
    assert (
        "Answer:\n  The long form.\n\n  Its last paragraph.\n\n"
        "Findings:\n  [high] login: SQL injection — yes\n      src/login.py:40\n"
    ) in audit.output("show", "first")


def test_logs_tell_each_attempt_and_its_checks_in_order(feature):
    assert [line for line in feature.output("logs", "export").splitlines() if line] == [
        *("==> attempt 1, agent: scripted <==", "as work"),
        *("==> attempt 1, check: sh check.sh <==", "1 failed, 11 passed"),
        *("==> attempt 2, agent: scripted <==", "as fix"),
        *("==> attempt 2, check: sh check.sh <==", "12 passed"),
    ]
    logs = json.loads(feature.output("logs", "search", "--attempt", "2", "--json"))["logs"]
    assert [(log["attempt"], log["text"]) for log in logs] == [
        (2, f"BUG {MARKUP}\n"),
        (2, "1 failed, 11 passed\n"),
    ]
    assert feature.output("logs", "invoices", "-n", "1", "--raw") == "writing\n12 passed\n"


def test_a_piped_diff_rebuilds_the_result_whatever_the_users_git_settings(feature, tmp_path):
    (tmp_path / "settings").write_text(AWKWARD_GIT)
    patch = feature.output("diff", env={"GIT_CONFIG_GLOBAL": str(tmp_path / "settings")}, text=False)
    git(tmp_path, "clone", "-q", feature.repo, "copy")
    subprocess.run(["git", "apply", "--index"], input=patch, cwd=tmp_path / "copy", check=True)
    result = feature.report["results"][0]["commit"]
    assert git(tmp_path / "copy", "write-tree") == git(feature.repo, "rev-parse", f"{result}^{{tree}}")


def test_diff_lists_files_and_says_when_there_are_none(feature):
    [found] = json.loads(feature.output("diff", "invoices", "--json"))["diffs"]
    assert [tuple(file.values()) for file in found["files"]] == [
        ("src/app.txt", "modified", None),
        ("src/billing/logo.bin", "added", None),
        ("src/billing/moved.txt", "renamed", "src/old.txt"),
    ]
    assert "-two\n+2\n" in found["patch"] and not found["truncated"]
    assert feature.output("diff", "--stat").endswith("4 files changed, 2 insertions(+), 1 deletion(-)\n")
    nothing = feature.abreast("diff", "tax")
    assert (nothing.returncode, nothing.stdout, nothing.stderr) == (0, "", "tax has changed nothing.\n")


def test_on_a_terminal_a_diff_spells_out_what_could_hide_a_change(feature):
    with on_a_terminal(feature, "diff", "search", env={"NO_COLOR": "1"}) as terminal:
        shown = terminal.finish()
    assert rf"+BUG \x1b[2J\x1b]0;title\x07\u202e{MARKUP}" in shown and plain(shown) == shown


def test_a_unit_can_be_looked_at_while_it_works_and_is_not_disturbed(tmp_path):
    project = Project(tmp_path)
    script = (
        "echo more >> src/app.txt; echo new > src/new.txt; mkdir src/__pycache__; touch src/__pycache__/x\n"
        f"printf 'begun\\nhalf a '; touch \"$CUES/written\"; {waits_for('go')} echo line\n{says('Wrote')}"
    )
    units = [
        {"label": "slow", "prompt": "Write.", "writes": ["src"], "script": script},
        {"label": "later", "run": "true", "needs": ["slow"]},
    ]
    with project.started("run", project.plan(units), stderr=subprocess.DEVNULL) as run:
        project.cued("written")
        worktree = project.state().units["slow"].changeset.worktree
        before = git(worktree, "--no-optional-locks", "status", "--porcelain")
        patch = project.output("diff", "slow")
        assert "+more\n" in patch and "+new\n" in patch and "__pycache__" not in patch
        assert git(worktree, "--no-optional-locks", "status", "--porcelain") == before

        status = project.output("status")
        assert "1. slow: … RUNNING — working" in status and "2. later: · WAITING — for slow" in status
        assert "Units dispatched: 1" in status

        with project.started("logs", "slow", "-f") as follower:
            assert [follower.stdout.readline() for _ in range(2)][1] == "begun\n"
            project.release("go")
            assert (
                follower.stdout.read() == "half a line\n\n==> attempt 1, check: sh check.sh <==\n12 passed\n"
            )
            assert (follower.wait(), run.wait()) == (0, 0)
