"""What the machine, or its user, does to a run is never held against a unit."""

import json
import os
import shutil
import subprocess
import sys

import pytest

from abreast import shortage
from support.repos import abreast, wait_until
from support.runs import command, executable

CANNOT_FORK = 'test -e "$NOTES/mended" || { echo "sh: 1: Cannot fork" >&2; exit 2; }'


def awaits(name):
    return f'until [ -e "$NOTES/{name}" ]; do sleep 0.05; done'


def delete_verification_worktrees(project):
    found = list(project.root.glob(".worktrees/_verify*"))
    assert found
    for folder in found:
        shutil.rmtree(folder)
    (project.notes / "deleted").touch()


@pytest.mark.full
def test_a_verification_worktree_that_was_deleted_is_made_again(project):
    later = command("two", f"touch two; {awaits('deleted')}")
    runner = project.start("run", project.plan(command("one", "touch one"), later, gates=["true"]))
    wait_until(lambda: project.abreast("status").fates.get("one") == "done" if project.worktrees() else False)
    delete_verification_worktrees(project)
    assert (project.finish(runner).fates, project.worktrees()) == ({"one": "done", "two": "done"}, [])


@pytest.mark.full
@pytest.mark.parametrize(("check", "fate"), [("test -e README.md", "done"), ("test ! -e one", "gate")])
def test_a_gate_whose_worktree_is_deleted_under_it_counts_for_nothing(project, check, fate):
    gate = f'test ! -e one || {{ echo up > "$NOTES/up"; {awaits("deleted")}; }}; {check}'
    runner = project.start("run", project.plan(command("one", "touch one"), gates=[gate]))
    project.await_note("up")
    delete_verification_worktrees(project)
    assert project.finish(runner).fates == {"one": fate}


@pytest.mark.full
def test_work_that_makes_a_gate_delete_its_worktree_fails(project):
    gate = 'test ! -e one || { rm -rf "$PWD"; exit 1; }'
    assert project.run(command("one", "touch one"), gates=[gate], sandbox="off").fates == {"one": "gate"}


def run_after(project, preparation, plan):
    program = f"import resource, threading; {preparation}; from abreast.cli import main; main()"
    argv = [sys.executable, "-c", program, "run", plan, "--json"]
    done = subprocess.run(argv, cwd=project.repo, capture_output=True, text=True)
    assert "Traceback" not in done.stderr, done.stderr
    return done


@pytest.mark.full
@pytest.mark.parametrize("who", ["unit", "gate"])
def test_a_command_that_cannot_fork_near_the_limit_blocks_for_the_machine(project, who):
    # The limit does not bind root, so the shell's words are played.
    run, gate = (CANNOT_FORK, "true") if who == "unit" else ("true", f"test ! -e one || {CANNOT_FORK}")
    plan = project.plan(command("one", f"touch one; {run}"), gates=[gate])
    lower = (
        "import os, psutil; ours = (p.info for p in psutil.process_iter(['uids', 'num_threads']));"
        "most = 200 + sum(p['num_threads'] or 1 for p in ours if p['uids'].real == os.getuid());"
        "resource.setrlimit(resource.RLIMIT_NPROC, (most, most))"
    )
    [blocker] = json.loads(run_after(project, lower, plan).stdout)["blockers"]
    assert (blocker["reason"], "ulimit -u" in blocker["why"]) == ("machine", True)
    (project.notes / "mended").touch()
    assert project.abreast("resume").fates == {"one": "done"}


def test_the_words_alone_do_not_excuse_a_command(monkeypatch):
    monkeypatch.setattr(shortage, "_spare_under_each_limit", lambda: [30_000])
    assert shortage.require_processes("sh: 1: Cannot fork") is None
    monkeypatch.setattr(shortage, "_spare_under_each_limit", lambda: [30_000, 3])
    assert shortage.require_processes("1 failed") is None
    with pytest.raises(OSError, match="ulimit -u"):
        shortage.require_processes("bash: fork: retry: Resource temporarily unavailable")


@pytest.mark.full
@pytest.mark.parametrize("threads", [0, 2, 3])
def test_a_runner_that_gets_no_thread_says_so_and_resumes(project, threads):
    plan = project.plan(
        command("one", "touch one"), command("two", "touch two"), gates=["true"], notify="true"
    )
    # The system refuses a thread whose stack can't be mapped in the same way.
    refuse = (
        "import itertools; count, start = itertools.count(), threading.Thread.start; threading.Thread.start ="
        f" lambda thread: (next(count) == {threads} and threading.stack_size(2**60), start(thread))"
    )
    done = run_after(project, refuse, plan)
    assert (done.returncode, "ulimit -u" in done.stderr) == (1, True), done.stderr
    assert project.abreast("resume").fates == {"one": "done", "two": "done"}


@pytest.mark.full
def test_no_gate_passes_thanks_to_what_an_interrupted_one_left(project, monkeypatch):
    for role in ("AUTHOR", "COMMITTER"):  # So that the same commit is verified twice.
        monkeypatch.setenv(f"GIT_{role}_DATE", "2020-01-01T00:00:00Z")
    mends = f'echo good > one; echo up > "$NOTES/up"; {awaits("again")}; exit 1'
    gate = f"! grep -qs bad one || {{ {mends}; }}"
    runner = project.start("run", project.plan(command("one", "echo bad > one"), gates=[gate]), "--wait")
    project.await_note("up")
    assert abreast(project.repo, "stop", "--unit", "one").returncode == 0
    project.reach(one="stopped")
    (project.notes / "again").touch()
    abreast(project.repo, "resume", "--verify", "one")
    wait_until(lambda: project.abreast("status").fates["one"] in ("gate", "done"))
    abreast(project.repo, "stop")
    assert project.finish(runner).fates == {"one": "gate"}


@pytest.mark.full
def test_a_git_that_is_killed_has_not_answered_no(project, monkeypatch):
    """As when memory runs out. Here it is asked which branches a unit has made."""
    dies = 'case "$*" in *--git-dir=*symref*) test -e "$NOTES/mended" || kill -9 $$;; esac'
    executable(project.root / "bin/git", f'{dies}\nexec {shutil.which("git")} "$@"')
    monkeypatch.setenv("PATH", f"{project.root / 'bin'}:{os.environ['PATH']}")
    side = "git branch idea $(git commit-tree -p HEAD -m 'An idea' 'HEAD^{tree}')"
    fates = project.run(command("one", f"touch one; {side}"), gates=["true"]).fates
    (project.notes / "mended").touch()
    assert project.abreast("resume").fates == {"one": "done"}
    assert ("An idea" in project.git("log", "--all", "--format=%s"), fates) == (True, {"one": "machine"})
