"""The cluster's logic that needs no cluster. No address here is ever connected to."""

import io
import pickle
import tarfile
from types import SimpleNamespace

import pytest

from abreast.errors import AbreastError
from abreast.plan import workers
from abreast.plan.from_tasks import plan_from_prompts
from abreast.plan.load import PlanRefused, plan_from_object
from abreast.runner.cluster import archives, cluster, payload, preflight
from abreast.runner.cluster.job import Job, NotStarted
from abreast.runner.cluster.placement import Needs, Placement, Request, Worker
from abreast.runner.cluster.protocol import Call, Capabilities
from support.repos import make_repo

LOOPBACK = "tcp://127.0.0.1:8786"


@pytest.mark.parametrize(
    ("address", "says"),
    [
        *(
            (fine, None)
            for fine in (LOOPBACK, "tcp://localhost:1", "tcp://[::1]:1", "tls://far.example:8786")
        ),
        *(
            (f"tcp://{host}:8786", "--allow-plain-tcp")
            for host in (
                "192.0.2.1",
                "0.0.0.0",
                "127.0.0.1.example",
                "localhost.example",
                "[::]",
                "2130706433",
            )
        ),
        *(
            (bad, "is not the address")
            for bad in (
                *("", "far:8786", "tls://far", "tls://:1", "tls://far:99999", "tls://far:1/x", "ws://far:1"),
                *(
                    "tcp://127.0.0.1:1@far:1",
                    "tcp://127.0.0.1:1\n",
                    "TCP://far:1",
                    "tls://[:1",
                    "tls://f ar:1",
                ),
            )
        ),
    ],
)
def test_an_address_is_judged_by_its_text(address, says):
    problem = workers.problem_with(address, allows_plain_tcp=False)
    assert says in problem if says else problem is None
    assert bool(workers.problem_with(address, allows_plain_tcp=True)) == (says == "is not the address")


def test_a_committed_file_cannot_name_workers(tmp_path):
    repo = make_repo(tmp_path / "repo", {"abreast.yaml": f"workers: {LOOPBACK}\n"})
    with pytest.raises(PlanRefused, match="can't be set in this file"):
        plan_from_prompts(["Do it."], agent_command="true", folder=repo)


def test_what_cannot_work_remotely_says_so(tmp_path):
    units = [
        {"label": "a", "run": "true", "in_place": True, "repo": str(make_repo(tmp_path / "other"))},
        {"label": "b", "prompt": "Do it.", "push": True},
    ]
    in_place, push = preflight.problems(
        plan_from_object({"workers": LOOPBACK, "units": units}, make_repo(tmp_path / "repo"))
    )
    assert in_place.startswith("a works in place")
    assert push.startswith("b has `push`")


def test_a_worker_is_told_of_no_other_task_and_of_no_hidden_gate(tmp_path):
    units = [{"label": label, "prompt": f"Task {label}.", "writes": label} for label in "ab"]
    keys = {"gates": [{"run": "sh TREASURE", "hidden": True}], "notify": "send TOKEN", "workers": LOOPBACK}
    plan = plan_from_object({**keys, "units": units}, make_repo(tmp_path))
    told = payload.plan_for(plan, plan.bases[0].repo, plan.units[0], [])
    assert told.hidden_gates
    assert not any(word in pickle.dumps(told) for word in (b"TREASURE", b"TOKEN", b"Task b"))


def test_slots_go_to_gates_first_and_only_on_workers_that_can_do_the_job():
    info = {"nthreads": 8, "resources": {"abreast": 1}, "metrics": {}}
    reports = {
        "able": Capabilities(agents={"claude": ""}),
        "bare": Capabilities(agents={"claude": "It is missing."}),
    }
    placement = Placement()
    placement.update({name: Worker.of(name, info, report) for name, report in reports.items()})
    first, second, plain = Request(Needs("claude"), "bare"), Request(Needs("claude")), Request(Needs())
    gate = Request(Needs(), is_gate=True)
    for request in (first, second, plain, gate):
        placement.request(request)
    assert [each.worker and each.worker.address for each in (first, second, plain, gate)] == [
        "able",
        None,
        "bare",
        None,
    ]

    placement.release(first)
    assert (gate.worker.address, second.worker) == ("able", None)
    placement.release(plain)
    assert second.worker is None
    placement.release(gate)
    assert second.granted.is_set()


@pytest.mark.parametrize(("answered", "chosen"), [(["quick", "slow"], "slow"), (["quick"], "quick")])
def test_a_job_waits_for_the_worker_that_it_prefers_only_while_that_is_expected(answered, chosen):
    info = {"nthreads": 2, "resources": {}, "metrics": {}}
    workers = {name: Worker.of(name, info, Capabilities()) for name in answered}
    placement, returning, fresh = Placement(), Request(Needs(), "slow"), Request(Needs())
    placement.update({"quick": workers["quick"]}, expected={"slow"})
    placement.request(returning)
    placement.request(fresh)
    assert (returning.worker, fresh.worker.address) == (None, "quick")

    placement.update(workers)
    assert returning.worker.address == chosen


@pytest.mark.parametrize(("meanwhile", "waits"), [("silent", False), ("unlisted", True), ("new agent", True)])
def test_a_worker_is_expected_anew_when_all_are_probed_again(tmp_path, monkeypatch, meanwhile, waits):
    clock, repo = SimpleNamespace(monotonic=lambda: 0), make_repo(tmp_path / "repo")
    monkeypatch.setattr(cluster, "time", clock)

    def plan_with(work):
        units = [{"label": "a", **work}]
        return plan_from_object({"workers": LOOPBACK, "gates": ["true"], "units": units}, repo)

    def see(listed, answered):
        view._listed = {name: {"nthreads": 2, "resources": {}, "metrics": {}} for name in listed}
        view._capabilities = {name: Capabilities() for name in answered}
        view._publish()

    view, both = cluster.Cluster("run", tmp_path, plan_with({"run": "true"}), None, None), ["quick", "slow"]
    see(both, answered=both)
    clock.monotonic = lambda: 60
    if meanwhile == "unlisted":
        see([], answered=[])
    elif meanwhile == "new agent":
        view.follow(plan_with({"prompt": "Do it."}))
    see(both, answered=["quick"])

    view._placement.request(request := Request(Needs(), "slow"))
    assert request.granted.is_set() != waits


class Answers:
    """Stands for the connection, and notes who is answered."""

    def __init__(self):
        self.to = []

    def queue(self, name):
        return name

    def answer(self, queue, answer, on_failure):
        self.to.append(answer.instance)

    def close_queue(self, queue, *, is_dropped):
        self.was_dropped = is_dropped


def test_a_task_that_dask_starts_again_is_never_answered_and_nor_is_the_first_from_then_on(tmp_path):
    with Job(answers := Answers(), None, tmp_path) as job:
        for instance, method in [
            ("first", "heartbeat"),
            ("again", "heartbeat"),
            ("again", "job_spec"),
            ("first", "heartbeat"),
        ]:
            job.receive(Call(job.id, instance, 1, method))
        with pytest.raises(NotStarted):
            job.serve(lambda: False, can_start=lambda: False)
    assert (answers.to, answers.was_dropped) == (["first"], True)


def tar_file(*members):
    with tarfile.open(fileobj=(file := io.BytesIO()), mode="w") as archive:
        for name, link in members:
            member = tarfile.TarInfo(name)
            member.type, member.linkname = (tarfile.SYMTYPE, link) if link else (tarfile.REGTYPE, "")
            archive.addfile(member, io.BytesIO())
    return file


def test_files_from_a_worker_stay_in_their_folder(tmp_path):
    (outside := tmp_path / "outside").mkdir()
    for name in ("../outside/file", f"{outside}/file"):
        with pytest.raises(AbreastError, match="not allowed"):
            archives.read(tar_file((name, None)), tmp_path / "kept")
    archives.read(tar_file(("link", str(outside)), ("link/file", None)), tmp_path / "kept")
    assert list(outside.iterdir()) == []
    assert (tmp_path / "kept/link~/file").is_file()
