"""Workers, scheduler and runner are killed, and the network is cut. Each has a namespace, with TLS."""

import signal
import subprocess
from contextlib import closing

import psutil
import pytest

from support.cluster import Certificates, Cluster, Network
from support.repos import wait_until
from support.runs import Ended, command, unit

pytestmark = [pytest.mark.full, pytest.mark.timeout(400)]

PORT = 8786
STOPS_WITHIN = 30
GATE = """
    echo "$WORKER" >> "$NOTES/gates"
    if [ -e slow-gate ] && [ ! -e "$NOTES/in-gate" ]; then echo "$WORKER" > "$NOTES/in-gate"; sleep 600; fi
    ! grep -rqs BAD --exclude=.git . && git rev-parse HEAD^{tree} >> "$NOTES/passed"
"""
# Its second try notes what it finds.
INTERRUPTED = """
    mkdir -p work
    if [ $TRY = 1 ]; then
        echo early > work/early; echo log > work/early.out
        echo "$WORKER $$" > "$NOTES/first"
        await write-late; echo BAD > work/late; echo log > work/late.out; echo yes > "$NOTES/wrote-late"
        await finish-late; finish
    fi
    echo "$WORKER" > "$NOTES/second"; ls work > "$NOTES/found"
    await finish; echo second > work/second
"""


class Site:
    """The user's machine, a scheduler and two workers, none of which sees the user's repository."""

    def __init__(self, project, network, cluster, tls):
        self.project, self.network, self.cluster, self.tls = project, network, cluster, tls
        self.hosts = {name: host.without(project.repo) for name, host in network.hosts.items()}

    def start_cluster(self):
        self.cluster.start_scheduler(self.hosts["scheduler"], PORT)
        self.start_workers("one", "two")

    def start_workers(self, *names):
        # One that is started again has its old address, so Dask gives it the task that it had.
        self.cluster.start_workers(*names, hosts=self.hosts, options=("--worker-port", "9000"))

    def start(self, *arguments, tls=None):
        variables = [f"{name}={value}" for name, value in (tls or self.tls).variables("client").items()]
        words = [*self.network.hosts["user"].enter, "env", *variables, "abreast", *map(str, arguments)]
        pipes = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
        self.project.started.append(subprocess.Popen(words, cwd=self.project.repo, text=True, **pipes))
        return self.project.started[-1]

    def run(self, *units):
        plan = self.project.plan(*units, gates=[GATE], workers=self.cluster.address)
        return self.start("run", plan, "--json")

    def at_work(self):
        """Once a snapshot has come home. Returns the runner, the agent's worker and its process."""
        self.project.commit({".gitignore": "*.out\n"})
        runner = self.run(unit("work", INTERRUPTED))
        wait_until(lambda: self.project.note("first"), 120)
        worker, pid = self.project.note("first").split()
        wait_until(lambda: self.on_branches("work/early") and self.kept() == ["early.out"], 10)
        return runner, worker, psutil.Process(int(pid))

    def tell(self, *names):
        for name in names:
            (self.project.notes / name).touch()

    def on_branches(self, path):
        names = self.project.git("branch", "--format=%(refname:short)").split()
        return [name for name in names if path in self.project.files(name)]

    def kept(self):
        return sorted(file.name for file in self.project.repo.glob(".git/abreast/runs/*/kept/work/work/*"))

    def finish(self, runner, *, has_late_work):
        """What must hold after any of these failures."""
        project = self.project
        wait_until(lambda: project.note("found"), 120)
        if has_late_work:
            wait_until(lambda: self.on_branches("work/late"), 120)
        self.tell("finish")
        ended = project.finish(runner)

        # `fixes` is 0, so none was spent.
        assert (ended.code, project.roles("work")) == (0, ["work", "work"]), ended.stderr
        assert project.note("found") == "early\n"
        assert project.files(ended.branch) == {".gitignore", "work/early", "work/second"}
        assert project.git("rev-parse", f"{ended.branch}^{{tree}}") in project.note("passed")
        if has_late_work:
            (late,) = self.on_branches("work/late")
            assert "+late-" in late
            assert late in ended.warnings
            assert self.kept() == ["early.out", "late.out"]
        return ended


@pytest.fixture
def site(project, tmp_path):
    tls = Certificates(tmp_path / "tls")
    with (
        closing(Network("user", "scheduler", "one", "two")) as network,
        closing(Cluster(tmp_path / "cluster", {"NOTES": str(project.notes)}, tls)) as cluster,
    ):
        made = Site(project, network, cluster, tls)
        made.start_cluster()
        yield made


def has_ended(process):
    try:
        return process.status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


def test_a_killed_worker_that_comes_back_does_not_run_the_attempt_again(site, project):
    runner, worker, agent = site.at_work()
    process = site.cluster.workers[worker].process
    process.send_signal(signal.SIGSTOP)
    site.tell("write-late")
    project.await_note("wrote-late")
    site.cluster.kill(process)
    wait_until(lambda: has_ended(agent), STOPS_WITHIN)
    site.start_workers(worker)

    assert "work lost its worker" in site.finish(runner, has_late_work=True).warnings


@pytest.mark.parametrize("ends_by_itself", [False, True])
def test_a_worker_that_is_cut_off_stops_and_its_late_result_is_only_kept(site, project, ends_by_itself):
    runner, worker, agent = site.at_work()
    site.network.cut(worker)
    site.tell("write-late", *["finish-late"] * ends_by_itself)

    wait_until(lambda: project.note("second") or has_ended(agent), STOPS_WITHIN)
    assert has_ended(agent)
    assert project.await_note("second").strip() != worker
    site.network.mend(worker)
    # Dask ends a worker whose connection has broken, and whatever launched it starts another.
    process = site.cluster.workers[worker].process
    wait_until(lambda: process.poll() is not None or site.on_branches("work/late"), 120)
    if process.poll() is not None:
        site.start_workers(worker)

    site.finish(runner, has_late_work=True)


def test_the_run_outlasts_its_scheduler(site, project):
    runner, _, agent = site.at_work()
    site.cluster.kill(site.cluster.scheduler)
    wait_until(lambda: has_ended(agent), STOPS_WITHIN)
    for worker in site.cluster.workers.values():
        site.cluster.kill(worker.process)
    site.start_cluster()

    site.finish(runner, has_late_work=False)


def test_after_the_runner_is_killed_its_agent_stops_before_another_starts(site, project):
    runner, _, agent = site.at_work()
    runner.kill()
    runner.communicate()
    site.tell("write-late")
    runner = site.start("resume", "--json")

    wait_until(lambda: project.note("second") or has_ended(agent), STOPS_WITHIN)
    assert has_ended(agent)
    site.finish(runner, has_late_work=True)


def test_a_runner_that_is_cut_off_goes_on_when_it_is_back(site, project):
    runner, _, agent = site.at_work()
    site.network.cut("user")
    site.tell("write-late")
    wait_until(lambda: has_ended(agent), STOPS_WITHIN)
    wait_until(lambda: "lost its worker" in project.abreast("status").warnings)
    site.network.mend("user")

    site.finish(runner, has_late_work=True)


def test_a_gate_that_loses_its_worker_gives_no_verdict(site, project):
    runner = site.run(command("red", "echo BAD > red; touch slow-gate", ["red", "slow-gate"]))
    worker = wait_until(lambda: project.note("in-gate"), 120).strip()
    site.cluster.kill(site.cluster.workers[worker].process)
    ended = project.finish(runner)

    assert ended.fates == {"red": "gate"}
    assert project.git("rev-parse", ended.branch) == project.git("rev-parse", "main")
    assert project.note("gates").split()[-1] != worker


def test_a_wrong_certificate_is_named_before_anything_starts(site, project):
    plan = project.plan(command("one", "touch one"), workers=site.cluster.address)
    other = Certificates(project.root / "other")
    runner = site.start("run", plan, "--json", tls=other)
    ended = project.finish(runner)
    assert (ended.code, ended.outcome) == (2, "refused")
    assert "do not accept each other's certificate" in ended.report["error"]

    # Now this machine trusts the scheduler, which does not trust this machine.
    (other.folder / "ca.pem").write_bytes((site.tls.folder / "ca.pem").read_bytes())
    ended = project.finish(site.start("run", plan, "--json", tls=other))
    assert (ended.code, "certificate" in ended.report["error"]) == (2, True)
    assert project.git("branch", "--format=%(refname:short)") == "main"


def test_plain_tcp_between_machines_works_once_it_is_allowed(project, tmp_path):
    with closing(Network("user", "far")) as network, closing(Cluster(tmp_path / "cluster")) as cluster:
        cluster.start_scheduler(network.hosts["far"])
        cluster.start_workers("far", hosts=network.hosts)
        plan = project.plan(command("one", "touch one"), gates=["true"])

        def run(*options):
            words = [
                *network.hosts["user"].enter,
                "abreast",
                "run",
                plan,
                "--json",
                "--workers",
                cluster.address,
            ]
            done = subprocess.run([*words, *options], cwd=project.repo, capture_output=True, text=True)
            return Ended(done.returncode, done.stdout, done.stderr)

        assert "--allow-plain-tcp" in run().report["error"]
        assert run("--allow-plain-tcp").fates == {"one": "done"}


def test_without_a_scheduler_the_unit_is_blocked_and_can_go_on_here(site, project):
    runner, _, _ = site.at_work()
    site.cluster.kill(site.cluster.scheduler)
    ended = project.finish(runner)
    assert ended.fates == {"work": "machine"}
    assert "--workers none" in str(ended.report["blockers"])

    site.finish(site.start("resume", "--workers", "none", "--json"), has_late_work=False)
