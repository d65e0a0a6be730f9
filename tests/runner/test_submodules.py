"""A submodule's repository goes with its worktree, so a worktree stays while that would lose anything."""

import os
import pty
import subprocess

import pytest

from support.repos import abreast, git, make_repo
from support.runs import command, executable, unit


def add_submodule(project):
    library = make_repo(project.root / "library", {"lib.txt": "lib\n", ".gitignore": "*.log\n"})
    project.git("-c", "protocol.file.allow=always", "submodule", "add", "-q", library, "vendor")
    project.git("commit", "-qm", "Add a submodule")


def test_edits_in_a_submodule_or_nested_repository_are_never_cleaned_away(project):
    add_submodule(project)
    script = "echo edit >> vendor/lib.txt; git init -q nested; echo mine > nested/file; touch one"
    ended = project.run(unit("one", script, "**"), gates=["test -e vendor/lib.txt"])
    assert (ended.code, project.files(ended.branch)) == (0, {".gitmodules", "vendor", "one"})
    assert all(word in " ".join(ended.units["one"]["notes"]) for word in ("vendor", "nested", "one-1"))
    project.abreast("land")
    project.git("rev-parse", "main:one")
    abreast(project.repo, "clean")
    worktree = project.root / ".worktrees/one-1"
    assert (worktree / "vendor/lib.txt").read_text() == "lib\nedit\n" and (worktree / "nested/file").exists()


@pytest.mark.full
def test_edits_in_a_submodule_outlive_a_move_to_a_new_worktree(project):
    add_submodule(project)
    project.run(unit("one", "echo $TRY > one; [ $TRY = 2 ] || echo edit > vendor/lib.txt", "**"))
    revised = project.abreast("revise", "one", "Again")
    assert (project.read(revised.branch, "one"), "one-1" in revised.warnings) == ("2", True)
    assert (project.root / ".worktrees/one-1/vendor/lib.txt").read_text() == "edit\n"


@pytest.mark.full
def test_a_submodule_that_was_only_read_does_not_keep_the_worktree(project):
    add_submodule(project)
    ended = project.run(command("one", "cp vendor/lib.txt one"), gates=["test -e vendor/lib.txt"])
    assert (ended.code, project.worktrees()) == (0, [])


@pytest.mark.parametrize("switch", ["-c fix", "--detach"])
@pytest.mark.full
def test_a_commit_that_a_submodule_has_moved_away_from_keeps_the_worktree(project, switch):
    add_submodule(project)
    script = f"""cd vendor; git switch -q {switch}
        git -c user.name=tests -c user.email=tests@example.invalid commit -q --allow-empty -m precious
        cd ..; git submodule -q update; touch one"""
    ended = project.run(command("one", script))
    assert ended.code == 0 and "vendor" in " ".join(ended.units["one"]["notes"])
    assert "precious" in git(project.root / ".worktrees/one-1/vendor", "reflog")


def test_a_new_file_in_a_submodule_keeps_the_worktree_though_the_user_hides_such_files(project):
    add_submodule(project)
    project.git("config", "--global", "status.showUntrackedFiles", "no")
    project.run(command("one", "touch one; echo precious > vendor/new"))
    assert (project.root / ".worktrees/one-1/vendor/new").read_text() == "precious\n"


def test_ignored_files_in_a_submodule_are_kept_unless_setup_made_them(project):
    add_submodule(project)
    project.run(command("one", "touch one vendor/result.log"), setup=["touch vendor/setup.log"])
    kept = project.repo.glob(".git/abreast/runs/*/kept/one/vendor/*")
    assert ([file.name for file in kept], project.worktrees()) == (["result.log"], [])


@pytest.mark.full
def test_a_nested_submodule_is_looked_into_too(project):
    inner, outer = make_repo(project.root / "inner"), make_repo(project.root / "outer")
    for repo, library in ((outer, inner), (project.repo, outer)):
        git(repo, "-c", "protocol.file.allow=always", "submodule", "add", "-q", library, "vendor")
        git(repo, "commit", "-qm", "Add a submodule")
    script = """touch one; cd vendor/vendor
        git -c user.name=tests -c user.email=tests@example.invalid commit -q --allow-empty -m precious
        git reset -q HEAD~1"""
    ended = project.run(command("one", script), command("two", "touch two"))
    assert project.worktrees() == ["one-1"] and "vendor/vendor" in " ".join(ended.units["one"]["notes"])


@pytest.mark.full
def test_a_file_in_a_submodule_that_is_not_checked_out_keeps_the_worktree(project):
    add_submodule(project)
    project.git("config", "--file=.gitmodules", "submodule.vendor.update", "none")
    project.git("commit", "-qam", "Leave the submodule out")
    ended = project.run(command("one", "touch one; echo precious > vendor/new"))
    assert ended.code == 0 and "vendor" in " ".join(ended.units["one"]["notes"])
    assert (project.root / ".worktrees/one-1/vendor/new").read_text() == "precious\n"


def test_an_ssh_that_would_ask_on_the_terminal_blocks_the_unit_and_does_not_hang(project, monkeypatch):
    add_submodule(project)
    project.git("config", "submodule.vendor.url", "stand-in:library")
    executable(project.root / "ssh", "read passphrase < /dev/tty || exit 255")
    monkeypatch.setenv("GIT_SSH", str(project.root / "ssh"))
    monkeypatch.setenv("GIT_SSH_VARIANT", "simple")
    ours, theirs = pty.openpty()
    run = ["abreast", "run", project.plan(command("one", "touch one"))]
    with open(ours, "rb"), open(theirs, "rb"):
        # A session's leader that opens a terminal makes it its own.
        shell = ["sh", "-c", f'exec "$@" < {os.ttyname(theirs)}', "sh", *run]
        subprocess.run(shell, cwd=project.repo, capture_output=True, start_new_session=True, timeout=60)
    assert project.abreast("status").fates == {"one": "machine"}


@pytest.mark.full
def test_a_tree_that_cannot_be_checked_out_fails_its_unit_and_no_sibling(project):
    add_submodule(project)
    ended = project.run(
        unit("bad", ": > .gitmodules", ".gitmodules"), unit("good", "touch good"), gates=["true"]
    )
    assert ended.fates == {"bad": "gate", "good": "done"}
