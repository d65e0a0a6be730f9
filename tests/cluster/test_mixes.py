"""Workers together with a person's own git, a careless agent and the other features: no work is lost."""

import os
import shutil
import signal
import subprocess
from contextlib import closing
from pathlib import Path

import pytest

from support.cluster import TOOLS, Cluster, Host
from support.repos import abreast, commit, git, wait_until, write_files
from support.runs import UNPRIVILEGED, command, executable, unit

pytestmark = [pytest.mark.full, pytest.mark.timeout(400)]


@pytest.fixture
def cluster(project):
    with closing(Cluster(project.root / "cluster", {"NOTES": str(project.notes)})) as made:
        yield made.start("far")


def await_snapshot(project, label, text):
    wait_until(lambda: f"+{text}" in abreast(project.repo, "diff", label).stdout)


def branch(project, ending):
    return project.git("branch", "--list", f"*{ending}", "--format=%(refname:short)")


def tell(project, name):
    (project.notes / name).touch()


@pytest.mark.parametrize("leaves_in_time", [True, False])
def test_a_commit_on_a_branch_that_is_checked_out_undoes_nothing_that_came_home(
    project, cluster, leaves_in_time
):
    script = "mkdir a; echo one > a/1; await second; echo two > a/2; await third; echo three > a/3"
    runner = project.start("run", project.plan(unit("a", script), gates=["true"], workers=cluster.address))
    await_snapshot(project, "a", "one")
    project.git("worktree", "add", folder := project.root / "by-hand", branch(project, "-a"))
    tell(project, "second")
    wait_until(lambda: branch(project, "+newer"))
    commit(folder, {"a/mine": "mine\n"})
    if leaves_in_time:
        project.git("worktree", "remove", folder)
    tell(project, "third")
    ended = project.finish(runner)
    if not leaves_in_time:
        assert "is checked out" in ended.units["a"]["why"]
        project.git("worktree", "remove", folder)
        ended = project.abreast("resume")

    assert (ended.code, project.files(ended.branch)) == (0, {"a/1", "a/2", "a/3"})
    assert project.files(aside := branch(project, "+moved-*")) == {"a/1", "a/mine"}
    assert (ended.warnings.count(aside), branch(project, "+newer")) == (1, "")


def test_edits_in_the_worktrees_of_a_stopped_run_count_when_it_moves_to_workers(project, cluster):
    wait = 'echo > "$NOTES/$ABREAST_UNIT"; until [ -e "$NOTES/go" ]; do sleep 0.1; done'
    units = command("a", f"echo run >> a; {wait}"), unit("b", f"echo agent >> b; {wait}")
    runner = project.start("run", project.plan(*units, gates=["true"]))
    project.await_note("a"), project.await_note("b")
    runner.send_signal(signal.SIGINT)
    project.finish(runner)
    edited, stashed = sorted(project.root.glob(".worktrees/*"))
    (edited / "a").write_text("mine\n")
    (stashed / "b").write_text("mine\n")
    git(stashed, "stash")
    tell(project, "go")

    ended = project.abreast("resume", "--workers", cluster.address)
    assert (ended.fates, project.read(ended.branch, "a")) == ({"a": "done", "b": "unclear"}, "mine\nrun")

    assert str(stashed) in ended.units["b"]["advice"]
    git(stashed, "stash", "pop")
    ended = project.abreast("resume")
    assert (ended.code, project.read(ended.branch, "b").split()[0]) == (0, "mine")


def test_a_repository_that_an_agent_made_in_place_of_its_own_comes_home(project, cluster):
    script = """
        rm .git; git init -q .; echo draft > a; git add a
        git -c user.name=A -c user.email=a@example.com commit -qm Draft; echo final > a
    """
    ended = project.run(unit("a", script), sandbox="off", workers=cluster.address)

    assert (ended.fates, project.read(ended.units["a"]["branch"], "a")) == ({"a": "wrecked"}, "final")
    (kept,) = project.repo.glob(".git/abreast/runs/*/kept/a/git-*")
    assert project.git(f"--git-dir={kept}", "show", "HEAD:a") == "draft"


@pytest.mark.parametrize("sandbox", ["off", "strict"])
def test_the_last_snapshot_outlasts_a_deleted_worktree(project, cluster, sandbox):
    script = 'echo precious > a; await go; rm -rf "$PWD"; sleep 6'
    runner = project.start("run", project.plan(unit("a", script), sandbox=sandbox, workers=cluster.address))
    await_snapshot(project, "a", "precious")
    tell(project, "go")
    ended = project.finish(runner)

    assert project.read(aside := branch(project, "+snapshot-1"), "a") == "precious"
    assert (ended.fates, aside in ended.warnings) == ({"a": "wrecked"}, True)


def test_a_snapshot_after_a_reset_does_not_replace_an_earlier_attempts_work(project, cluster):
    script = """
        mkdir -p a
        if [ $TRY = 1 ]; then echo first > a/1; give_up decision "Which?"; fi
        git reset -q --hard main; mkdir -p a; echo second > a/2; await go
    """
    project.run(unit("a", script), workers=cluster.address)
    runner = project.start("resume", "--answer", "a=This")

    assert project.files(wait_until(lambda: branch(project, "+snapshot-2"))) == {"a/2"}
    assert project.files(branch(project, "-a")) == {"a/1"}
    tell(project, "go")
    assert project.files(project.finish(runner).branch) == {"a/2"}
    assert project.files(branch(project, "+kept-*")) == {"a/1"}


def test_a_run_that_comes_back_after_a_crash_says_what_stays_on_the_worker(project, cluster):
    script = '[ $TRY = 1 ] || finish; echo early > a; echo "$PWD" > "$NOTES/where"; await never'
    runner = project.start("run", project.plan(unit("a", script), gates=["true"], workers=cluster.address))
    await_snapshot(project, "a", "early")
    runner.kill()
    runner.communicate()

    ended = project.abreast("resume", "--workers", "none")

    assert (ended.code, project.read(ended.branch, "a")) == (0, "early")
    assert f"stays there in {project.note('where').strip()}," in ended.warnings


def test_a_large_file_that_was_regenerated_there_comes_home(project, cluster, monkeypatch):
    monkeypatch.setenv("PATH", f"{TOOLS / 'git-lfs'}{os.pathsep}{os.environ['PATH']}")
    project.git("lfs", "install", "--local")
    project.commit({".gitattributes": "*.bin filter=lfs -text\n", "list.bin": "none\n"})

    ended = project.run(
        *(command(x, f"touch {x}.part; ls *.part > list.bin", [f"{x}.part", "list.bin"]) for x in "ab"),
        gates=["true"],
        regenerate={"list.bin": "ls *.part > list.bin"},
        options=["--land"],
        workers=cluster.address,
    )

    assert (ended.code, (project.repo / "list.bin").read_text()) == (0, "a.part\nb.part\n")


def test_the_first_large_file_of_a_repository_goes_to_lfs(project, cluster, monkeypatch):
    monkeypatch.setenv("PATH", f"{TOOLS / 'git-lfs'}{os.pathsep}{os.environ['PATH']}")
    project.git("lfs", "install", "--local")
    project.commit({".gitattributes": "*.bin filter=lfs -text\n"})

    project.run(
        command("a", "echo large > a.bin", "a.bin"),
        gates=["true"],
        options=["--land"],
        workers=cluster.address,
    )

    assert project.read("main", "a.bin").startswith("version https://git-lfs")
    assert (project.repo / "a.bin").read_text() == "large\n"


def test_unclear_work_is_held_though_the_runner_is_killed_as_it_arrives(project, cluster, monkeypatch):
    has_arrived = f"ls {project.repo}/.git/abreast/runs/*/units/a/1/ended.json >/dev/null 2>&1"
    executable(
        project.root / "bin/git",
        f"""if {has_arrived}; then echo > "$NOTES/arrived"; until [ -e "$NOTES/go" ]; do sleep 0.1; done; fi
        exec {shutil.which("git")} "$@" """,
    )
    project.commit({"a": "old\n"})
    plan = project.plan(unit("a", "echo new > a; git stash -q"), workers=cluster.address)
    with monkeypatch.context() as patch:
        patch.setenv("PATH", f"{project.root / 'bin'}{os.pathsep}{os.environ['PATH']}")
        runner = project.start("run", plan)
    project.await_note("arrived")
    runner.kill()
    runner.wait()
    tell(project, "go")

    assert project.abreast("resume", "--workers", "none").fates == {"a": "unclear"}


def test_ignored_files_that_a_worker_cannot_read_stay_there(project, cluster):
    cluster.kill(cluster.workers["far"].process)
    cluster.start_workers("plain", hosts={"plain": Host(enter=UNPRIVILEGED)})
    project.commit({".gitignore": "*.out\n"})
    script = 'touch a; echo one > open.out; echo two > shut.out; chmod 0 shut.out; pwd > "$NOTES/where"'

    ended = project.run(unit("a", script), sandbox="off", workers=cluster.address)

    assert (ended.fates, "shut.out could not be read" in ended.warnings) == ({"a": "done"}, True)
    assert Path(project.note("where").strip(), "shut.out").stat().st_size == 4
    assert [file.name for file in project.repo.glob(".git/abreast/runs/*/kept/a/*")] == ["open.out"]


def test_a_hidden_test_that_cannot_be_read_is_not_left_out(project, cluster):
    write_files(hidden := project.root / "hidden", {"easy.sh": "true", "hard.sh": "test ! -e a"})
    (hidden / "hard.sh").chmod(0)
    gate = {"run": "for test in hidden/*.sh; do sh $test || exit; done", "hidden": str(hidden)}
    plan = project.plan(command("a", "touch a"), gates=[gate], sandbox="off", workers=cluster.address)

    done = subprocess.run(
        [*UNPRIVILEGED, "abreast", "run", plan], cwd=project.repo, capture_output=True, text=True
    )

    assert done.returncode and "hard.sh" in done.stdout + done.stderr
    assert "a" not in project.files(project.abreast("status").branch)
