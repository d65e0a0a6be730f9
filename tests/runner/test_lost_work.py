"""No work is lost, whatever an agent or the user's git does."""

import shutil
import subprocess
from pathlib import Path

import pytest

from support.repos import abreast, git
from support.runs import UNPRIVILEGED, command, executable, unit


def test_work_is_saved_without_identity_signer_or_a_willing_hook(project):
    project.git("config", "--remove-section", "user")
    project.git("config", "commit.gpgSign", "true")
    project.git("config", "gpg.program", "no-such-signer")
    executable(project.repo / ".git/hooks/pre-commit", "exit 1")
    script = """touch one "$(git rev-parse --git-path index.lock)"
        touch "$(git rev-parse --git-common-dir)/$(git symbolic-ref HEAD).lock" """
    ended = project.run(unit("one", script))
    assert (ended.code, project.files(ended.branch)) == (0, {"one"})


@pytest.mark.parametrize(
    "mess",
    [
        "git checkout -q --detach; git add one; git commit -qm detached",
        "git checkout -qb elsewhere; git add one; git commit -qm elsewhere",
        "git add one; git commit -qm x; GIT_SEQUENCE_EDITOR='echo break >>' git rebase -qi HEAD~",
        'echo junk > "$(git rev-parse --git-path index)"',
        "git branch -m renamed",
    ],
    ids=["detached", "other branch", "mid-rebase", "broken index", "renamed branch"],
)
def test_what_is_there_merges_whatever_the_agent_did_to_git(project, mess):
    ended = project.run(unit("one", f"touch one; {mess}; echo more >> README.md", "**"))
    assert (ended.code, project.files(ended.branch)) == (0, {"one"})
    assert project.read(ended.branch, "README.md").endswith("more")
    assert project.worktrees() == []


@pytest.mark.parametrize("broken", ["rm .git", "rm .git; git init -q", 'rm -r "$(git rev-parse --git-dir)"'])
def test_a_wrecked_worktree_is_a_blocker_that_says_where_the_work_is(project, broken):
    ended = project.run(
        unit("one", f"echo $TRY >> one; [ $TRY = 2 ] || {{ {broken}; }}"), unit("two", "touch two")
    )
    assert ended.fates == {"one": "wrecked", "two": "done"}
    assert ended.units["one"]["branch"] in ended.units["one"]["why"]
    assert project.read(ended.units["one"]["branch"], "one") == "1"
    assert project.read(project.abreast("resume", "--retry", "one").branch, "one") == "1\n2"


def test_what_was_committed_survives_a_deleted_worktree(project):
    ended = project.run(unit("one", 'touch one; git add one; git commit -qm x; rm -r "$PWD"'))
    assert (ended.fates, project.files(ended.units["one"]["branch"])) == ({"one": "wrecked"}, {"one"})


def test_the_commit_of_an_attempt_that_died_merges_after_one_that_did_nothing(project):
    script = "[ $TRY = 2 ] || { touch one; git add one; git commit -qm x; kill -9 $$; }"
    assert project.run(unit("one", script)).fates == {"one": "agent_error"}
    ended = project.abreast("resume", "--retry", "one")
    assert (ended.code, project.files(ended.branch)) == (0, {"one"})


def test_a_leftover_stash_is_reported_and_kept(project):
    ended = project.run(unit("one", "echo x >> README.md; git stash -q; touch one"))
    [kept] = project.git("branch", "--list", "*-one+stash-*").split()
    assert kept in ended.warnings and project.read(kept, "README.md").endswith("x")


def test_a_refused_ref_update_is_not_reported_as_merged(project):
    hook = project.repo / ".git/hooks/reference-transaction"
    executable(hook, 'test "$1" != prepared')
    ended = project.run(unit("one", "touch one"))
    assert (ended.code, ended.fates, project.files(ended.branch)) == (1, {"one": "ref_refused"}, set())
    assert project.files(ended.units["one"]["branch"]) == {"one"}
    hook.unlink()
    assert (project.files(project.abreast("resume").branch), project.roles("one")) == ({"one"}, ["work"])


def test_ignored_files_that_an_agent_wrote_are_kept_and_named(project):
    project.commit({".gitignore": "*.out\ndist/\n"})
    script = "mkdir dist; touch one dist/built dist/notes report.out"
    ended = project.run(
        unit("one", script), setup=["touch setup.out"], build=["mkdir dist; touch dist/built"], gates=["true"]
    )
    assert (project.files(ended.branch), project.worktrees()) == ({".gitignore", "one"}, [])
    [kept] = project.repo.glob(".git/abreast/runs/*/kept/one")
    assert {str(path.relative_to(kept)) for path in kept.rglob("*") if path.is_file()} == {
        "report.out",
        "dist/notes",
    }
    assert str(kept) in ended.units["one"]["notes"][0] and "report.out" in ended.units["one"]["notes"][0]


def test_an_ignored_file_that_the_agent_added_on_purpose_merges(project):
    project.commit({".gitignore": "*.log\n"})
    ended = project.run(unit("one", "mkdir one; touch one/a.log; git add -f one; git commit -qm x"))
    assert "one/a.log" in project.files(ended.branch)


def test_files_of_any_name_and_kind_arrive_as_they_were(project):
    project.commit({"one/was-folder/x": "x", "one/was-file": "x"})
    script = r"""cd one; rm -r was-folder was-file; ln -s ../README.md was-folder
        mkdir was-file; touch was-file/x
        touch -- -rf ':(glob)*' "$(printf 'new\nline')" "$(printf 'latin\351')" 'é [x]' run; chmod +x run
        git add -A; git write-tree > "$NOTES/tree"; git reset -q"""
    ended = project.run(unit("one", script), gates=["true"])
    assert (ended.code, project.git("rev-parse", f"{ended.branch}^{{tree}}")) == (
        0,
        project.note("tree").strip(),
    )


@pytest.mark.full
def test_a_path_that_another_run_has_taken_is_left_alone(project):
    first = project.run(unit("one", "echo first > one; exit 1"))
    shutil.rmtree(project.root / ".worktrees")
    project.git("worktree", "prune")
    second = project.run(unit("one", "echo second > one; exit 1"))
    worktree = Path(second.units["one"]["worktree"])
    assert str(worktree) == first.units["one"]["worktree"]
    project.abreast("resume", first.report["run"])
    assert project.read(first.units["one"]["branch"], "one") == "first"
    assert git(worktree, "branch", "--show-current") == second.units["one"]["branch"]


def test_an_edit_to_an_ignored_file_from_setup_is_kept(project):
    project.commit({".gitignore": ".env\n"})
    project.run(unit("one", "touch one; echo KEY=1 >> .env"), setup=["echo A=1 > .env"], gates=["true"])
    [kept] = project.repo.glob(".git/abreast/runs/*/kept/one/.env")
    assert kept.read_text() == "A=1\nKEY=1\n"


@pytest.mark.full
def test_new_files_in_a_tracked_folder_with_a_caches_name_are_work(project):
    project.commit({"one/node_modules/old/index.js": ""})
    ended = project.run(
        unit(
            "one",
            "mkdir one/node_modules/new node_modules; touch one/node_modules/new/index.js node_modules/x",
        )
    )
    assert project.files(ended.branch) == {"one/node_modules/old/index.js", "one/node_modules/new/index.js"}


@pytest.mark.full
def test_a_repository_made_inside_a_tracked_folder_keeps_the_worktree(project):
    project.commit({"one/file": ""})
    ended = project.run(unit("one", "echo edit > one/file; git init -q one"))
    assert (project.worktrees(), "one/.git" in ended.units["one"]["notes"][0]) == (["one-1"], True)


@pytest.mark.full
def test_a_worktree_whose_runs_folder_was_deleted_is_left_alone(project):
    project.run(unit("one", "echo $TRY >> one; [ $TRY = 2 ] || exit 1"))
    shutil.rmtree(project.repo / ".git/abreast/runs")
    assert "one-1" in abreast(project.repo, "clean").stdout
    assert project.read(project.abreast("resume", "--retry", "one").branch, "one") == "1\n2"
    assert project.worktrees() == ["one-1"]


def test_a_folder_that_takes_the_place_of_a_file_is_saved_when_nothing_else_is_new(project):
    project.commit({"one/util": "x", ".gitignore": "*.out\n"})
    ended = project.run(unit("one", "cd one; rm util; mkdir util; touch util/part util/notes.out"))
    assert project.files(ended.branch) == {".gitignore", "one/util/part"}
    assert list(project.repo.glob(".git/abreast/runs/*/kept/one/one/util/notes.out"))


def test_an_ignored_file_is_kept_though_a_gate_makes_one_of_that_name(project):
    project.commit({".gitignore": "*.db\ndist/\n"})
    build = "mkdir dist; for n in $(seq 300); do echo $$ > dist/$n; done"
    ended = project.run(unit("one", f"touch one; echo rows > z.db; {build}"), gates=[f"touch z.db; {build}"])
    [kept] = project.repo.glob(".git/abreast/runs/*/kept/one")
    assert ((kept / "z.db").read_text(), len(list(kept.glob("dist/*")))) == ("rows\n", 300)
    [note] = ended.units["one"]["notes"]
    assert "z.db" in note and "dist/" in note and "dist/1" not in note


@pytest.mark.full
def test_an_ignored_folder_that_cannot_be_read_keeps_its_worktree(project):
    project.commit({".gitignore": "out/\n"})
    script = "touch a; mkdir -p out/shut; echo 1 > out/open; echo 2 > out/shut/file; chmod 0 out/shut"
    plan = project.plan(command("a", script), sandbox="off")

    subprocess.run([*UNPRIVILEGED, "abreast", "run", plan], cwd=project.repo, check=True)

    (shut,) = project.root.glob(".worktrees/a-*/out/shut")
    shut.chmod(0o700)
    assert (shut / "file").read_text() == "2\n"
