"""The runner is killed with SIGKILL, and resumed."""

import json
import random
import subprocess
import sys
import time
from pathlib import Path

import pytest

from support.repos import abreast, wait_until
from support.runs import Project, command, unit

DYING_RUNNER = Path(__file__).with_name("dying_runner.py")
GATE = "! grep -rqs broken fixes && ! grep -qs '^<<<<<<<' list"
SHARES = 8
"""The long tests come in this many parts, so that they can run side by side."""

# Each try leaves a file of its own, and notes that only once it is written.
EACH_TRY = """
pid="$NOTES/$ABREAST_UNIT.pid"
[ -s "$pid" ] && kill -0 "$(cat "$pid")" 2>/dev/null && touch "$NOTES/two-agents"
echo $$ > "$pid"
mkdir -p "$ABREAST_UNIT"; file="$ABREAST_UNIT/try$TRY"
echo $TRY > "$file" && echo "$file" >> "$NOTES/written"
sleep "${PAUSE:-0}"
"""


def plan_of(project):
    """A plain unit, a fix, a conflict, a command that is not safe to repeat, and a second wave."""
    project.commit({"list": "start\n", ".gitignore": "*.out\n"})
    scripts = {
        "plain": "echo plain > list; echo kept > plain.out",
        "fixes": 'if [ "$ABREAST_ROLE" = fix ]; then echo fine; else echo broken; fi > fixes/state',
        "rival": """until git show "abreast/$ABREAST_RUN:list" | grep -q plain; do sleep 0.05; done
            if grep -q plain list; then echo 'plain and rival' > list; else echo rival > list; fi""",
    }
    units = [unit(label, EACH_TRY + script, [label, "list"]) for label, script in scripts.items()]
    units.append(command("appends", 'echo once >> appends; sleep "${PAUSE:-0}"', needs="plain"))
    return project.plan(
        *units, setup=["touch made-by-setup"], gates=[GATE], overlap="merge", limits={"fixes": 1}
    )


EXPECTED = {".gitignore": "*.out", "appends": "once", "fixes/state": "fine", "list": "plain and rival"}


def resume_and_check(project):
    wait_until(lambda: not project.processes(), seconds=20)
    if abreast(project.repo, "status").returncode:
        assert project.worktrees() == [], "it died before there was a run"
        return
    tries = {
        label: project.roles(label)
        for label, fate in project.abreast("status").fates.items()
        if fate == "done"
    }
    ended = project.abreast("resume")
    assert (ended.code, ended.warnings.count("moved")) == (0, 0), ended.report
    files = project.files(ended.branch)
    assert {name: project.read(ended.branch, name) for name in files if "/try" not in name} == EXPECTED
    assert set(project.note("written").split()) <= files, "work was lost"
    assert list(project.repo.glob(".git/abreast/runs/*/kept/plain/plain.out")), "an ignored file was lost"
    assert {label: project.roles(label) for label in tries} == tries, "a done unit ran again"
    assert len(project.git("rev-list", f"main..{ended.branch}").split()) == 4
    for commit in project.git("reflog", "--format=%H", ended.branch).split():
        unverified = ["git", "grep", "-q", "-e", "broken", "-e", "^<<<<<<<", commit]
        assert subprocess.run(unverified, cwd=project.repo).returncode == 1
    assert not (project.notes / "two-agents").exists()
    assert project.processes() == []
    assert len(project.git("worktree", "list").splitlines()) == 1
    assert project.worktrees() == []


def fresh(folder, monkeypatch):
    project = Project(folder)
    monkeypatch.setenv("NOTES", str(project.notes))
    return project


def die_at(project, boundary):
    arguments = [project.root / "boundaries", boundary, "run", plan_of(project)]
    return subprocess.run([sys.executable, DYING_RUNNER, *arguments], cwd=project.repo, capture_output=True)


def shares():
    return [0, *(pytest.param(share, marks=pytest.mark.full) for share in range(1, SHARES))]


@pytest.mark.parametrize("share", shares())
def test_killed_at_every_step_boundary_it_resumes_to_the_same_tree(tmp_path, monkeypatch, full, share):
    undisturbed = fresh(tmp_path / "undisturbed", monkeypatch)
    assert die_at(undisturbed, "never").returncode == 0
    resume_and_check(undisturbed)
    # Split by name, since a few boundaries depend on timing and each share makes its own list.
    boundaries = sorted((undisturbed.root / "boundaries").read_text().splitlines())
    assert {"after-commit", "after-update-ref"} <= {name.split()[-2] for name in boundaries}
    chosen = [name for name in boundaries if random.Random(name).randrange(SHARES) == share]
    killed = 0
    for number, boundary in enumerate(chosen if full else random.Random(0).sample(chosen, 3)):
        print("killing at", boundary)
        project = fresh(tmp_path / str(number), monkeypatch)
        killed += die_at(project, boundary).returncode == -9
        resume_and_check(project)
    print(f"killed at {killed} of {len(chosen)} boundaries")
    assert killed >= (0.8 * len(chosen) if full else 1)


@pytest.mark.parametrize("share", shares())
@pytest.mark.full
def test_killed_at_random_moments_it_keeps_both_promises(tmp_path, monkeypatch, full, share):
    """Each run is killed and resumed up to five times."""
    moments, kills_left, number = random.Random(share), 200 // SHARES if full else 3, 0
    monkeypatch.setenv("PAUSE", "0.1")
    while kills_left:
        project = fresh(tmp_path / str(number := number + 1), monkeypatch)
        runner = project.start("run", plan_of(project))
        wait_until(project.worktrees)
        for more_to_come in reversed(range(min(kills_left, 5))):
            time.sleep(moments.uniform(0, 1.5))
            if runner.poll() is not None:
                break
            runner.kill()
            runner.communicate()
            kills_left -= 1
            if more_to_come:
                runner = project.start("resume")
                runner.stderr.readline()
        resume_and_check(project)


@pytest.mark.parametrize("step", ["_new_worktree", "scratch_worktree"])
@pytest.mark.full
def test_killed_before_it_records_a_new_worktree_it_leaves_no_empty_folder(tmp_path, monkeypatch, step):
    project = fresh(tmp_path, monkeypatch)
    thread = "plain" if step == "_new_worktree" else project.repo.name
    assert die_at(project, f"{thread} {step} before-commit 1").returncode == -9
    assert any(not any(path.iterdir()) for path in project.root.glob(".worktrees/*"))
    resume_and_check(project)


REQUESTS = [
    ["drop", "gone"],
    ["resume", "--answer", "asks=Yes, once"],
    ["revise", "plain", "More, once"],
    ["add", "../more.json"],
    ["stop", "--unit", "late"],
    ["resume", "--retry", "late"],
]


@pytest.mark.parametrize("share", shares())
@pytest.mark.full
def test_killed_around_requests_each_that_was_accepted_applies_once(tmp_path, monkeypatch, full, share):
    """The runner is killed at a random moment of each request, and now and then the sender is."""
    moments = random.Random(share)
    for number in range(3 if full else 1):
        project = fresh(tmp_path / str(number), monkeypatch)
        asks = 'grep -q Yes "$NOTES/asks.prompt$TRY" || give_up decision "May I?"'
        scripts = {"gone": "", "plain": "", "asks": asks, "late": "await end"}
        units = [unit(label, EACH_TRY + script) for label, script in scripts.items()]
        plan = project.plan(
            *units, gates=["true"], schedule="rolling", keep_going=True, limits={"writers": 4}
        )
        more = {"units": [{"label": "more", "run": "touch more", "writes": "more"}]}
        (project.root / "more.json").write_text(json.dumps(more))
        runner = project.start("run", plan, "--wait")
        wait_until(lambda project=project: project.note("late.roles"))
        ready = {"gone": "done", "plain": "done", "asks": "blocker", "late": "running"}
        wait_until(lambda project=project, ready=ready: project.abreast("status").fates == ready)
        for arguments in REQUESTS:
            if arguments[0] == "revise":  # The drop sent it back to be verified.
                project.reach(plain="done")
            sender = project.start(*arguments)
            time.sleep(moments.uniform(0.1, 0.9))
            runner.kill()
            # Silence until it exits means accepted. Progress means that it took the run over and applied it.
            said = sender.stderr.readline()
            assert not said.startswith("abreast: "), f"{arguments} was refused: {said}"
            assert sender.poll() in (None, 0, 1), sender.communicate()
            sender.kill()
            sender.wait()
            runner = project.start("resume", "--wait")
            assert any("goes on" in line for line in runner.stderr)
        (project.notes / "end").touch()
        ended = project.finish(runner)
        assert (ended.code, ended.fates) == (
            0,
            dict.fromkeys([*scripts, "more"], "done") | {"gone": "dropped"},
        )
        kept = project.files(ended.branch) | project.files(ended.units["gone"]["branch"])
        assert set(project.note("written").split()) <= kept, "work was lost"
        assert not [name for name in project.files(ended.branch) if name.startswith("gone")]
        for label in ("asks", "plain"):
            assert project.note(f"{label}.prompt{len(project.roles(label))}").count(", once") == 1
        assert (project.abreast("land").code, (project.notes / "two-agents").exists()) == (0, False)
