"""What only a cluster has: its check, its slots, a worker's own CLI, and moving a run on and off it."""

import json
import shutil
import socket
from contextlib import closing
from pathlib import Path

import pytest

from support.cluster import Cluster
from support.model import bus, finish, read, shell, write
from support.repos import abreast, wait_until, write_files
from support.runs import command, executable, unit

pytestmark = [pytest.mark.full, pytest.mark.timeout(400)]


@pytest.fixture
def cluster(project):
    with closing(Cluster(project.root / "cluster", {"NOTES": str(project.notes)})) as made:
        made.start_scheduler()
        yield made


def refusal(project, *units, **keys):
    ended = project.run(*units, **keys)
    assert (ended.code, project.git("branch", "--format=%(refname:short)")) == (2, "main")
    return ended.report["error"]


def test_claude_works_on_the_worker_that_has_it_and_its_hook_denies_an_edit(
    project, cluster, model, cli_env, monkeypatch
):
    project.commit({"shared.txt": "start\n"})
    cluster.start_workers("bare")
    script = model.script(
        read("shared.txt"),
        write("shared.txt", "taken\n"),
        shell("cat shared.txt; echo $WORKER"),
        bus("manta.broadcast", event_type="blocker", payload={"text": "from afar"}),
        write("mine/work.txt", "fine\n"),
        finish("Did it", evidence=[{"command": "true", "last_line": ""}]),
    )
    task = {"label": "mine", "prompt": script.prompt, "writes": "mine"}
    # Only one worker has the program and a login. The user's machine has neither.
    programs = project.root / "bin"
    programs.mkdir()
    for name in ("git", "abreast"):
        (programs / name).symlink_to(shutil.which(name))
    monkeypatch.setenv("PATH", str(programs))
    assert "has no worker that can run `claude`" in refusal(project, task, workers=cluster.address)
    cluster.start_workers("able", env={name: value for name, value in cli_env.items() if name != "HOME"})

    ended = project.run(task, gates=["true"], workers=cluster.address)

    assert (ended.code, project.files(ended.branch)) == (0, {"shared.txt", "mine/work.txt"})
    assert "outside your scope" in script.results[1]
    assert "start\\nable" in script.results[2]
    assert "from afar" in json.dumps(ended.report)
    assert ended.units["mine"]["cost_usd"] > 0
    assert "mine/work.txt" in abreast(project.repo, "logs", "mine").stdout

    checked = abreast(project.repo, "doctor", "--workers", cluster.address)
    lines = [line.split()[:2] for line in checked.stdout.splitlines()]
    assert (checked.returncode, lines.count(["ok", "worker"]), lines.count(["ok", "sandbox"])) == (0, 2, 2)
    assert sorted(verdict for verdict, subject in lines if subject == "claude") == ["note", "ok"]


def test_a_cluster_that_cannot_do_the_work_is_named_before_anything_starts(project, cluster):
    task = command("one", "touch one")
    with socket.socket() as unheard:
        unheard.bind(("127.0.0.1", 0))
        address = f"tcp://127.0.0.1:{unheard.getsockname()[1]}"
        assert f"Nothing listens at {address}" in refusal(project, task, workers=address)
    assert "needs a certificate" in refusal(project, task, workers=cluster.address.replace("tcp", "tls"))
    assert "has no workers" in refusal(project, task, workers=cluster.address)

    executable(project.root / "old/git", "echo git version 2.20.0")
    cluster.start_workers("old", env={"PATH": str(project.root / "old")})
    assert "too old" in refusal(project, task, workers=cluster.address)
    checked = abreast(project.repo, "doctor", "--workers", cluster.address)
    assert (checked.returncode, "too old" in checked.stdout) == (1, True)


def test_a_part_that_lacks_abreast_or_dask_or_has_another_version_is_named(project, cluster, monkeypatch):
    def with_first_on_path(name, files):
        write_files(project.root / name, files)
        return {"PYTHONPATH": str(project.root / name)}

    task, absent = command("one", "touch one"), "raise ModuleNotFoundError('It is not here')"
    without = with_first_on_path("without", {"abreast/__init__.py": absent})
    older = with_first_on_path(
        "older", {"abreast-0.0.1.dist-info/METADATA": "Name: abreast\nVersion: 0.0.1\n"}
    )
    cluster.start_workers("a", env=without)
    cluster.start_workers("b", env=older)
    said = refusal(project, task, workers=cluster.address)
    assert "It can't load abreast" in said
    assert "It has abreast 0.0.1" in said

    cluster.env |= without
    cluster.start_scheduler()
    assert "scheduler at" in (said := refusal(project, task, workers=cluster.address))
    assert "can't load abreast" in said

    monkeypatch.setenv("PYTHONPATH", with_first_on_path("no-dask", {"distributed.py": absent})["PYTHONPATH"])
    assert "its `cluster` extra" in refusal(project, task, workers=cluster.address)
    assert project.run(task).fates == {"one": "done"}


def test_a_worker_without_a_sandbox_is_reported_and_will_not_do_for_strict(project, cluster):
    (programs := project.root / "bin").mkdir()
    for name in ("git", "touch"):
        (programs / name).symlink_to(shutil.which(name))
    cluster.start_workers("open", env={"PATH": str(programs)})
    task = command("one", "touch one")

    assert "needs a sandbox" in refusal(project, task, sandbox="strict", workers=cluster.address)
    ended = project.run(task, gates=["true"], workers=cluster.address)
    assert (ended.code, "has no sandbox" in ended.warnings) == (0, True)


def test_a_worker_takes_no_more_than_the_places_that_it_declares(project, cluster):
    cluster.start_workers("narrow", slots=4, options=("--resources", "abreast=1"))
    alone = 'mkdir "$NOTES/busy" && sleep 1 && touch "$ABREAST_UNIT" && rmdir "$NOTES/busy"'

    ended = project.run(*(command(label, alone) for label in "abc"), workers=cluster.address)

    assert ended.fates == dict.fromkeys("abc", "done")


def test_a_conversation_goes_on_there_but_cannot_be_opened(project, cluster):
    cluster.start_workers("one", "two")
    script = """
        echo "$WORKER $ABREAST_SESSION" >> "$NOTES/sessions"; touch ask
        [ $TRY = 2 ] || say '{"status": "blocked", "summary": "No", "session": "talk",
            "blocker": {"kind": "decision", "claim": "Which?"}}'
    """
    assert project.run(unit("ask", script), gates=["true"], workers=cluster.address).fates == {
        "ask": "blocker"
    }
    opened = abreast(project.repo, "open", "ask")
    assert (opened.returncode, "on a worker" in opened.stderr) == (2, True)

    assert project.abreast("resume", "--answer", "ask=This").code == 0
    first, second = (line.split() for line in project.note("sessions").splitlines())
    assert second == [*first, "talk"]


def test_a_run_moves_to_workers_and_back(project, cluster):
    cluster.start_workers("far")
    script = 'echo "${WORKER:-here}" >> trail; [ $TRY = 3 ] || give_up decision "Where next?"'
    project.run(unit("trail", script), gates=["true"])

    project.abreast("resume", "--answer", "trail=Away", "--workers", cluster.address)
    assert project.worktrees() == []
    ended = project.abreast("resume", "--answer", "trail=Back", "--workers", "none")

    assert (ended.code, project.read(ended.branch, "trail")) == (0, "here\nfar\nhere")


def test_what_no_commit_can_hold_comes_home_and_stays_there_too(project, cluster):
    cluster.start_workers("far")
    script = "mkdir nest; touch nest/file; git init -q nest/inner; echo deep > nest/inner/file"

    ended = project.run(unit("nest", script), gates=["true"], workers=cluster.address)

    assert [
        file.read_text() for file in project.repo.glob(".git/abreast/runs/*/kept/nest/nest/inner/file")
    ] == ["deep\n"]
    place = next(line for line in ended.warnings.splitlines() if "stays" in line).split()[0]
    assert Path(place, "nest/inner/file").exists()


def test_snapshots_leave_the_agent_alone_and_a_second_run_sends_only_what_is_new(project, cluster):
    cluster.start_workers("far")
    project.commit({f"file{number}": f"{number}\n" for number in range(150)})
    script = """
        echo draft > work; git add work; await go
        git status --porcelain > "$NOTES/status"; git rm -qf work; touch work2
    """
    runner = project.start("run", project.plan(unit("work", script, "work*"), workers=cluster.address))
    wait_until(lambda: "+draft" in abreast(project.repo, "diff", "work").stdout)
    (project.notes / "go").touch()
    ended = project.finish(runner)

    assert project.note("status") == "A  work\n"
    assert project.git("diff", "--name-only", "main", ended.branch) == "work2"
    assert "+draft" in project.git("log", "-p", ended.units["work"]["branch"])

    (store,) = cluster.workers["far"].folder.glob("repos/*/objects")
    before = set(store.glob("*/*"))
    project.commit({"file0": "changed\n"})
    project.run(command("more", "true"), workers=cluster.address)
    assert len(set(store.glob("*/*")) - before) == 3  # A commit, a tree and a file.


def test_a_snapshot_from_the_middle_of_a_git_step_does_not_become_the_units_work(project, cluster):
    cluster.start_workers("far")
    project.commit({"work": "old\n"})
    script = "echo new > work; await stash; git stash -q; await pop; git stash pop -q"
    runner = project.start("run", project.plan(unit("work", script), workers=cluster.address))

    def aside():
        return project.git("branch", "--list", "*+snapshot-1")

    wait_until(lambda: "+new" in abreast(project.repo, "diff", "work").stdout)
    (project.notes / "stash").touch()
    wait_until(aside)
    assert "+new" in abreast(project.repo, "diff", "work").stdout
    (project.notes / "pop").touch()

    assert (project.read(project.finish(runner).branch, "work"), aside()) == ("new", "")
