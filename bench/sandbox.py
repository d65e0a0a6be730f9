"""What the sandbox adds to a verification in a workspace of 100 packages, each with its node_modules.

A run verifies twice, the base and its unit, so a figure is half the difference between the median runs.
`--small` only shows that it runs.
"""

import json
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))

from support.repos import make_repo, write_files

ROUNDS = 1 if "--small" in sys.argv else 5
PACKAGES = 100
ABREAST = str(Path(sys.executable).with_name("abreast"))


def workspace(folder):
    names = ("package.json", "src/index.js", "test/index.js")
    files = {f"packages/p{number}/{name}": "" for number in range(PACKAGES) for name in names}
    repo = make_repo(folder, {".gitignore": "node_modules\ndist\n", **files})
    write_files(repo, {f"node_modules/.store/dep{number}/index.js": "" for number in range(500)})
    for package in repo.glob("packages/*"):
        write_files(package, {"dist/index.js": "", "node_modules/.bin/tool": ""})
        (package / "node_modules/dep").symlink_to("../../../node_modules/.store/dep0")
    return repo


def seconds(repo, mode):
    unit = {"label": "unit", "run": "echo 1 > packages/p0/src/index.js", "writes": "packages/p0"}
    plan = {"setup": f"ln -s {repo}/node_modules .", "gates": "cat packages/p0/src/index.js", "units": [unit]}
    command = [ABREAST, "run", "-", "--json", "--sandbox", mode]
    started = time.perf_counter()
    done = subprocess.run(
        command, cwd=repo, input=json.dumps(plan), capture_output=True, text=True, check=True
    )
    took, report = time.perf_counter() - started, json.loads(done.stdout)
    assert report["sandbox"] == mode, report["why_no_sandbox"]
    return took


def main():
    if sys.platform != "linux":
        print("The sandbox runs only on Linux.")
        return
    with tempfile.TemporaryDirectory() as scratch:
        repo = workspace(Path(scratch, "repo"))
        rounds = [(seconds(repo, "auto"), seconds(repo, "off")) for _ in range(ROUNDS)]
    inside, outside = map(statistics.median, zip(*rounds, strict=True))
    print(
        f"A run among {PACKAGES} packages, with setup and a gate: {inside:.2f} s; without the sandbox:"
        f" {outside:.2f} s; added to a verification: {(inside - outside) / 2:.2f} s; target at most 2"
    )


if __name__ == "__main__":
    main()
