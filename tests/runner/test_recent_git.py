"""Kinds of repository that only a recent git makes."""

import os
from pathlib import Path

import pytest

from support.repos import abreast, git
from support.runs import Project, command

RECENT_GIT = Path(__file__).parents[2] / ".tools/git/bin"
KINDS = {
    "reftable": ("init.defaultRefFormat", "reftable"),
    "sha256": ("init.defaultObjectFormat", "sha256"),
    "relative paths": ("worktree.useRelativePaths", "true"),
}

pytestmark = pytest.mark.full


@pytest.fixture(params=KINDS)
def project(request, tmp_path, monkeypatch):
    assert (RECENT_GIT / "git").exists(), "`make test-full` installs it."
    monkeypatch.setenv("PATH", f"{RECENT_GIT}{os.pathsep}{os.environ['PATH']}")
    git(tmp_path, "config", "--global", *KINDS[request.param])
    return Project(tmp_path)


def test_a_run_merges_lands_and_is_cleaned_away(project):
    labels = [f"unit{number}" for number in range(5)]
    units = [command(label, f"echo work > {label}") for label in labels]
    assert project.run(*units, gates=["true"], limits={"writers": 5}).code == 0
    project.commit({"meanwhile": ""})
    assert (project.abreast("land").code, project.files("main")) == (0, {*labels, "meanwhile"})
    abreast(project.repo, "clean")
    assert (project.git("branch", "--format=%(refname:short)"), project.worktrees()) == ("main", [])


def test_what_was_committed_on_no_branch_survives_a_deleted_worktree(project):
    script = 'git switch -q --detach; echo work > one; git add one; git commit -qm work; rm -rf "$PWD"'
    assert project.read(project.run(command("one", script)).units["one"]["branch"], "one") == "work"


def test_a_half_done_cherry_pick_is_ended_by_saving(project):
    script = """echo a > one; git add one; git commit -qm a; echo b > one; git commit -qam b
        git cherry-pick HEAD~1; git status | grep cherry-pick > "$ABREAST_UNIT"; exit 1"""
    worktree = project.run(command("one", script)).units["one"]["worktree"]
    assert "cherry-pick" in Path(worktree, "one").read_text()
    assert "cherry-pick" not in git(worktree, "status")
