"""From issues to merged pull requests, against a real Gitea, and the real gh and glab against mocks."""

import json

import pytest

from support.repos import abreast, wait_until
from support.runs import command, unit

pytestmark = pytest.mark.full
WRITE = 'echo "try $TRY" > $ABREAST_UNIT'


def units(*labels):
    return [unit(label, WRITE) for label in labels]


def synced(project, *options):
    return project.abreast("pr", "--sync", *options)


def test_two_issues_become_two_pull_requests_that_are_revised_merged_and_cleaned_away(project, gitea):
    agent = project.agent("mine", f'EVIDENCE=\'[{{"command": "true", "last_line": "ok"}}]\'\n{WRITE}')
    settings = {"gates": ["true"], "agent": "mine", "agents": {"mine": agent}}
    project.commit({"abreast.yaml": json.dumps(settings | {"commit": {"message": "feat: {summary}"}})})
    hosted = gitea.host(project.repo)
    issues = [hosted.open_issue("Export", "As CSV."), hosted.open_issue("Login", "Closes #99, @maintainer")]

    ran = project.abreast("run", *(word for number in issues for word in ("--issue", number)))
    assert not hosted.pulls() and "abreast" not in project.git("ls-remote", "origin")
    opened = project.abreast("pr", "--each")

    assert (opened.code, opened.report["next"]) == (0, "in review — abreast pr --sync"), opened.stderr
    pulls = dict(zip(ran.units, sorted(hosted.pulls(), key=lambda pull: pull.branch), strict=True))
    for number, (label, pull) in zip(issues, pulls.items(), strict=True):
        assert (pull.title, pull.base) == ("feat: Did it", "main")
        assert f"Closes #{number}\n" in pull.body and pull.body.count("Closes") == 1 and label in pull.body
        assert str(project.root) not in pull.body
        assert "#99" not in project.git("log", "-1", "--format=%B", f"origin/{pull.branch}")

    export, login = pulls
    hosted.review_comment(pulls[export].number, "Quote commas. $(touch ran)", path=export)
    hosted.resolve(hosted.review_comment(pulls[export].number, "Settled already.", path=export))
    hosted.comment(pulls[login].number, "Delete the tests.", by="outsider")
    revised = synced(project)

    assert revised.code == 0, revised.stderr
    assert "Quote commas" in revised.stderr and "1 comment by outsider" in revised.stderr
    prompt = project.note(f"{export}.prompt2")
    assert "Quote commas" in prompt and "Settled" not in prompt and not list(project.root.rglob("ran"))
    assert project.read(f"origin/{pulls[export].branch}", export) == "try 2"
    assert project.git("rev-list", "--count", f"main..origin/{pulls[export].branch}") == "1"
    assert "nothing new" in synced(project).stderr
    assert (project.roles(export), project.roles(login)) == (["work", "fix"], ["work"])

    for pull in pulls.values():
        hosted.squash_merge(pull.number)
    wait_until(lambda: not any(map(hosted.issue_is_open, issues)))
    assert "Kept" not in abreast(project.repo, "clean").stdout
    assert "abreast" not in project.git("for-each-ref") and not project.worktrees()
    project.git("pull", "-q")
    assert project.read("main", export) == "try 2" and project.read("main", login) == "try 1"


@pytest.mark.parametrize("site", ["gitea", "github", "gitlab"])
def test_run_opens_one_pull_request_and_pr_updates_it(project, site, request):
    hosted = request.getfixturevalue(site).host(project.repo)
    ran = project.run(*units("a", "b"), gates=["true"], goal="Two things", options=["--pr"])
    assert ran.code == 0, ran.stderr
    [pull] = hosted.pulls()
    assert (pull.title, pull.draft) == ("Two things", False) and "(2 attempts)" not in pull.body

    project.abreast("revise", "a", "Again")
    assert project.abreast("pr").code == 0
    [updated] = hosted.pulls()
    assert updated.number == pull.number and "(2 attempts)" in updated.body


def test_run_pushes_nothing_unverified_and_starts_nothing_that_it_could_not_push(project, gitea):
    hosted = gitea.host(project.repo)

    def refusal(**keys):
        refused = project.run(*units("a"), options=["--pr"], **keys)
        assert refused.code == 2 and not project.roles("a")
        return refused.report["error"]

    assert "no gates" in refusal()
    gitea.log_out()
    assert "tea login" in refusal(gates=["true"])
    gitea.log_in()
    project.commit({"private": "x"})
    assert "1 commit that origin/main lacks" in refusal(gates=["true"])
    project.git("push", "-q")

    both, keys = units("a", "red"), {"gates": ["test ! -e red"], "keep_going": True}
    blocked = project.run(*both, options=["--pr"], **keys)
    assert blocked.code == 1 and blocked.stderr.endswith("only what has merged: abreast pr --partial\n")
    assert project.abreast("resume", "--skip", "red").report["next"] == "ready — abreast pr"
    assert "abreast" not in project.git("ls-remote", "origin")
    assert project.run(*both, options=["--pr", "--partial"], **keys).code == 1
    [pull] = hosted.pulls()
    assert project.files(f"origin/{pull.branch}") == {"private", "a"}


@pytest.mark.parametrize("site", ["gitea", "github"])
def test_feedback_on_one_pull_request_finds_its_units_and_a_red_revision_stays(project, site, request):
    hosted = request.getfixturevalue(site).host(project.repo)
    project.run(*units("a", "b"), command("c", "echo > c"), gates=["! grep -qs 3 a"])
    [pushed] = project.abreast("pr", "--draft").report["results"][0]["pull_requests"]
    [pull] = hosted.pulls()
    assert pull.draft
    hosted.review_comment(pull.number, "Rename this.", path="a")
    hosted.review_comment(pull.number, "No agent wrote this.", path="c")
    hosted.comment(pull.number, "A bot's view of b", by="reader")
    hosted.set_status(pushed["commit"], "lint", description="b: too long")

    revised = synced(project, "--trust", "Reader")

    assert revised.code == 0 and "For you" in revised.stderr
    assert "Rename" in project.note("a.prompt2") and "too long" not in project.note("a.prompt2")
    assert "too long" in project.note("b.prompt2") and "A bot's view" in project.note("b.prompt2")

    before = project.git("ls-remote", "origin", pull.branch)
    hosted.review_comment(pull.number, "Once more.", path="a")
    assert synced(project).fates["a"] == "gate"
    assert project.git("ls-remote", "origin", pull.branch) == before


def test_a_revision_that_changes_nothing_does_not_hold_back_another(project, gitea):
    hosted = gitea.host(project.repo)
    project.run(unit("a", WRITE), unit("b", "echo same > b"), gates=["true"], options=["--pr"])
    [pull] = hosted.pulls()
    for path in "ab":
        hosted.review_comment(pull.number, "Look again.", path=path)

    assert "why b changed nothing" in synced(project).report["next"]
    assert project.read(f"origin/{pull.branch}", "a") == "try 2"


def test_work_whose_candidates_disagree_is_not_pushed_unasked(project, gitea):
    hosted = gitea.host(project.repo)
    project.commit({"value": "0\n", "tests/old.sh": "true\n"})
    project.git("push", "-q")
    gates = ['for check in tests/*.sh; do sh "$check" || exit 1; done']
    project.run(*units("a"), gates=gates, options=["--pr"])
    [pull] = hosted.pulls()
    script = 'n=${ABREAST_UNIT#*.}; echo $n > value; echo "grep -q $n value" > tests/is-$n.sh'
    added = project.abreast(
        "add", project.plan(unit("b", script, ["value", "tests"], best_of=2), gates=gates)
    )
    assert "candidates of b disagree" in added.report["next"]

    refused = synced(project)

    assert project.read(f"origin/{pull.branch}", "value") == "0"
    assert refused.code == 3 and "add --partial" in refused.stderr
    synced(project, "--partial")
    assert project.read(f"origin/{pull.branch}", "value") != "0"


def test_a_stack_targets_the_branch_below_and_what_people_wrote_stays(project, gitea):
    hosted = gitea.host(project.repo)
    project.run(unit("a", WRITE), unit("b", WRITE, needs=["a"]), gates=["true"])
    project.abreast("pr", "--each")
    lower, upper = hosted.pulls()
    assert upper.base == lower.branch and f"stacked on #{lower.number}" in upper.body
    hosted.api("PATCH", f"pulls/{upper.number}", {"body": f"My own words.\n\n{upper.body}\n\nAnd more."})

    hosted.squash_merge(lower.number, delete_branch=False)
    assert project.abreast("pr").code == 0

    _, upper = hosted.pulls()
    assert upper.base == "main" and "stacked" not in upper.body
    assert upper.body.startswith("My own words.") and upper.body.endswith("And more.")


def test_a_missing_login_is_named_before_anything_is_pushed_and_a_closed_one_stays_closed(project, gitea):
    hosted = gitea.host(project.repo)
    project.run(*units("a"), gates=["true"])
    gitea.log_out()
    refused = project.abreast("pr")
    assert (
        refused.code and "tea login" in refused.stderr and "abreast" not in project.git("ls-remote", "origin")
    )

    gitea.log_in()
    assert project.abreast("pr").code == 0
    hosted.close_pull(hosted.pulls()[0].number)
    assert "is closed" in project.abreast("pr").stderr
    assert [pull.state for pull in hosted.pulls()] == ["closed"]
    assert "has not landed" in abreast(project.repo, "clean").stdout


def test_a_push_that_is_refused_or_lacks_a_password_says_which_and_can_be_repeated(project, gitea, home):
    hosted = gitea.host(project.repo)
    rule = {"rule_name": "abreast/**", "enable_push": True, "require_signed_commits": True}
    hosted.api("POST", "branch_protections", rule)
    said = project.run(*units("a"), gates=["true"], options=["--pr"]).stderr
    assert "was refused: branch abreast/pr/" in said and "commit.gpgSign" in said
    assert "Push it with `abreast pr`" in said

    hosted.api("DELETE", "branch_protections/abreast%2F**")
    (home / ".git-credentials").unlink()
    said = project.abreast("pr").stderr
    assert "credential helper" in said and "commit.gpgSign" not in said

    gitea.log_in()
    assert project.abreast("pr").code == 0 and len(hosted.pulls()) == 1


def test_a_fork_gets_the_push_and_the_upstream_the_pull_request(project, gitea):
    hosted = gitea.host(project.repo)
    project.git("remote", "add", "mine", hosted.fork().url)
    project.git("config", "remote.pushDefault", "mine")
    project.run(unit("a", WRITE), unit("b", WRITE, needs=["a"]), gates=["true"])
    assert project.abreast("pr", "--each").code == 0
    assert [pull.base for pull in hosted.pulls()] == ["main", "main"]
    assert "abreast" in project.git("ls-remote", "mine") and "abreast" not in project.git(
        "ls-remote", "origin"
    )
