"""The review page of a diff of 10,000 files beside that of 20, until Chromium has drawn it.

Each round has a new server, so that the first opening finds nothing remembered. Contenders take turns, and a
figure is the median. `--small` only shows that it runs.
"""

import statistics
import sys
import tempfile
import time
from collections import defaultdict
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))

from support.browser import chromium, watched_page
from support.servers import Server
from support.views import PROJECT, Project

SMALL = "--small" in sys.argv
ROUNDS = 2 if SMALL else 10
FILES = {"warm-up": 1, "small": 20, "large": 1_000 if SMALL else 10_000}
SOURCE = "".join(f"def step_{n}(total):\n    return total + {n}\n\n\n" for n in range(10))
DRAWN = "new Promise((done) => requestAnimationFrame(() => setTimeout(done)))"


def finished_run(folder):
    """Each unit changes two lines in each of its Python files, a hundred to a folder."""
    files = {
        f"{label}/{n // 100}/part_{n}.py": f"# {label} {n}\n{SOURCE}"
        for label, count in FILES.items()
        for n in range(count)
    }
    edit = "sed -i 's/total + [27]$/total * 2/'"
    units = [
        {"label": label, "run": f"find {label} -name '*.py' | xargs {edit}", "writes": [label]}
        for label in FILES
    ]
    project = Project(folder, PROJECT | files).run(units)
    assert project.report["outcome"] == "ready", project.report["blockers"]
    return project


def opening(page, address):
    """The milliseconds until it is drawn, and those of them that the server took."""
    page.goto("about:blank")
    started = time.perf_counter()
    response = page.goto(address)
    page.evaluate(DRAWN)
    took = 1000 * (time.perf_counter() - started)
    assert page.locator(".row.added").count() >= 2
    return took, response.request.timing["responseStart"] - response.request.timing["requestStart"]


def measure(project, browser):
    times = defaultdict(lambda: defaultdict(list))
    for number in range(ROUNDS):
        with Server(project.store) as server, watched_page(browser, server.url) as page:
            address = f"{server.url}/runs/{project.run_id}/units/{{}}/diff".format
            opening(page, address("warm-up"))
            for when in ("first opening", "later opening"):
                for label in ("small", "large") if number % 2 else ("large", "small"):
                    whole, on_the_server = opening(page, address(label))
                    times[when][label].append(whole)
                    times[f"{when}, the server's part"][label].append(on_the_server)
            page.close()
    for what, found in times.items():
        ours, peer = statistics.median(found["large"]), statistics.median(found["small"])
        target = "" if "server" in what else "; target at most 3"
        print(
            f"A diff of {FILES['large']:,} files, {what}: {ours:.0f} ms; "
            f"of 20 files: {peer:.0f} ms; ratio {ours / peer:.1f}{target}"
        )


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch, chromium() as launched:
        measure(finished_run(Path(scratch)), launched)
