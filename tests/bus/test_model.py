"""Seeded calls on a movable clock, answered by the bus and by a reference model."""

import random
from collections import Counter

import pytest

from abreast.bus import claims, contracts, inbox, lifecycle, locks, worktree
from abreast.store import leases, open_store
from support.bus import Bus
from support.bus_model import Model

NAMES = ["ann", "bob", "cat", "dan"]
PATHS = ["a", "a/x", "a/x/1", "a/y", "ab", "b", "b/x"]
# Sums of these land on, just before and just after each limit.
PAUSES = [0.001, 1, 4.999, 5, 5, 10, 14.999, 15, 285, 300]


def next_call(rng, number):
    path, item = {"path": rng.choice(PATHS)}, {"item": rng.choice("xy")}
    calls = [
        (5, "register", {"run_id": rng.choice(["c1", "c1", "c2"])}),
        (0.5, "report_death", {}),
        (6, "lock", path),
        (3, "renew_lock", path),
        (2, "unlock", path),
        (5, "edit", path),
        (4, "claim_work", {**item, "timeout_ms": rng.choice([5_000, 15_000, 3_600_000])}),
        (2, "release_work", item),
        (2, "broadcast", {"number": number}),
        (1, "message", {"to": rng.choice(NAMES), "number": number}),
        (2, "inbox", {}),
        (0.7, "contract", {"folder": rng.choice("aab")}),
        (3, "ack_contract", {}),
        (0.5, "refresh", {"number": number}),
    ]
    return rng.choices(calls, [weight for weight, _, _ in calls])[0][1:]


def real_answer(bus, tool, name, given):
    payload = {"payload": {"number": given.get("number")}}
    if tool == "edit":
        return (refusal := bus.edit(name, given["path"])) and refusal.code
    if tool == "contract":
        bus.contract(name, [given["folder"]], ack=False)
        return None
    arguments = {
        "register": {"mode": "m", "worktree": str(bus.repo), "metadata": {"cast_id": given.get("run_id")}},
        "broadcast": {"event_type": "breakthrough", **payload},
        "message": {"from_clone_id": name, "to_clone_id": given.get("to"), **payload},
        "ack_contract": {"interpretation": "Understood."},
        "refresh": payload,
    }.get(tool, given)
    body, failed = bus.reply("contract_refresh" if tool == "refresh" else tool, name, **arguments)
    if tool == "inbox" and not failed:
        return [event["payload"]["body"]["number"] for event in body["events"]]
    return body["error"] if failed else None


def compare(bus, clock, seed, steps):
    rng, model, answers = random.Random(seed), Model(clock), Counter()
    for step in range(steps):
        if step < len(NAMES):
            name, tool, given = NAMES[step], "register", {"run_id": "c1"}
        else:
            name, (tool, given) = rng.choice(NAMES), next_call(rng, step)
        if rng.random() < 0.15:
            clock.advance(rng.choice(PAUSES))
        where = f"seed {seed}, step {step}: {name} {tool} {given}"
        expected = model.apply(tool, name, **given)
        assert real_answer(bus, tool, name, given) == expected, where
        with bus.store.read() as tx:
            for kind, held in ((locks.LOCK_KIND, model.locks), (claims.CLAIM_KIND, model.claims)):
                found = leases.select(tx, "kind = ?", kind)
                assert {lease.name: (lease.holder, lease.expires_at) for lease in found} == held, where
        answers[expected if isinstance(expected, str) else "ok"] += 1
    assert len(bus.logged("reaped", "lock_reap", "claim_reap")) == model.reaped, f"seed {seed}: reaps"
    return answers


@pytest.fixture(autouse=True)
def nothing_is_ignored(monkeypatch):
    """As git would answer for these paths, without starting it for each refusal."""
    monkeypatch.setattr(worktree, "ignored", lambda agent, paths: set())


@pytest.mark.parametrize("seed", [1, *(pytest.param(seed, marks=pytest.mark.full) for seed in (2, 3, 4))])
def test_the_bus_agrees_with_the_model(bus, clock, seed, full):
    answers = compare(bus, clock, seed, 10_000 if full else 300)
    assert set(answers) == {"ok", "conflict", "locked", "not_found", "out_of_scope", "state_error"}


BUGS = {
    "nothing expires": (leases, "expired", lambda tx, kind: []),
    "a folder's lock covers nothing": (locks.paths, "with_parents", lambda path: [path]),
    "a silent agent lives on": (lifecycle, "HEARTBEAT_TIMEOUT_MS", 10**12),
    "a call is no heartbeat": (lifecycle, "record_heartbeat", lambda tx, agent_id: None),
    "death keeps claims": (claims, "release_claims", lambda tx, agent, reason: None),
    "a refresh keeps acks": (contracts, "reset_ack", lambda tx, agent: None),
    "events are lost": (inbox, "post", lambda tx, agent_id, event: None),
}


@pytest.mark.parametrize("bug", BUGS)
def test_the_model_catches_a_planted_bug(bug, tmp_path, shared_repo, clock, monkeypatch):
    monkeypatch.setattr(*BUGS[bug])
    with (
        open_store(str(tmp_path / "store.db"), clock) as store,
        pytest.raises(AssertionError, match="seed 1"),
    ):
        compare(Bus(store, shared_repo), clock, 1, 3_000)
