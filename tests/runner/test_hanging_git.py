"""A git command that never ends, as with a filter, a hook or a file system that hangs."""

import os
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from abreast.errors import InvalidInput
from abreast.git.command import git, run_git
from support.repos import abreast
from support.runs import command, executable

HANGS = 'test -e "$NOTES/mended" || sleep 600'


@pytest.fixture
def impatient(monkeypatch):
    monkeypatch.setenv("ABREAST_GIT_SECONDS", "5")


@pytest.mark.full
@pytest.mark.parametrize(("step", "verb"), [("clean", "git "), ("smudge", "git read-tree")])
def test_a_hanging_filter_is_the_machines_fault(project, impatient, step, verb):
    project.commit({".gitattributes": "one filter=slow\n"})
    project.git("config", f"filter.slow.{step}", f"{HANGS}; cat")
    ended = project.run(command("one", "echo work > one"), gates=["true"])
    [blocker] = ended.report["blockers"]
    assert (blocker["reason"], project.processes()) == ("machine", [])
    assert f"`{verb}" in blocker["why"]
    assert "did not end within 5 seconds" in blocker["why"]
    (project.notes / "mended").touch()
    assert project.read(project.abreast("resume").branch, "one") == "work"


@pytest.mark.full
@pytest.mark.parametrize("state", ["prepared", "committed"])
def test_a_hook_that_hangs_leaves_no_lock_and_no_doubt_about_the_branch(project, impatient, state):
    executable(project.repo / ".git/hooks/reference-transaction", f"test $1 != {state} || {HANGS}")
    ended = project.run(command("one", "echo work > one"), gates=["true"], sandbox="off")
    assert list(project.repo.glob(".git/refs/**/*.lock")) == []
    if state == "prepared":
        assert "`git update-ref` did not end" in ended.report["blockers"][0]["why"]
        (project.notes / "mended").touch()
        ended = project.abreast("resume")
    assert (ended.code, project.read(ended.branch, "one")) == (0, "work")
    assert "moved" not in ended.warnings


@pytest.mark.full
def test_work_has_landed_though_the_hook_after_it_hangs(project, impatient):
    project.run(command("one", "echo work > one"), gates=["true"])
    executable(project.repo / ".git/hooks/post-merge", HANGS)
    landed = abreast(project.repo, "land")
    assert (landed.returncode, project.read("HEAD", "one")) == (0, "work"), landed.stderr


@pytest.mark.full
def test_a_landing_that_hangs_halfway_names_the_files_that_it_has_changed(project, monkeypatch):
    project.commit({"a": "old\n", "z": "old\n", ".gitattributes": "z filter=slow\n"})
    project.run(command("one", "echo new > a; echo new > z", ["a", "z"]), gates=["true"])
    project.git("config", "filter.slow.smudge", f"{HANGS}; cat")
    monkeypatch.setenv("ABREAST_GIT_SECONDS", "5")
    refused = abreast(project.repo, "land")
    assert (refused.returncode, "only some of the files: a, z." in refused.stderr) == (1, True)
    (project.notes / "mended").touch()
    project.git("stash", "-u")
    assert (abreast(project.repo, "land").returncode, project.read("HEAD", "z")) == (0, "new")


@pytest.mark.full
def test_git_waits_for_a_pager_as_long_as_it_takes(project, monkeypatch):
    project.commit({"long": "line\n" * 100_000})
    monkeypatch.setenv("ABREAST_GIT_SECONDS", "1")
    pager, output = os.pipe()
    with ThreadPoolExecutor() as threads, open(pager, "rb") as page, open(output, "wb"):
        showing = threads.submit(run_git, project.repo, "show", "HEAD:long", stdout=output)
        time.sleep(3)
        assert not showing.done()
        assert (len(page.read(500_000)), showing.result().returncode) == (500_000, 0)


@pytest.mark.parametrize("value", ["soon", "0", "-1", "nan", "1e99", "9" * 30])
def test_a_bad_limit_is_refused(tmp_path, monkeypatch, value):
    monkeypatch.setenv("ABREAST_GIT_SECONDS", value)
    with pytest.raises(InvalidInput, match="whole number of seconds"):
        git(tmp_path, "version")
