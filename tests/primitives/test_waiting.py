"""The clock stands still here, so a place in a queue expires only when a test says so."""

import pytest

from abreast.primitives import admin, catalog, maintenance, validation, waiters
from abreast.primitives.call import Call
from support.primitives import BARRIER, BATON, GATE, LOCK, SEMAPHORE, new_key, waiting
from support.repos import wait_until

BUCKET = {"key": "api", "capacity": 3, "refill_tokens": 1, "refill_interval_seconds": 1, "ttl_seconds": 600}
MEET = {"key": "k", "threshold": 2, "ttl_seconds": 3}


def take(who):
    return {"key": "k", "owner": who, "ttl_seconds": 3}


def release(lab, who):
    assert lab.result(LOCK, action="release", key="k", owner=who)["released"]


def result(wait):
    return wait.result()["result"]


def stalled_waiter(lab, slug, input, key=None):
    """A call that has joined the queue and then does nothing, as if its process had frozen."""
    given = validation.parse(catalog.find(slug), {"namespace": "tests", "wait_seconds": 150, **input})
    call = Call(
        catalog.find(slug), given, maintenance.for_store(lab.store).hash, key or new_key(), recorded=True
    )

    def attempt():
        with lab.store.write() as tx:
            return call.attempt(tx, may_wait=True)

    assert attempt() is None
    return attempt


def test_waiters_are_served_in_order(lab):
    lab.result(LOCK, **take("a"))
    waits = [lab.start_waiting(LOCK, take(who)) for who in "bcd"]
    assert lab.result(LOCK, **take("a"))["acquired"], "a renewal skips the queue"
    for place, holder in enumerate("abc"):
        release(lab, holder)
        assert result(waits[place])["acquired"]
        assert not any(wait.done() for wait in waits[place + 1 :])
    assert waiting(lab.store) == 0


def test_a_waiter_keeps_its_place_without_a_durable_write(lab, clock, monkeypatch):
    monkeypatch.setattr(waiters, "RENEW_SECONDS", 0.01)
    lab.result(LOCK, **take("a") | {"ttl_seconds": 600})
    wait = lab.start_waiting(LOCK, take("b"))
    durable, write = [], lab.store.write
    monkeypatch.setattr(lab.store, "write", lambda: durable.append(1) or write())

    def is_renewed():
        with lab.store.read() as tx:
            return tx.one("SELECT 1 FROM lab_waiters WHERE expires_at > ?", tx.now)

    for _ in range(2):
        clock.advance(60)
        wait_until(is_renewed)
    assert not durable
    release(lab, "a")
    assert result(wait)["acquired"]


def test_a_newcomer_cannot_jump_the_queue_but_may_take_a_spare_permit(lab):
    def permit(who):
        return {"key": "k", "holder": who, "capacity": 2, "ttl_seconds": 60}

    for who in "ab":
        lab.result(SEMAPHORE, **permit(who))
    wake = stalled_waiter(lab, SEMAPHORE, permit("c"))
    lab.result(SEMAPHORE, action="release", **permit("a"))
    assert lab.result(SEMAPHORE, **permit("d"))["reason"] == "waiters_ahead"
    lab.result(SEMAPHORE, action="release", **permit("b"))
    assert lab.result(SEMAPHORE, **permit("d"))["acquired"]
    assert wake().result["acquired"]


def test_a_waiter_gets_a_lock_that_expires(lab, clock):
    lab.result(LOCK, **take("a"))
    wait = lab.start_waiting(LOCK, take("b"))
    clock.advance(3)
    assert result(wait)["expires_at"] == "2027-01-15T08:00:06.000Z"


def test_a_wait_that_times_out_is_a_loss_and_leaves_the_queue(lab):
    lab.result(LOCK, **take("a"))
    assert lab.result(LOCK, **take("b"), wait_seconds=0.05)["reason"] == "held"
    assert waiting(lab.store) == 0


def test_a_cancelled_wait_takes_nothing_and_leaves_its_key_unused(lab):
    key, input = new_key(), {**take("b"), "wait_seconds": 150}
    lab.result(LOCK, **take("a"))
    wait = lab.start_waiting(LOCK, input, key)
    assert lab.send(LOCK, input, key)["error"]["code"] == "EXECUTION_IN_PROGRESS"
    assert lab.send(LOCK, take("c"), key)["error"]["code"] == "IDEMPOTENCY_CONFLICT"
    wait.hang_up()
    release(lab, "a")
    assert not wait.result()["ok"]
    assert not lab.result(LOCK, action="status", key="k")["held"]
    assert lab.send(LOCK, input, key)["result"]["acquired"]


def test_a_stalled_waiter_blocks_nobody_for_long_and_its_retry_acts_once(lab, clock):
    key, input = new_key(), {**take("b"), "wait_seconds": 150}
    lab.result(LOCK, **take("a"))
    wake = stalled_waiter(lab, LOCK, input, key)
    clock.advance(4.999)
    assert lab.result(LOCK, **take("c"))["reason"] == "waiters_ahead"
    clock.advance(0.001)
    retried = lab.send(LOCK, input, key)["result"]
    assert retried["acquired"]
    assert wake() == (retried, True)


def test_small_requests_do_not_starve_a_large_one(lab, clock):
    lab.result(GATE, **BUCKET, operation_key="all", requested_tokens=3)
    large = lab.start_waiting(GATE, {**BUCKET, "operation_key": "large", "requested_tokens": 3})
    small = lab.start_waiting(GATE, {**BUCKET, "operation_key": "small"})
    clock.advance(1)
    assert lab.result(GATE, **BUCKET, operation_key="newcomer")["retry_after_ms"] == 4_000
    clock.advance(2)
    assert result(large)["remaining_tokens"] == 0
    assert not small.done()
    clock.advance(1)
    assert result(small)["allowed"]


def test_a_baton_goes_to_the_first_waiter(lab):
    consume = {"operation": "consume", "baton": "b"}
    first = stalled_waiter(lab, BATON, consume)
    second = lab.start_waiting(BATON, consume)
    lab.result(BATON, operation="issue", baton="b", ttl_seconds=60)
    assert lab.result(BATON, **consume)["reason"] == "waiters_ahead"
    assert first().result["consumed"]
    assert result(second)["reason"] == "already_consumed"


def test_the_last_arrival_releases_those_who_wait_and_those_who_watch(lab):
    key, input = new_key(), {**MEET, "participant": "a", "wait_seconds": 150}
    arrived = lab.start_waiting(BARRIER, input, key)
    watching = lab.start_waiting(BARRIER, {"action": "status", "key": "k"}, queued=False)
    last = lab.result(BARRIER, **MEET, participant="b")
    assert last["released"]
    assert result(arrived) == result(watching) == lab.send(BARRIER, input, key)["result"] == last


def test_a_wait_ends_with_its_barrier_and_starts_no_other(lab, clock):
    wait = lab.start_waiting(BARRIER, {**MEET, "participant": "a"})
    clock.advance(3)
    assert (result(wait)["released"], result(wait)["arrivals"]) == (False, 0)


@pytest.mark.parametrize("store_location", ["sqlite"], indirect=True)
def test_pausing_a_tool_ends_its_waits(lab):
    lab.result(LOCK, **take("a"))
    wait = lab.start_waiting(LOCK, take("b"))
    admin.set_paused(lab.store, LOCK, True)
    assert wait.result()["error"]["code"] == "TOOL_PAUSED"
    assert waiting(lab.store) == 0
