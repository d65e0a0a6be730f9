"""`abreast status` beside the start-up of bare Python, and the page of a large log beside a small one's.

Contenders take turns, and a figure is the median. `--small` only shows that it runs.
"""

import compileall
import os
import statistics
import subprocess
import sys
import tempfile
import time
from functools import partial
from pathlib import Path

import abreast

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))

from support.servers import Server
from support.views import Project, feature_run

SMALL = "--small" in sys.argv
ROUNDS = 7 if SMALL else 40
LOG_BYTES = 10**7 if SMALL else 10**9


def medians(contenders):
    times = {what: [] for what in contenders}
    for _ in range(ROUNDS):
        for what, contender in contenders.items():
            started = time.perf_counter()
            contender()
            times[what].append(1000 * (time.perf_counter() - started))
    return {what: statistics.median(each) for what, each in times.items()}


def compare(what, ours, peer, theirs, target):
    ratio = f"ratio {ours / theirs:.1f}; target at most {target}"
    print(f"{what}: {ours:.0f} ms; {peer}: {theirs:.0f} ms; {ratio}")


def start_up(folder):
    project = feature_run(folder)
    found = medians(
        {
            "bare": lambda: subprocess.run([sys.executable, "-c", "pass"], env=project.env, check=True),
            "status": lambda: project.output("status"),
            "status --json": lambda: project.output("status", "--json"),
        }
    )
    bare = found.pop("bare")
    for what, ours in found.items():
        compare(f"abreast {what}", ours, "bare Python", bare, 15)


def large_log(folder):
    units = [
        {"label": label, "run": f"touch {label}; echo done", "writes": [label]}
        for label in ("small", "large")
    ]
    project = Project(folder).run(units)
    megabyte = b"a line of a log that goes on and on, as they do\n" * 20_000
    for label, size in (("small", 1), ("large", LOG_BYTES // len(megabyte) + 1)):
        with open(os.path.join(project.state().units[label].attempts[0].folder, "output.log"), "wb") as log:
            log.writelines([megabyte] * size)

    with Server(project.store) as server:

        def get(label):
            server.http.get(f"/runs/{project.run_id}/units/{label}/logs").raise_for_status()

        ours, peer = medians({label: partial(get, label) for label in ("large", "small")}).values()
        compare(f"The page of a log of {LOG_BYTES // 10**6:,} MB", ours, "that of 1 MB", peer, 3)


if __name__ == "__main__":
    # As after an install, even where the environment keeps Python from writing its cache.
    compileall.compile_dir(Path(abreast.__file__).parent, quiet=1)
    for measure in (start_up, large_log):
        with tempfile.TemporaryDirectory() as scratch:
            measure(Path(scratch))
