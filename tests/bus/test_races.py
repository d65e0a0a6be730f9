"""Real processes on one store. Their clock stands still, so that no lease runs out on a slow machine."""

import json
import subprocess
import sys
from contextlib import ExitStack
from pathlib import Path

import pytest

from support.bus import POSTGRES_IN_FULL
from support.repos import abreast

RACERS = 8
ROUNDS = 100
CLIENT = """
import json, sys
from abreast.store import open_store
from support.bus import Bus

bus = Bus(open_store(sys.argv[1], lambda: int(sys.argv[2])), agent_id=sys.argv[3])
for line in sys.stdin:
    body, failed = bus.reply(**json.loads(line))
    print(body["error"] if failed else "ok", flush=True)
"""


def ask(clients, **call):
    """Every client gets the call before any answer is read."""
    for client in clients:
        print(json.dumps(call), file=client.stdin, flush=True)
    return [client.stdout.readline().strip() for client in clients]


@pytest.fixture
def racers(bus, clock, monkeypatch):
    monkeypatch.setenv("PYTHONPATH", str(Path(__file__).parents[1]))
    command = [sys.executable, "-c", CLIENT, bus.store.location, str(clock.now)]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with ExitStack() as stack:
        started = [stack.enter_context(subprocess.Popen([*command, f"r{n}"], **pipes)) for n in range(RACERS)]
        for client in started:
            assert ask([client], tool="register", mode="m", worktree=".", parent_pid=client.pid) == ["ok"]
        yield started


def race(racers, refusal, **call):
    answers = ask(racers, **call)
    assert sorted(answers) == sorted(["ok"] + [refusal] * (len(racers) - 1))
    return racers[answers.index("ok")]


@POSTGRES_IN_FULL
@pytest.mark.full
def test_each_race_has_one_winner_and_a_killed_winner_is_reaped_once(bus, racers):
    claim, lock = {"tool": "claim_work", "item": "x", "timeout_ms": 60_000}, {"tool": "lock", "path": "a"}
    for _ in range(ROUNDS):
        claimant, locker = race(racers, "conflict", **claim), race(racers, "locked", **lock)
        assert (
            ask([claimant], tool="release_work", item="x") + ask([locker], tool="unlock", path="a")
            == ["ok"] * 2
        )
    assert len(bus.logged("claim")) == len(bus.logged("lock")) == ROUNDS

    holder, *others = racers
    assert ask([holder], **claim) + ask([holder], **lock) == ["ok"] * 2
    holder.kill()
    holder.wait()
    race(others, "locked", **lock)
    race(others, "conflict", **claim)
    reaps = [(event.type, event.actor) for event in bus.logged("lock_reap", "claim_reap", "reaped")]
    assert reaps == [("lock_reap", "r0"), ("claim_reap", "r0"), ("reaped", "r0")]

    done = abreast(bus.repo, "postmortem", "r0", "--json", "--store", bus.store.location)
    (found,) = json.loads(done.stdout)["clones"]
    assert (found["cause_of_death"], found["reaped_locks"], found["reaped_claims"]) == (
        "parent_gone",
        ["a"],
        ["x"],
    )
