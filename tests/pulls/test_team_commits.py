"""What is pushed and landed follows the team's rules, and has the tree that was verified."""

import pytest

from abreast.git import committing
from abreast.git.command import GitError
from support.remotes import Remote, sign_with
from support.repos import abreast, wait_until
from support.runs import executable, unit

TEMPLATE = {"message": "feat({label}): {summary}"}
OWN_COMMIT = """echo a > a; git add a
git commit -q --no-gpg-sign --no-verify -m 'fix(a): add a' -m 'Its own reason.' -m 'Fixes #12
Signed-off-by: tests <tests@example.invalid>'"""
CONVENTIONAL = """grep -Eq '^(feat|fix)' "$1" || { echo "needs a type" >&2; exit 1; }
echo "Change-Id: I1" >> "$1" """


def test_a_remote_that_demands_signed_conventional_commits_accepts_the_result(project):
    remote = Remote(project)
    sign_with(project, remote.demand_signed_conventional_commits())
    executable(project.repo / ".git/hooks/commit-msg", CONVENTIONAL)
    units = unit("a", OWN_COMMIT), unit("b", "echo b > b; finish 'add b'", needs=["a"])
    ran = project.run(*units, gates=["true"], commit=TEMPLATE)

    pushed = project.abreast("pr", "--push-only")

    assert pushed.code == 0, pushed.stderr
    branch, [result] = remote.branches()[""], pushed.report["results"]
    assert remote.subjects(branch) == ["fix(a): add a", "feat(b): add b"]
    assert "Its own reason.\n\nFixes #12\n" in remote.git("log", "-1", "--format=%b", f"{branch}^")
    trailers = remote.git("log", "-1", "--format=%(trailers:keyonly)", f"{branch}^").split()
    assert trailers == ["Signed-off-by", "Abreast-Run", "Abreast-Unit", "Change-Id"]
    assert remote.git("rev-parse", f"{branch}^{{tree}}") == project.git("rev-parse", f"{ran.branch}^{{tree}}")
    [pull] = result["pull_requests"]
    assert (pull["commit"], pull["verified_commit"]) == (remote.git("rev-parse", branch), result["commit"])

    assert project.abreast("land").report["results"][0]["landed_as"] == project.git("rev-parse", "main")
    project.git("push", "-q", "origin", "main")
    assert "Kept" not in abreast(project.repo, "clean").stdout
    assert "abreast" not in project.git("for-each-ref")


@pytest.mark.full
def test_a_refused_push_says_why_and_works_once_that_is_mended(project):
    remote = Remote(project)
    key = remote.demand_signed_conventional_commits()
    project.run(unit("a", "echo a > a"), gates=["true"])

    refused = project.abreast("pr", "--push-only")
    assert refused.code == 1 and "is not signed" in refused.stderr and "commit.gpgSign" in refused.stderr
    sign_with(project, key)
    refused = project.abreast("pr", "--push-only")
    assert refused.code == 1 and "is not conventional" in refused.stderr and "--message" in refused.stderr
    assert not remote.branches()

    assert project.abreast("pr", "--push-only", "--message", "feat: {summary}").code == 0
    head = remote.git("rev-parse", branch := remote.branches()[""])
    assert project.abreast("pr", "--push-only").code == 0
    assert (remote.git("rev-parse", branch), remote.subjects(branch)) == (head, ["feat: Did it"])


@pytest.mark.full
def test_a_hook_that_refuses_lands_nothing_and_matters_only_once_commit_is_set(project):
    executable(project.repo / ".git/hooks/commit-msg", CONVENTIONAL)
    start = project.git("rev-parse", "main")
    refused = project.run(unit("a", "echo a > a"), gates=["true"], commit={}, options=["--land"])
    assert refused.code == 1 and "needs a type" in refused.stderr
    assert project.git("rev-parse", "main") == start

    landed = project.run(unit("a", "echo a > a"), gates=["true"], options=["--land"])
    assert project.git("rev-parse", "main") == landed.report["results"][0]["commit"]


@pytest.mark.full
def test_a_revision_lands_on_top_of_what_landed_in_the_teams_form_though_the_branch_has_moved(project):
    remote = Remote(project)
    sign_with(project, remote.demand_signed_conventional_commits())
    project.run(unit("a", "echo $TRY > a"), gates=["true"], commit=TEMPLATE, options=["--land"])
    first = project.git("rev-parse", "main")
    project.git("commit", "-q", "--allow-empty", "-m", "docs: the user's own")
    project.abreast("revise", "a", "Again")

    for _ in range(2):
        assert project.abreast("land").code == 0
        assert project.git("rev-list", "--count", f"{first}..main") == "3"
    assert project.read("main", "a") == "2"
    project.git("push", "-q", "origin", "main")


@pytest.mark.full
def test_what_a_given_up_revision_said_stays_out_of_the_next_commit(project):
    script = """echo $TRY > a; git add a; git commit -qm "Try $TRY" -m "Fixes #$TRY" """
    project.run(unit("a", script), gates=["! grep -q 2 a"])
    project.abreast("revise", "a", "Again")
    project.abreast("resume", "--skip", "a")
    message = project.git("log", "-1", "--format=%B", project.abreast("revise", "a", "Once more").branch)
    assert [f"Fixes #{number}" in message for number in (1, 2, 3)] == [False, False, True]


def test_a_signer_that_hangs_is_ended_and_named(project, monkeypatch):
    executable(signer := project.root / "signer", 'echo $$ > "$NOTES/signer"; exec sleep 600')
    project.git("config", "gpg.program", signer)
    monkeypatch.setattr(committing, "SIGNER_SECONDS", 1)
    with pytest.raises(GitError, match=r"the signer gave no answer.*ssh-add"):
        committing.commit(project.repo, "HEAD^{tree}", [], "x", signed=True)
    wait_until(lambda: not project.processes())
    assert project.note("signer")
