"""The real CLIs as reviewers and as candidates, on the scripted model."""

import json

import pytest

from support.model import finish, read, say, shell, write
from support.repos import abreast, git, make_repo

pytestmark = [pytest.mark.full, pytest.mark.timeout(400)]
GATE = "sh check.sh"
CHECK = 'for test in tests/*.sh; do sh "$test" || exit 1; done; echo "all good"\n'
DONE = finish(evidence=[{"command": GATE, "last_line": "all good"}])


@pytest.fixture
def repo(awkward):
    return make_repo(awkward / "repo", {"check.sh": CHECK, "tests/old.sh": "true\n"})


@pytest.fixture
def run(repo, awkward, cli_env):
    def run(*units):
        (awkward / "plan.json").write_text(json.dumps({"gates": GATE, "units": units}))
        ended = abreast(repo, "run", awkward / "plan.json", "--json", env=cli_env)
        assert ended.stdout, ended.stderr
        return json.loads(ended.stdout)

    return run


@pytest.mark.parametrize("name", ["claude", "codex"])
def test_a_reviewer_sends_work_back_and_then_approves_and_prose_is_no_approval(name, model, run, repo):
    faked = {"subject": "it is hard-coded", "verdict": "problem", "severity": "critical", "path": "double.sh"}
    naming = {"subject": "no comment", "verdict": "problem", "severity": "low", "line": 1}
    # The reviewer's prompt quotes the task, so one script has each agent in turn.
    script = (
        model.script(write("double.sh", "echo 4\n"), DONE)
        .then(read("double.sh"), shell("echo mine > double.sh"), finish("Faked", findings=[faked]))
        .then(read("double.sh"), write("double.sh", "echo $(($1 * 2))\n"), DONE)
        .then(finish("Fine now", findings=[naming]))
    )
    chatty = model.script(write("other", "text\n"), DONE).then(say("Looks good to me!"))
    keys = {"agent": "claude", "review": {"agent": name}}

    report = run(
        {"label": "double", "prompt": script.prompt, "writes": "double.sh", **keys},
        {"label": "other", "prompt": chatty.prompt, "writes": "other", **keys},
    )

    double, other = report["units"]
    assert (double["status"], double["attempts"], other["reason"]) == ("done", 2, "unreviewed"), report
    assert (double["review"]["agent"], double["review"]["summary"]) == (name, "Fine now")
    assert [(each["subject"], each["line"]) for each in double["review"]["findings"]] == [("no comment", 1)]
    branch = report["results"][0]["branch"]
    assert git(repo, "diff", "--name-only", "main", branch) == "double.sh"
    assert git(repo, "show", f"{branch}:double.sh") == "echo $(($1 * 2))"
    reviews = [request for request in script.requests if "You are reviewing a change" in request.text]
    fixes = [each for each in script.requests if each not in reviews and "it is hard-coded" in each.text]
    assert "+echo 4" in reviews[0].text and "echo 4" in reviews[1].results[0]
    assert "echo 4" in fixes[-1].results[0], "the reviewer's own edit reached the unit"


def test_stats_credit_the_candidate_whose_work_merged(model, run, repo, cli_env):
    def by_cli(claudes, codexes):
        return lambda request: claudes if "claude" in request.model else codexes

    def checks(given):
        return write(f"tests/with-{given}.sh", f'[ "$(sh double.sh {given})" = {given * 2} ]\n')

    code = by_cli(write("double.sh", "echo 4\n"), write("double.sh", "echo $(($1 * 2))\n"))
    script = model.script(code, by_cli(checks(2), checks(5)), DONE)

    def stats():
        rows = json.loads(abreast(repo, "stats", "--json", env=cli_env).stdout)["agents"]
        return {row["agent"]: row for row in rows}

    def counts():
        return {name: (r["units"], r["merges"], r["first_try_merges"]) for name, r in stats().items()}

    task = {"label": "double", "prompt": script.prompt, "writes": ["double.sh", "tests"]}
    report = run(task | {"best_of": ["claude", "codex"]})

    assert (report["outcome"], report["units"][0]["agent"]) == ("ready", "codex"), report
    assert counts() == {"claude": (1, 0, 0), "codex": (1, 1, 1)}
    assert stats()["claude"]["cost_usd"] == report["units"][1]["cost_usd"] > 0

    assert abreast(repo, "pick", "double", "1", env=cli_env).returncode == 0
    assert counts() == {"claude": (1, 1, 1), "codex": (1, 0, 0)}
    assert stats()["claude"]["cost_per_merge_usd"] == report["units"][1]["cost_usd"]
