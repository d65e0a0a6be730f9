"""The hook beside the start-up of bare Python. `--small` only shows that it runs.

Contenders take turns, and a figure is the median, so that all meet the same noise.
"""

import compileall
import itertools
import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import abreast
from abreast.bus import supervision
from abreast.store import open_store

ROUNDS = 15 if "--small" in sys.argv else 60
UNITS = [f"unit-{number}" for number in range(5)]
HOOK = Path(sys.executable).with_name("abreast-hook")


def timed(command, given, env, expected):
    started = time.perf_counter()
    done = subprocess.run(command, input=given, env=env, capture_output=True, check=True)
    elapsed = time.perf_counter() - started
    assert (b'"deny"' in done.stdout) == (expected == "denied"), done.stdout
    return elapsed * 1000


def measure(repo, store):
    env = {**os.environ, "ABREAST_CLONE": UNITS[0], "ABREAST_BUS": store.location}
    numbers = itertools.count()

    def hook(event, tool, folder, expected="allowed"):
        edit = {"file_path": f"{repo}/{folder}/{next(numbers)}.py", "content": "x = 1\n" * 200}
        given = {"hook_event_name": event, "cwd": repo, "tool_name": tool, "tool_input": edit}
        return timed([HOOK, "claude"], json.dumps(given).encode(), env, expected)

    contenders = {
        "bare": lambda: timed([sys.executable, "-c", "pass"], b"", env, "allowed"),
        "before a tool that edits nothing": lambda: hook("PreToolUse", "Read", UNITS[0]),
        "before an edit, taking its lock": lambda: hook("PreToolUse", "Write", UNITS[0]),
        "denying an edit": lambda: hook("PreToolUse", "Write", UNITS[1], "denied"),
        "after a tool": lambda: hook("PostToolUse", "Write", UNITS[0]),
    }
    times = {what: [] for what in contenders}
    for _ in range(ROUNDS):
        supervision.renew(store, UNITS)
        for what, contender in contenders.items():
            times[what].append(contender())
    return {what: statistics.median(each) for what, each in times.items()}


def run():
    # As after an install, even where the environment keeps Python from writing its cache.
    compileall.compile_dir(Path(abreast.__file__).parent, quiet=1)
    with tempfile.TemporaryDirectory() as repo, open_store(f"{repo}/store.db") as store:
        subprocess.run(["git", "init", "-q", repo], check=True)
        for unit in UNITS:
            scope = [f"{unit}/**", f"tests/test_{unit}*.py"]
            supervision.register(
                store, run_id="run", agent_id=unit, repo=repo, worktree=repo, task="t", writes=scope
            )
        medians = measure(repo, store)
    bare = medians.pop("bare")
    for what, ours in medians.items():
        beside = f"bare Python: {bare:.0f} ms; ratio {ours / bare:.1f}; target at most 8"
        print(f"The hook, {what}: {ours:.0f} ms; {beside}")


if __name__ == "__main__":
    run()
