"""Stopping, killing and racing runners."""

import signal
import subprocess
import time

import psutil
import pytest

from support.repos import abreast, wait_until
from support.runs import command, executable, unit

LINGERS = 'echo $TRY >> one; echo up > "$NOTES/up"; [ $TRY = 2 ] || { setsid sleep 600 & sleep 600; }'


def test_a_unit_that_ends_leaves_no_process(project):
    ended = project.run(
        unit("one", "touch one; sleep 600 & setsid sleep 600 &"), gates=["setsid sleep 600 &"]
    )
    assert (ended.code, project.processes()) == (0, [])


@pytest.mark.parametrize("how", ["ctrl-c", "term", "stop"])
def test_a_stopped_run_saves_its_work_and_resumes(project, how):
    runner = project.start("run", project.plan(unit("one", LINGERS)))
    project.await_note("up")
    if how == "stop":
        assert project.abreast("stop").outcome == "interrupted"
    else:
        runner.send_signal(signal.SIGINT if how == "ctrl-c" else signal.SIGTERM)
    ended = project.finish(runner)
    assert (ended.code, ended.outcome, project.processes()) == (130, "interrupted", [])
    assert project.read(ended.units["one"]["branch"], "one") == "1"
    assert project.read(project.abreast("resume").branch, "one") == "1\n2"


def test_agents_end_within_five_seconds_of_the_runners_death(project):
    runner = project.start("run", project.plan(unit("one", f"trap '' TERM; {LINGERS}")))
    project.await_note("up")
    runner.kill()
    wait_until(lambda: not project.processes(), seconds=5)
    assert project.abreast("status").outcome == "interrupted"
    assert project.read(project.abreast("stop").units["one"]["branch"], "one") == "1"


@pytest.mark.full
def test_a_run_has_one_runner(project):
    script = 'echo up > "$NOTES/up$TRY"; await go; touch one'
    first = project.start("run", project.plan(unit("one", script)))
    project.await_note("up1")
    assert project.abreast("status").outcome == "running"
    assert "still going" in abreast(project.repo, "clean").stdout
    first.kill()
    rivals = [project.start("resume"), project.start("resume")]
    project.await_note("up2")
    wait_until(lambda: any(rival.poll() is not None for rival in rivals))
    (project.notes / "go").touch()
    assert sorted(project.finish(rival).code for rival in rivals) == [0, 2]
    assert project.roles("one") == ["work", "work"]


@pytest.mark.full
def test_two_runs_make_sixteen_worktrees_at_once(project):
    plan = project.plan(
        *(command(label, f"touch {label}") for label in "abcdefgh"), limits={"units": 8, "writers": 8}
    )
    runs = [project.finish(runner) for runner in [project.start("run", plan), project.start("run", plan)]]
    assert [project.files(ended.branch) for ended in runs] == [set("abcdefgh")] * 2
    expected = {
        "main",
        *(ended.branch for ended in runs),
        *(u["branch"] for e in runs for u in e.units.values()),
    }
    assert set(project.git("branch", "--format=%(refname:short)").split()) == expected
    assert project.worktrees() == [] and len(project.git("worktree", "list").splitlines()) == 1


@pytest.mark.full
def test_watching_disturbs_no_agent_that_commits_all_the_time(project, full):
    script = f"""for n in $(seq {200 if full else 40}); do
        echo $n > one; git add one && git commit -qm $n || exit 1; done"""
    runner = project.start("run", project.plan(unit("one", script)))
    project.await_note("one.roles")
    while runner.poll() is None:
        for look in (["status"], ["diff", "one"]):
            assert abreast(project.repo, *look).returncode == 0
        time.sleep(0.1)
    assert project.finish(runner).code == 0


@pytest.mark.full
def test_when_nothing_more_can_be_written_it_says_where_the_work_is_and_resumes_later(project):
    """A limit of no bytes on the runner's files stands in for a full disk, which only root could make."""
    runner = project.start("run", project.plan(unit("one", 'touch one; echo up > "$NOTES/up"; await full')))
    project.await_note("up")
    psutil.Process(runner.pid).rlimit(psutil.RLIMIT_FSIZE, (0, 0))
    (project.notes / "full").touch()
    ended = project.finish(runner)
    assert ended.code == 1 and "worktrees" in ended.stderr and "abreast resume" in ended.stderr
    assert (project.files(project.abreast("resume").branch), project.roles("one")) == ({"one"}, ["work"])


@pytest.mark.parametrize("redirection", [">&-", "2>&-", "<&- >&- 2>&-", "> /dev/full"])
@pytest.mark.full
def test_a_run_ends_as_usual_though_its_output_goes_nowhere(project, redirection):
    plan = project.plan(command("one", "echo work > one"), gates=["true"])
    shell = ["sh", "-c", f'abreast run "$0" {redirection}', plan]
    done = subprocess.run(shell, cwd=project.repo, capture_output=True, text=True)
    assert "Traceback" not in done.stderr and "Exception" not in done.stderr
    assert done.returncode == (1 if "full" in redirection else 0)
    assert project.read(project.abreast("status").branch, "one") == "work"


@pytest.mark.full
def test_a_daemon_that_a_git_hook_leaves_holds_up_neither_this_command_nor_the_next(project):
    daemon = 'until [ -e "$NOTES/over" ]; do sleep 0.1; done'
    executable(project.repo / ".git/hooks/reference-transaction", f"({daemon}) &")
    try:
        assert project.run(command("one", "touch one"), gates=["true"]).code == 0
        assert project.abreast("land").code == 0
    finally:
        (project.notes / "over").touch()
        wait_until(lambda: not project.processes())


@pytest.mark.full
def test_what_changed_in_the_checkout_before_a_crash_is_still_reported(project):
    script = f"""[ -e "$NOTES/wrote" ] && touch one && exit
        echo stray >> '{project.repo}/README.md'; echo yes > "$NOTES/wrote"; sleep 60"""
    runner = project.start("run", project.plan(command("one", script), sandbox="off"))
    project.await_note("wrote")
    runner.kill()
    assert "changed during the run: README.md" in project.abreast("resume").warnings


@pytest.mark.full
def test_a_killed_supervisor_and_launcher_leave_no_process_and_stop_no_other_unit(project):
    lingers = command("one", 'setsid sleep 600 & echo $PPID > "$NOTES/supervisor"; sleep 600')
    plan = project.plan(lingers, command("two", "touch two"), limits={"writers": 1})
    runner = project.start("run", plan, "--keep-going")
    supervisor = psutil.Process(int(project.await_note("supervisor")))
    if supervisor.name() == "bwrap":
        supervisor = supervisor.parent()
    launcher = supervisor.parent()
    assert launcher.ppid() == runner.pid
    launcher.kill()
    supervisor.kill()
    assert (project.finish(runner).fates, project.processes()) == ({"one": "agent_error", "two": "done"}, [])
