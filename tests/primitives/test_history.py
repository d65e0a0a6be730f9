"""Real processes under SIGKILL, SIGSTOP and database restarts. docs/architecture.md has the method."""

import json
import os
import shutil
import subprocess
import sys
import time
from pathlib import Path

import pytest

from support.primitives import bugs, history
from support.primitives.history import Attempt, Violation

SEED = 1


def record(location, folder, calls, *, bug=None, restart=None, restarts=0):
    """Run the workers until that many calls are answered, and give the counts of faults."""
    fault_interval = max(250, calls // 1_000)  # Restarting a worker costs as much as fifty calls.
    command = [
        sys.executable,
        "-m",
        "support.primitives.nemesis",
        location,
        folder,
        str(SEED),
        str(fault_interval),
    ]
    env = {**os.environ, "PYTHONPATH": str(Path(__file__).parents[1])}
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    restarted, since = 0, 0
    with subprocess.Popen([*command, *([bug.__name__] if bug else [])], env=env, **pipes) as nemesis:
        for line in nemesis.stdout:
            counts = json.loads(line)
            if counts["answered"] - since >= calls / (restarts + 1):
                if restarted == restarts:
                    break
                restart()
                restarted, since = restarted + 1, counts["answered"]
        nemesis.communicate()
    assert nemesis.returncode == 0
    return {"kills": counts["kills"], "stops": counts["stops"], "restarts": restarted}


def prove(location, folder, calls, **faults):
    started = time.monotonic()
    counts = record(location, folder, calls, **faults) | history.check(history.in_order(folder))
    print(f"\n{counts}, no violation, {time.monotonic() - started:.0f} s")
    assert counts["answered"] >= calls
    assert counts["kills"] and counts["stops"] and counts["unknown"]
    shutil.rmtree(folder)
    return counts


def test_a_history_on_sqlite_is_linearizable(tmp_path, full):
    counts = prove(str(tmp_path / "db/store.db"), tmp_path / "journals", 1_000_000 if full else 5_000)
    assert counts["had applied"] and counts["had not applied"]
    shutil.rmtree(tmp_path / "db")


@pytest.mark.full
def test_a_history_on_postgres_is_linearizable(tmp_path, own_postgres, full):
    def restart():
        own_postgres.stop()
        own_postgres.start()

    calls, restarts = (200_000, 20) if full else (1_200, 1)
    prove(own_postgres.new_store(), tmp_path / "journals", calls, restart=restart, restarts=restarts)


@pytest.mark.parametrize(
    "bug", [*bugs.CONCURRENT, *(pytest.param(bug, marks=pytest.mark.full) for bug in bugs.SEQUENTIAL)]
)
def test_the_check_catches_a_planted_bug(bug, tmp_path):
    # When a bug shows depends on the scheduler, so the runs grow until it does.
    with pytest.raises(Violation, match="should have been answered") as caught:
        for calls in (1_000, 4_000, 8_000, 16_000, 32_000, 64_000):
            record(str(tmp_path / f"{calls}.db"), tmp_path / str(calls), calls, bug=bug)
            history.check(history.in_order(tmp_path / str(calls)))
    print(f"\n{bug.__name__}, in a run of {calls:,} calls: {caught.value}")


def stamp(key, answer):
    input = {"namespace": "n", "content_sha256": "ab" * 32, "ttl_seconds": 1}
    answer = answer and {
        "seen_before": answer[0],
        "replayed": answer[1],
        "expires_at": "1970-01-01T00:00:01Z",
    }
    return Attempt(0, 0, 0, "global-seen-stamp", input, key, answer)


@pytest.mark.parametrize("seen_before", [False, True])
def test_an_unanswered_call_may_or_may_not_have_applied(seen_before):
    counts = history.check([stamp("a", None), stamp("b", (seen_before, False))])
    assert counts == {"unknown": 1, "answered": 1}


def test_an_unanswered_call_cannot_have_both_applied_and_not():
    with pytest.raises(Violation):
        history.check([stamp("a", None), stamp("b", (False, False)), stamp("a", (False, True))])
    with pytest.raises(Violation):
        history.check([stamp("a", None), stamp("a", (True, False))])
