"""`abreast plan`, with a shell script as the planner, and with the real CLIs on the scripted model."""

import json
import shlex
import subprocess

import psutil
import pytest

from abreast.onboarding.planner import independence
from abreast.plan.load import plan_from_object
from support.agents import only_by_default
from support.model import finish
from support.plans import AGENT
from support.repos import abreast, git, make_repo, wait_until

GOOD = """# Why these are apart.
units:
  - {label: a, run: touch ran, writes: a}
  - {label: b, run: touch ran, writes: b}
"""
OVERLAPPING = GOOD.replace("writes: b", "writes: a/b")


@pytest.fixture
def repo(tmp_path):
    return make_repo(tmp_path / "project", {"Makefile": "test:\n\ttrue\n"})


@pytest.fixture
def plan(repo, tmp_path):
    """Runs the command. Each draft is a plan's text, a whole result, or None for a crash."""

    def run(*drafts, options=()):
        for number, draft in enumerate(drafts):
            result = (
                {"status": "done", "summary": "99 units", "answer": draft}
                if isinstance(draft, str)
                else draft
            )
            if result:
                (tmp_path / f"result-{number}").write_text(json.dumps(result))
        script = f"""cd {shlex.quote(str(tmp_path))}; n=$(ls | grep -c prompt-)
            {{ echo "$ABREAST_ROLE in $OLDPWD"; cat; }} > prompt-$n; touch "$OLDPWD/litter"
            cp result-$n "$ABREAST_RESULT" """
        done = abreast(repo, "plan", "Do {{ two }} things", "--agent-command", script, *options)
        assert "Traceback" not in done.stderr
        assert len(git(repo, "worktree", "list").splitlines()) == 1
        return done, [path.read_text() for path in sorted(tmp_path.glob("prompt-*"))]

    return run


def test_a_good_draft_is_saved_with_its_comments_and_never_over_a_file(repo, plan):
    (repo / "plan.yaml").write_text("mine")
    done, (prompt,) = plan(f"Here it is:\n\n```yaml\n{GOOD}```\nEnjoy.")
    assert done.returncode == 0, done.stderr
    assert ((repo / "plan.yaml").read_text(), (repo / "plan-2.yaml").read_text()) == ("mine", GOOD)
    assert "2 independent units identified." in done.stdout
    assert prompt.startswith(f"plan in {repo.parent.resolve()}/.worktrees/plan-1")
    assert "Do {{ two }} things" in prompt and "- make test" in prompt
    assert git(repo, "status", "--porcelain").split() == ["??", "plan-2.yaml", "??", "plan.yaml"]


def test_the_planner_is_shown_the_standing_settings_in_place_of_guesses(repo, plan):
    (repo / "abreast.yaml").write_text("gates: make all-checks\n")
    done, (prompt,) = plan(GOOD)
    assert "gates: make all-checks" in prompt and "- make test" not in prompt
    assert "gates from abreast.yaml" in done.stdout


def test_candidates_do_not_count_as_pieces_of_work(repo):
    units = [{"label": "a", "prompt": "Do it.", "writes": "a", "best_of": 3}]
    drafted = plan_from_object(
        {"agent": "mine", "agents": {"mine": {"command": "cat"}}, "units": units}, repo
    )
    assert "this is one piece of work" in independence(drafted)


def test_a_refused_draft_goes_back_once_with_its_problems(plan):
    chain = AGENT + OVERLAPPING.replace("label: b", "label: b, needs: a")
    done, (first, second) = plan(OVERLAPPING, chain, options=["-o", "-"])
    assert (done.returncode, done.stdout) == (0, chain)
    assert "should run in sequence" in done.stderr
    assert "may both write" not in first
    assert OVERLAPPING in second and "may both write `a/b`" in second


@pytest.mark.parametrize(("second", "code", "says"), [(OVERLAPPING, 2, "plan.yaml:4:"), (None, 1, "failed")])
def test_a_draft_that_is_not_put_right_is_kept_for_the_user(repo, plan, second, code, says):
    done, prompts = plan(OVERLAPPING, second, GOOD)
    assert (done.returncode, len(prompts), says in done.stderr) == (code, 2, True), done.stderr
    assert (repo / "plan.yaml").read_text() == OVERLAPPING
    assert "independent" not in done.stdout


@pytest.mark.parametrize(
    ("result", "says"),
    [
        (None, "output.log"),
        ({"status": "done", "summary": "All fine"}, "gave no plan"),
        (
            {"status": "blocked", "summary": "No", "blocker": {"kind": "decision", "claim": "Which?"}},
            "Which?",
        ),
    ],
)
@pytest.mark.full
def test_a_planner_that_fails_is_reported_and_not_retried(repo, plan, result, says):
    done, prompts = plan(result, GOOD)
    assert (done.returncode, len(prompts), says in done.stderr) == (1, 1, True), done.stderr
    assert not (repo / "plan.yaml").exists()


@pytest.mark.parametrize("output", ["Makefile", "nowhere/plan.yaml"])
def test_a_wrong_output_is_refused_before_the_agent_starts(plan, output):
    done, prompts = plan(GOOD, options=["-o", output])
    assert (done.returncode, prompts, "--output" in done.stderr) == (2, [], True)


def test_ending_the_command_ends_the_planner_and_removes_its_worktree(repo, tmp_path):
    started = tmp_path / "started"
    script = f"echo $$ > {shlex.quote(str(started))}; exec sleep 100"
    with subprocess.Popen(["abreast", "plan", "Go", "--agent-command", script], cwd=repo) as command:
        planner = int(wait_until(lambda: started.exists() and started.read_text()))
        command.terminate()
    assert command.returncode == 130
    assert len(git(repo, "worktree", "list").splitlines()) == 1
    wait_until(lambda: not psutil.pid_exists(planner))


@pytest.mark.parametrize("agent", only_by_default("claude"))
def test_a_real_cli_drafts_a_plan(repo, model, cli_env, agent):
    draft = f"agent: {agent}\n" + GOOD.replace("run:", "prompt:")
    script = model.script(finish("2 independent units identified", answer=draft))
    done = abreast(repo, "plan", script.prompt, "--agent", agent, env=cli_env)
    assert done.returncode == 0, done.stderr
    assert (repo / "plan.yaml").read_text() == draft
    assert f"agent: {agent}" in script.requests[0].text
