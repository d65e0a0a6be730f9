"""Runs on four Dask workers with two slots each, all on this machine, and what their parts cost.

Each is measured once. `--small` only shows that it runs.
"""

import json
import os
import subprocess
import sys
import tempfile
import time
from contextlib import closing
from pathlib import Path
from typing import NamedTuple

import psutil

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))

from support.cluster import BIN, Cluster
from support.repos import commit, git, make_repo

SMALL = "--small" in sys.argv
SLOTS = 8
WRITE = 'echo done > "$ABREAST_UNIT"'
BUS_CALLS = """
import os, statistics, time
from abreast import rpc
def call():
    started = time.perf_counter()
    rpc.call(os.environ["ABREAST_BUS"], "after_tool", os.environ["ABREAST_CLONE"], os.getcwd())
    return time.perf_counter() - started
print(statistics.median(call() for _ in range(200)))
"""


class Cost(NamedTuple):
    seconds: float
    megabytes: float
    runner_cpu: float
    """With the git commands that it ran."""
    scheduler_cpu: float
    workers_cpu: float
    load: float
    first_result: str


def cpu(*processes):
    return sum(sum(psutil.Process(process.pid).cpu_times()[:4]) for process in processes)


def run(cluster, count, work, *, megabytes=0, is_local=False):
    workers = [worker.process for worker in cluster.workers.values()]
    with tempfile.TemporaryDirectory() as scratch:
        repo = make_repo(Path(scratch, "repo"), {f"src/{n}.txt": f"{n}\n" * 50 for n in range(20)})
        if megabytes:
            (repo / "large").write_bytes(os.urandom(megabytes * 2**20))
            commit(repo, {})
        labels = sorted(f"unit{index}" for index in range(count))
        plan = {
            "units": [{"label": label, "run": work, "writes": label} for label in labels],
            "gates": [] if megabytes else "true",
            "schedule": "rolling",
            # A unit counts as a writer until it has merged, and by then its slot has been free for a while.
            "limits": {"units": count, "writers": 2 * SLOTS},
            "workers": "none" if is_local else cluster.address,
        }
        (repo.parent / "plan.json").write_text(json.dumps(plan))
        before, started = (cpu(cluster.scheduler), cpu(*workers)), time.perf_counter()
        quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
        process = subprocess.Popen([BIN / "abreast", "run", "../plan.json"], cwd=repo, **quiet)
        _, status, usage = os.wait4(process.pid, 0)
        seconds, process.returncode = time.perf_counter() - started, os.waitstatus_to_exitcode(status)
        result = git(repo, "branch", "--list", "abreast/*", "--format=%(refname)").split()[0]
        assert git(repo, "diff", "--name-only", "main", result).split() == labels
        return Cost(
            seconds,
            usage.ru_maxrss / (2**20 if sys.platform == "darwin" else 2**10),
            usage.ru_utime + usage.ru_stime,
            cpu(cluster.scheduler) - before[0],
            cpu(*workers) - before[1],
            os.getloadavg()[0],
            git(repo, "show", f"{result}:unit0"),
        )


def show(what, ours, beside, theirs, target, load, unit="s"):
    figures = f"{what}: {ours:.2f} {unit}; {beside}: {theirs:.2f} {unit}"
    print(f"{figures}; ratio {ours / theirs:.2f}; target at most {target}; load {load:.1f}", flush=True)


def show_cpu(what, more, less, divisor):
    parts = ("runner", "scheduler", "workers")
    costs = ((getattr(more, f"{part}_cpu") - getattr(less, f"{part}_cpu")) / divisor for part in parts)
    print(
        f"CPU time {what}: " + ", ".join(f"{p} {1000 * c:.1f} ms" for p, c in zip(parts, costs, strict=True))
    )


def main(cluster):
    run(cluster, SLOTS, WRITE)  # Each worker loads abreast with its first job.
    sleep, many = (1, 20) if SMALL else (10, 200)
    ours = run(cluster, 32, f"sleep {sleep}; {WRITE}")
    show(f"32 {sleep}-second units on workers", ours.seconds, "the ideal", 4 * sleep, 1.25, ours.load)

    few, more = run(cluster, many // 10, WRITE), run(cluster, many, WRITE)
    what, beside = f"{many} units on workers", f"{many // 10} units"
    show(what, more.seconds, beside, few.seconds, 11, more.load)
    show(what, more.megabytes, beside, few.megabytes, 1.5, more.load, "MB")
    show_cpu("for each unit", more, few, many - many // 10)

    brief, long = (run(cluster, SLOTS, f"sleep {seconds}; {WRITE}") for seconds in (0, 3 * sleep))
    show_cpu("for each second of a quiet attempt", long, brief, SLOTS * 3 * sleep)

    calling = f"{sys.executable} - > unit0 <<'END'\n{BUS_CALLS}END"
    far, near = (
        float(run(cluster, 1, calling, is_local=is_local).first_result) for is_local in (False, True)
    )
    print(f"A call to the bus: {1000 * far:.1f} ms from a worker; {1000 * near:.1f} ms here")

    size = 10 if SMALL else 100
    far, near = (run(cluster, 1, WRITE, megabytes=size, is_local=is_local) for is_local in (False, True))
    print(
        f"A unit in a repository of {size} MB: {far.seconds:.1f} s on a new worker; {near.seconds:.1f} s here"
    )


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder, closing(Cluster(Path(folder))) as made:
        main(made.start("a", "b", "c", "d", slots=SLOTS // 4))
