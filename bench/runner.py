"""Whole runs, beside the work itself and beside a shell script that does the same job one merge at a time.

Contenders take turns, each in a new copy of the repository, and a figure is the median.
`--small` only shows that it runs.
"""

import compileall
import os
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import NamedTuple

import yaml

import abreast

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))

from support.repos import git, make_repo

SMALL = "--small" in sys.argv
ROUNDS = 1 if SMALL else 3
TIME_SCALE = 0.05 if SMALL else 1
"""Of the units that compare schedules."""
ABREAST = str(Path(sys.executable).with_name("abreast"))

# What people write for themselves: worktrees and work side by side, then a merge and a gate for each.
SCRIPT = """
set -e
for unit in $UNITS; do
  git worktree add -q --no-checkout -b "$unit" "../trees/$unit"
  (cd "../trees/$unit"; git reset -q --hard; ABREAST_UNIT=$unit sh -c "$WORK"
   git add -A; git commit -qm "$unit") &
done
wait
git worktree add -q -b result ../trees/result
cd ../trees/result
for unit in $UNITS; do
  git merge -q --no-edit "$unit"
  sh -c "$GATE"
  git worktree remove --force "../$unit"
done
cd - >/dev/null
git worktree remove --force ../trees/result
"""
WRITE = 'echo done > "$ABREAST_UNIT"'


class Cost(NamedTuple):
    seconds: float
    megabytes: float


def measure(command, folder, **variables):
    """The peak memory is that of the largest single process, which for abreast is the runner."""
    started = time.perf_counter()
    quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    process = subprocess.Popen(command, cwd=folder, env={**os.environ, **variables}, **quiet)
    _, status, usage = os.wait4(process.pid, 0)
    process.returncode = os.waitstatus_to_exitcode(status)
    assert process.returncode == 0, f"{command} failed"
    return Cost(
        time.perf_counter() - started, usage.ru_maxrss / (2**20 if sys.platform == "darwin" else 2**10)
    )


def labels(number):
    return [f"unit{index}" for index in range(number)]


def with_abreast(units, work, gate):
    return with_plan([{"label": label, "run": work, "writes": label} for label in labels(units)], gate, 5)


def with_plan(units, gate, writers, **keys):
    def run(repo):
        plan = {"gates": gate, "limits": {"units": len(units), "writers": writers}, "units": units, **keys}
        (repo.parent / "plan.yaml").write_text(yaml.safe_dump(plan))
        cost = measure([ABREAST, "run", "../plan.yaml"], repo)
        result = git(repo, "branch", "--list", "abreast/*", "--format=%(refname)").split()[0]
        assert git(repo, "diff", "--name-only", "main", result).split() == sorted(u["label"] for u in units)
        return cost

    return run


def with_script(units, work, gate):
    return lambda repo: measure(
        ["sh", "-c", SCRIPT], repo, UNITS=" ".join(labels(units)), WORK=work, GATE=gate
    )


def alone(work):
    return lambda repo: measure(["sh", "-c", work], repo, ABREAST_UNIT="unit")


def compare(files, *contenders):
    costs = [[] for _ in contenders]
    with tempfile.TemporaryDirectory() as scratch:
        origin = make_repo(
            Path(scratch, "origin"), {f"src/{n // 100}/{n}.txt": f"{n}\n" * 50 for n in range(files)}
        )
        for _ in range(ROUNDS):
            for contender, measured in zip(contenders, costs, strict=True):
                git(
                    scratch,
                    "clone",
                    "-q",
                    "-c",
                    "user.name=bench",
                    "-c",
                    "user.email=b@example.invalid",
                    origin,
                    "round/repo",
                )
                os.sync()
                measured.append(contender(Path(scratch, "round/repo")))
                shutil.rmtree(Path(scratch, "round"))
    return [Cost(*map(statistics.median, zip(*measured, strict=True))) for measured in costs]


def show(what, ours, beside, theirs, target, unit="s"):
    figures = f"{what}: {ours:.2f} {unit}; {beside}: {theirs:.2f} {unit}"
    print(f"{figures}; ratio {ours / theirs:.2f}; target at most {target}")


def sleeper(label, seconds, **keys):
    return {"label": label, "run": f"sleep {seconds * TIME_SCALE:g}; {WRITE}", "writes": label, **keys}


def compare_schedules(what, units, ideal):
    rolling, waves = compare(
        20, *(with_plan(units, "true", 3, schedule=name) for name in ("rolling", "waves"))
    )
    show(f"{what}, rolling", rolling.seconds, "the ideal", ideal * TIME_SCALE, 1.1)
    print(f"{what}, in waves: {waves.seconds:.2f} s; {waves.seconds / rolling.seconds:.2f} times rolling")


def main():
    compileall.compile_dir(Path(abreast.__file__).parent, quiet=1)
    slow = f"sleep 6; {WRITE}"
    ours, peer = compare(20, with_abreast(5, slow, "true"), alone(slow))
    show("Five 6-second units", ours.seconds, "one alone", peer.seconds, 1.2)

    chain = [sleeper("first", 10), sleeper("second", 10, needs="first"), sleeper("third", 10, needs="second")]
    compare_schedules("A long unit beside a chain of three", [sleeper("long", 30), *chain], ideal=30)
    uneven = [sleeper(label, seconds) for label, seconds in zip(labels(9), [33, 1.5, 1.5] * 3, strict=True)]
    compare_schedules("Nine uneven units and three writers", uneven, ideal=36)

    ours, peer = compare(20, with_abreast(5, WRITE, "sleep 2"), with_script(5, WRITE, "sleep 2"))
    show("Five instant units and a 2-second gate", ours.seconds, "the script", peer.seconds, 0.55)

    files = 2_000 if SMALL else 20_000
    ours, peer = compare(files, with_abreast(5, WRITE, "true"), with_script(5, WRITE, "true"))
    show(f"Five units among {files:,} files", ours.seconds, "the script", peer.seconds, 1.5)

    many = 50 if SMALL else 200
    ours, peer = compare(20, with_abreast(many, WRITE, "true"), with_abreast(many // 10, WRITE, "true"))
    show(f"{many} units", ours.seconds, f"{many // 10} units", peer.seconds, 11)
    show(f"{many} units", ours.megabytes, f"{many // 10} units", peer.megabytes, 1.5, "MB")


if __name__ == "__main__":
    main()
