"""Changes that git and the disk disagree on only in part: in some lines, or in a submodule."""

import subprocess

import pytest

from support.repos import commit, git, make_repo
from support.runs import command, unit

pytestmark = pytest.mark.full

COMMIT = "git add -A; git commit -qm step"
MERGE = 'git merge -q "abreast/$ABREAST_RUN"'
TOP = "{ echo top; seq 2 30; } > long"
BOTTOM = "{ seq 29; echo bottom; } > long"


def with_submodule(project):
    """Returns a published commit that is newer than the one it is pinned to."""
    lib = make_repo(project.root / "lib")
    project.git("-c", "protocol.file.allow=always", "submodule", "add", "-q", str(lib), "lib")
    project.git("commit", "-qm", "Add lib")
    return commit(lib, {"newer": ""})


@pytest.mark.parametrize(
    ("script", "fate"),
    [
        (f"git switch -q --detach; {TOP}; {COMMIT}; git switch -q -", "unclear"),
        (f"{TOP}; {COMMIT}; git reset -q --hard HEAD~", "done"),
        (f"{TOP}; {COMMIT}; {BOTTOM}; git commit -qa --amend -m again", "done"),
    ],
    ids=["forgotten", "discarded", "amended"],
)
def test_a_commit_is_kept_though_its_file_was_edited_again(project, script, fate):
    project.commit({"long": "".join(f"{n}\n" for n in range(1, 31))})
    assert project.run(command("one", f"{script}; {BOTTOM}", "long")).fates == {"one": fate}
    assert "+top" in project.git("log", "--branches", "--patch", "--format=")


@pytest.mark.parametrize(
    ("then", "fate"), [(BOTTOM, "unclear"), ("git stash apply; echo 31 >> long", "done")]
)
def test_a_stash_is_missed_though_its_file_was_edited_again(project, then, fate):
    project.commit({"long": "".join(f"{n}\n" for n in range(1, 31))})
    assert project.run(command("one", f"{TOP}; git stash; {then}", "long")).fates == {"one": fate}


def test_files_that_were_removed_and_generated_again_are_no_doubt(project):
    project.commit({"gen/same": "same", "gen/stale": ""})
    ended = project.run(command("gen", "git rm -rq gen; mkdir gen; printf same > gen/same; touch gen/new"))
    assert (ended.code, project.files(ended.branch)) == (0, {"gen/same", "gen/new"})


@pytest.mark.parametrize("then", ["true", COMMIT], ids=["left", "committed"])
def test_merging_the_runs_branch_does_not_move_a_submodule_back(project, then):
    newer = with_submodule(project)
    early = unit("early", f"await on; git -C lib checkout -q {newer}; touch early", ["lib", "early"])
    late = unit("late", f'touch late "$NOTES/on"; await_merge early; {MERGE}; {then}', "**")
    ended = project.run(early, late, overlap="merge")
    assert (ended.fates["late"], project.git("rev-parse", f"{ended.branch}:lib")) == ("unclear", newer)

    worktree = ended.units["late"]["worktree"]
    git(worktree, "checkout", ended.branch, "--", "lib")
    git(worktree, "submodule", "update")
    ended = project.abreast("resume")
    assert (ended.code, project.git("rev-parse", f"{ended.branch}:lib")) == (0, newer)


def test_merging_the_runs_branch_does_not_drop_what_looks_like_a_cache(project):
    script = "await on; mkdir -p data/node_modules; touch early data/node_modules/a"
    late = unit("late", f'touch late "$NOTES/on"; await_merge early; {MERGE}', "**")
    ended = project.run(unit("early", script, ["early", "data/node_modules"]), late, overlap="merge")
    assert "data/node_modules/a" in project.files(ended.branch)


@pytest.mark.parametrize("script", ["git update-index --cacheinfo 160000,{},lib", "git rm -q --cached lib"])
def test_a_submodule_that_changed_in_the_index_alone_is_held(project, script):
    script = script.format(with_submodule(project))
    ended = project.run(command("one", f"{script}; git commit -qm lib; touch one", "**"))
    assert ended.fates == {"one": "unclear"} and "lib" in ended.units["one"]["why"]


def test_a_submodule_can_become_a_plain_folder(project):
    with_submodule(project)
    ended = project.run(command("one", "git rm -qf lib; mkdir lib; touch lib/own", "**"), gates=["true"])
    assert (ended.code, project.files(ended.branch)) == (0, {".gitmodules", "lib/own"})
    assert (project.abreast("land").code, (project.repo / "lib/own").exists()) == (0, True)


def test_landing_does_not_delete_what_is_in_a_submodule(project):
    with_submodule(project)
    project.run(command("one", "git rm -qf lib; touch lib", "**"), gates=["true"])
    (project.repo / ".git/modules/lib/info/exclude").write_text("mine\n")
    (project.repo / "lib/mine").write_text("mine")
    assert (project.abreast("land").code, (project.repo / "lib/mine").read_text()) == (1, "mine")
    subprocess.run("mv lib ../old-lib; mkdir lib", shell=True, cwd=project.repo, check=True)
    assert (project.abreast("land").code, (project.repo / "lib").is_file()) == (0, True)
