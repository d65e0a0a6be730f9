"""Work that takes back part of earlier work, which a squash hides from git, and landings that are undone."""

import re
import subprocess

import pytest

from support.remotes import Remote
from support.repos import abreast, git
from support.runs import command, unit

pytestmark = pytest.mark.full
TAKES_BACK = "if [ $TRY = 1 ]; then echo > keep; echo > debug; else rm debug; fi"
LINES = "".join(f"{number}\n" for number in range(20))


def push(project, *options):
    return project.abreast("pr", "--push-only", *options)


def keeps_work(project):
    return "has not landed" in abreast(project.repo, "clean").stdout


def squash(project, revision):
    project.git("merge", "--squash", revision)
    project.git("commit", "-qm", "Squashed")


@pytest.mark.parametrize("options", [(), ("--each",)])
@pytest.mark.parametrize("is_pushed", [False, True])
def test_a_revision_that_only_takes_back_is_not_in_the_squash_before_it(project, options, is_pushed):
    remote = Remote(project)
    project.run(unit("a", TAKES_BACK, writes="**"), gates=["true"])
    push(project, *options)
    [first] = remote.branches().values()
    git(clone := remote.colleague(), "merge", "--squash", "-q", f"origin/{first}")
    git(clone, "commit", "-qm", "Squashed")
    project.abreast("revise", "a", "Remove debug")
    if is_pushed:
        push(project)
    git(clone, "push", "-q", "origin", "main", f":{first}")

    assert keeps_work(project)
    assert push(project).code == 0
    [second] = remote.branches().values()
    remote.squash(second)
    assert remote.files("main") == {"keep"} and not keeps_work(project)


def test_nor_is_it_in_a_commit_from_before_the_squash(project):
    project.commit({"a": LINES})
    remote = Remote(project)
    project.run(unit("a", "if [ $TRY = 1 ]; then echo new >> a; else sed -i /new/d a; fi"), gates=["true"])
    push(project)
    remote.commit("main", {"a": f"theirs\n{LINES}"})
    remote.squash(remote.branches()[""])
    project.abreast("revise", "a", "Take it back")
    assert push(project).code == 0 and remote.branches()
    assert keeps_work(project)


def test_a_revision_that_returns_to_what_landed_first_has_not_landed(project):
    branch = project.run(unit("a", "echo $((TRY % 2)) > a"), gates=["true"]).branch
    squash(project, branch)
    project.abreast("revise", "a", "The other way")
    project.commit({"a": "0\n"})
    project.abreast("revise", "a", "No, as it was")
    assert keeps_work(project)


@pytest.mark.parametrize("keys", [{}, {"commit": {"message": "feat: {summary}"}}])
def test_land_after_a_squash_takes_back_what_the_revision_does(project, keys):
    squash(project, project.run(unit("a", TAKES_BACK, writes="**"), gates=["true"], **keys).branch)
    project.abreast("revise", "a", "Remove debug")
    assert project.abreast("land").code == 0
    assert project.files("main") == {"keep"}


def test_a_line_that_a_union_merge_would_keep_has_not_been_removed(project):
    project.commit({".gitattributes": "log merge=union\n", "log": "one\ntwo\n"})
    project.run(command("log", "printf 'one\\n' > log"), gates=["true"])
    project.commit({"log": "one\ntwo\nthree\n"})
    assert keeps_work(project)
    project.commit({"log": "one\nthree\n"})
    assert not keeps_work(project)


def test_a_pull_request_whose_work_was_all_dropped_is_named(project):
    Remote(project)
    project.run(command("a", "echo > a"), gates=["true"])
    push(project)
    project.abreast("drop", "a")
    assert "so close it" in push(project).stderr


def test_work_that_was_merged_into_the_branch_below_too_late_gets_a_new_pull_request(project, gitea):
    hosted = gitea.host(project.repo)
    project.run(command("a", "echo a > a"), command("b", "echo b > b", needs=["a"]), gates=["true"])
    project.abreast("pr", "--each")
    for pull in hosted.pulls():
        hosted.squash_merge(pull.number, delete_branch=False)

    assert keeps_work(project)
    assert project.abreast("pr").report["next"] == "in review — abreast pr --sync"
    *_, new = hosted.pulls()
    assert new.base == "main"
    hosted.squash_merge(new.number)
    assert not keeps_work(project)


def test_a_unit_that_takes_back_a_siblings_work_is_stacked_on_it(project):
    remote = Remote(project)
    project.run(command("a", "echo > keep; echo > debug", writes="**"), gates=["true"], overlap="merge")
    project.abreast("add", project.plan(command("b", "rm debug; echo b > b", writes="**")))
    assert push(project, "--each").code == 0
    assert remote.files(remote.branches()["b"]) == {"keep", "b"}


@pytest.mark.parametrize("where", ["here", "on the remote"])
def test_a_unit_that_was_squashed_cannot_be_dropped(project, where):
    remote = Remote(project)
    ran = project.run(command("a", "echo > a"), command("b", "echo > b"), gates=["true"])
    if where == "here":
        project.commit({"a": "\n"})
    else:
        push(project, "--each")
        remote.squash(remote.branches()["a"])
    assert "a has landed" in abreast(project.repo, "drop", "a").stderr
    project.abreast("drop", "b")
    assert project.files(ran.branch) == {"a"}


@pytest.mark.parametrize("seen_by", ["pr", "fetch"])
def test_work_that_a_force_push_took_off_the_remote_stays(project, seen_by):
    remote = Remote(project)
    project.run(command("a", "echo > a"), gates=["true"])
    push(project)
    remote.squash(remote.branches()[""])
    push(project) if seen_by == "pr" else project.git("fetch", "-q")
    remote.git("update-ref", "refs/heads/main", "main^")
    assert keeps_work(project)
    assert push(project).report["next"] == "pushed — abreast pr" and remote.branches()


def test_work_that_is_merged_into_one_branch_is_not_in_another(project):
    remote = Remote(project)
    remote.git("branch", "release", "main")
    project.run(command("a", "echo > a"), gates=["true"])
    push(project)
    remote.squash(remote.branches()[""])
    push(project)
    assert "already" not in push(project, "--into", "release").stderr
    [branch] = remote.branches().values()
    assert remote.git("rev-parse", f"{branch}^") == remote.git("rev-parse", "release")


@pytest.mark.parametrize("how", ["drop", "each", "revise"])
def test_joining_by_hand_keeps_both_their_commit_and_what_was_taken_back(project, how):
    remote = Remote(project)
    units = [unit("a", TAKES_BACK, writes="**")]
    if how == "drop":
        units = [command("keep", "echo > keep"), command("debug", "echo > debug", needs=["keep"])]
    project.run(*units, gates=["true"], commit={"message": "feat: {summary}"})
    push(project, *(["--each"] if how == "each" else []))
    [branch] = remote.branches().values()
    remote.commit(branch, {"theirs": "x"})
    project.abreast(*(["drop", "debug"] if how == "drop" else ["revise", "a", "Remove debug"]))

    refused = push(project)
    assert refused.code == 1
    [advice] = re.findall(r"git switch .*", refused.stderr)
    subprocess.run(advice, shell=True, cwd=project.repo, check=True, stdin=subprocess.DEVNULL)

    assert remote.files(branch) == {"keep", "theirs"}
    assert push(project).code == 0
