"""Eight units of which four are red, with one verifier and with eight. The gate only sleeps.

`--small` only shows that it runs.
"""

import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))

from support.repos import make_repo

GATE_SECONDS = 0.1 if "--small" in sys.argv else 5
ABREAST = str(Path(sys.executable).with_name("abreast"))
TARGET = 0.4


def measure(verifiers):
    """Seconds, and how often the gate started."""
    with tempfile.TemporaryDirectory() as folder:
        root = Path(folder)
        repo, starts = make_repo(root / "project"), root / "starts"
        # They finish in this order, so red and green take turns in the queue.
        units = [
            {
                "label": f"u{n}",
                "run": f"sleep 0.{n}; echo {'red' if n % 2 else 'fine'} > u{n}",
                "writes": f"u{n}",
            }
            for n in range(8)
        ]
        plan = {
            "sandbox": "off",
            "gates": f"echo >> {starts}; sleep {GATE_SECONDS}; ! grep -qs red u?",
            "limits": {"units": 8, "writers": 8, "verifiers": verifiers},
            "units": units,
        }
        (root / "plan.json").write_text(json.dumps(plan))
        env, started = os.environ | {"XDG_STATE_HOME": folder}, time.perf_counter()
        done = subprocess.run(
            [ABREAST, "run", "../plan.json", "--json"], cwd=repo, env=env, capture_output=True, check=False
        )
        seconds = time.perf_counter() - started
        assert [unit["status"] for unit in json.loads(done.stdout)["units"]] == ["done", "failed"] * 4
        return seconds, len(starts.read_text())


if __name__ == "__main__":
    results = {verifiers: measure(verifiers) for verifiers in (1, 8)}
    for verifiers, (seconds, gates) in results.items():
        print(f"verifiers: {verifiers}  {seconds:6.1f} s  {gates} gate runs started")
    print(f"ratio {results[8][0] / results[1][0]:.2f} (target: at most {TARGET})")
