"""Moving the user's branch."""

import shlex

import pytest

from support.repos import commit, make_repo
from support.runs import command, executable, unit

ONE = unit("one", "echo 1 > one; echo edit >> README.md", "**")


def test_what_is_not_ready_or_not_verified_lands_only_when_asked(project):
    project.run(ONE, unit("bad", "exit 1"), overlap="merge")
    assert "--partial" in project.abreast("land").stderr
    assert "--unverified" in project.abreast("land", "--partial").stderr
    assert project.files("main") == set()
    assert project.abreast("land", "--partial", "--unverified").code == 0
    assert (project.files("main"), project.git("status", "--porcelain")) == ({"one"}, "")


def test_files_in_the_way_are_named_and_unrelated_ones_stay(project):
    project.commit({"staged": "", "edited": ""})
    project.run(ONE, gates=["true"])
    for name in ("one", "README.md", "staged", "edited", "untracked"):
        (project.repo / name).write_text("mine")
    project.git("add", "staged")
    before = project.git("status", "--porcelain")
    refused = project.abreast("land")
    assert refused.code == 1 and "README.md, one" in refused.stderr
    assert (project.git("status", "--porcelain"), (project.repo / "one").read_text()) == (before, "mine")

    (project.repo / "one").unlink()
    project.git("checkout", "README.md")
    assert project.abreast("land").code == 0
    assert project.git("status", "--porcelain").splitlines() == ["M edited", "M  staged", "?? untracked"]


def test_an_ignored_file_in_the_way_is_not_overwritten(project):
    project.run(ONE, gates=["true"])
    (project.repo / ".git/info/exclude").write_text("one\n")
    (project.repo / "one").write_text("mine")
    assert project.abreast("land").code == 1
    assert ((project.repo / "one").read_text(), project.git("status", "--porcelain")) == ("mine", "")


def test_a_branch_that_has_moved_is_merged_and_verified_again(project):
    project.run(ONE, gates=["test ! -e one -o ! -e enemy"])
    hostile = project.commit({"enemy": ""})
    assert project.abreast("land").code == 1
    assert (project.git("rev-parse", "main"), project.worktrees()) == (hostile, [])
    project.git("mv", "enemy", "friend")
    project.git("commit", "-qm", "Make peace")
    assert project.abreast("land").code == 0
    assert (project.files("main"), project.git("status", "--porcelain")) == ({"one", "friend"}, "")


def test_a_conflict_with_the_moved_branch_lands_nothing(project):
    project.run(ONE, gates=["true"])
    mine = project.commit({"README.md": "Rewritten.\n"})
    refused = project.abreast("land")
    assert (refused.code, project.git("rev-parse", "main")) == (1, mine) and "README.md" in refused.stderr


def test_on_another_branch_it_asks_where_and_leaves_the_checkout_alone(project):
    project.run(ONE, gates=["true"])
    project.git("switch", "-qc", "other")
    assert "--into" in project.abreast("land").stderr
    assert project.abreast("land", "--into", "main").code == 0
    assert project.abreast("land", "--into", "review").code == 0
    assert [project.files(branch) for branch in ("main", "review", "other")] == [{"one"}, {"one"}, set()]
    assert project.git("status", "--porcelain") == ""


def test_a_refused_ref_update_leaves_the_checkout_as_it_was(project):
    project.run(ONE, gates=["true"])
    executable(project.repo / ".git/hooks/reference-transaction", '[ "$1" != prepared ] || ! grep -q main')
    assert project.abreast("land").code == 1
    assert (project.files("main"), project.git("status", "--porcelain")) == (set(), "")


def test_a_commit_added_to_the_runs_branch_does_not_land(project):
    ended = project.run(ONE, gates=["true"])
    project.git("switch", "-q", ended.branch)
    project.commit({"unverified": ""})
    project.git("switch", "-q", "main")
    refused = project.abreast("land")
    assert (refused.code, project.files("main")) == (1, set()) and "never verified" in refused.warnings


@pytest.mark.full
def test_after_landing_elsewhere_it_still_lands_on_the_base(project):
    project.run(ONE, gates=["true"], options=["--land", "--into", "review"])
    assert (project.abreast("land").code, project.files("main")) == (0, {"one"})


def test_one_repository_in_the_way_holds_back_all(project):
    other = make_repo(project.root / "other")
    project.run(unit("a", "touch a"), unit("b", "touch b", repo="other"), gates=["true"])
    (other / ".git/info/exclude").write_text("b\n")
    (other / "b").write_text("mine")
    assert (project.abreast("land").code, project.files("main")) == (1, set())


@pytest.mark.full
def test_nothing_lands_on_a_branch_that_is_being_rebased(project):
    project.commit({"second": ""})
    project.run(ONE, gates=["true"])
    project.git("-c", "sequence.editor=echo break >", "rebase", "-qi", "HEAD~1")
    for options in ((), ("--into", "main")):
        refused = project.abreast("land", *options)
        assert refused.code == 1 and "main is being rebased" in refused.stderr
    project.git("rebase", "--abort")
    assert (project.abreast("land").code, project.files("main")) == (0, {"one", "second"})


@pytest.mark.full
def test_landing_says_when_it_brings_back_a_commit_that_the_user_had_dropped(project):
    dropped = project.commit({"mistake": ""})
    project.run(ONE, gates=["true"])
    project.git("reset", "-q", "--hard", "HEAD~1")
    assert f"brought that back: {dropped[:10]}" in project.abreast("land").stderr


@pytest.mark.full
def test_the_hooks_of_a_landing_get_the_users_own_git(project):
    hook = """git diff --name-only ORIG_HEAD HEAD -- 'on*' > "$NOTES/seen\""""
    executable(project.repo / ".git/hooks/post-merge", hook)
    project.run(ONE, gates=["true"], options=["--land"])
    assert project.note("seen") == "one\n"


@pytest.mark.parametrize("undo", [("revert", "--no-edit", "HEAD"), ("reset", "--hard", "HEAD^")])
@pytest.mark.full
def test_work_that_you_took_off_the_runs_branch_does_not_land(project, undo):
    ended = project.run(ONE, command("two", "touch two", needs="one"), gates=["true"])
    project.git("switch", ended.branch)
    project.git(*undo)
    yours = project.git("rev-parse", "HEAD")
    assert project.abreast("land", "--into", "main").code == 1
    project.git("switch", "main")
    project.abreast("resume")
    refused = project.abreast("land")
    aside = f"{ended.branch}+moved-{yours[:8]}"
    assert (refused.code, project.files("main"), project.git("rev-parse", aside)) == (1, set(), yours)
    assert f"git merge {aside}" in refused.stderr and f"git branch -D {aside}" in refused.stderr
    project.git("branch", "-D", aside)
    assert (project.abreast("land").code, project.files("main")) == (0, {"one", "two"})


@pytest.mark.full
def test_the_way_to_undo_a_move_in_another_worktree_leaves_your_branch_alone(project):
    ended = project.run(ONE, gates=["true"])
    project.commit({"unpushed": ""})
    project.git("worktree", "add", "-q", str(project.root / "a look"), ended.branch)
    commit(project.root / "a look", {"unverified": ""})
    advice = project.abreast("land").stderr.split("verified result: ")[1].split(", then ")[0]
    project.git(*shlex.split(advice)[1:])
    assert (project.abreast("land").code, project.files("main")) == (0, {"one", "unpushed"})


@pytest.mark.full
def test_nothing_lands_if_a_rebase_begins_while_the_result_is_verified(project):
    gate = 'test ! -e moved || { echo on > "$NOTES/on"; until [ -e "$NOTES/go" ]; do sleep 0.05; done; }'
    project.run(ONE, gates=[gate])
    project.commit({"moved": ""})
    landing = project.start("land")
    project.await_note("on")
    project.git("-c", "sequence.editor=echo break >", "rebase", "-qi", "HEAD~1")
    (project.notes / "go").touch()
    refused = project.finish(landing)
    assert refused.code == 1 and "main is being rebased" in refused.stderr
