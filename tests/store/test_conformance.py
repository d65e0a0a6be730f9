"""The store's contract. Each test runs on SQLite and on PostgreSQL."""

import os
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import apsw
import psycopg
import pytest

from abreast.errors import AbreastError, InvalidInput, StoreUnavailable
from abreast.store import clock as store_clock
from abreast.store import events, leases, open_store
from support.repos import wait_until

YEAR_MS = 365 * 86_400_000


def counter(store, name):
    with store.read() as tx:
        return (tx.one("SELECT value FROM counters WHERE name = ?", name) or [None])[0]


def take(store, name="n"):
    with store.write() as tx:
        return tx.next_number(name)


def test_a_commit_is_there_after_reopening(store, store_location):
    assert [take(store), take(store)] == [1, 2]
    with open_store(store_location) as again:
        assert take(again) == 3


@pytest.mark.parametrize("error", [ValueError, KeyboardInterrupt])
def test_a_block_that_raises_changes_nothing(store, error):
    with pytest.raises(error), store.write() as tx:
        tx.next_number("n")
        raise error
    assert take(store) == 1


def test_values_come_back_as_they_went_in(store):
    rows = [("", -(2**63), b""), ("é😀 '?' %s $1 \\", 2**63 - 1, b"\0\xff"), (None, None, None)]
    with store.write() as tx:
        tx.script("CREATE TABLE samples (place BIGINT, words TEXT, number BIGINT, data BYTEA)")
        for place, row in enumerate(rows):
            assert tx.execute("INSERT INTO samples VALUES (?, ?, ?, ?)", place, *row) == 1
        assert tx.all("SELECT words, number, data FROM samples ORDER BY place") == rows
        assert tx.all("DELETE FROM samples WHERE place = 2") == []
        assert tx.execute("DELETE FROM samples") == 2


def test_sql_means_the_same(store):
    with store.write() as tx:
        for name in ["b", "a0", "B", "a/z", "é", "a-"]:
            tx.next_number(name)
        names = [name for (name,) in tx.all("SELECT name FROM counters ORDER BY name")]
        assert names == sorted(names)
        assert repr(tx.one("SELECT SUM(value) FROM counters")) == "(6,)"
        assert tx.one("SELECT '?%', ? * ?, ?", 30_000, 30_000, True) == ("?%", 900_000_000, 1)


def test_a_bug_is_not_reported_as_an_outage(store):
    with pytest.raises((apsw.SQLError, psycopg.ProgrammingError)), store.write() as tx:
        tx.all("SELECT * FROM nowhere")
    assert take(store) == 1


def test_the_schema_refuses_a_second_holder(store):
    with pytest.raises((apsw.ConstraintError, psycopg.IntegrityError)), store.write() as tx:
        leases.grant(tx, "lock", "scope", "name", "first", 1000)
        leases.grant(tx, "lock", "scope", "name", "second", 1000)
    with store.read() as tx:
        assert tx.all("SELECT * FROM leases") == tx.all("SELECT * FROM counters") == []


def test_submitted_changes_run_in_order_before_the_next_statement(store):
    large = "é" * 2_000_000  # More than a socket takes at once.
    with store.write() as tx:
        tx.script("CREATE TABLE samples (words TEXT)")
        tx.submit("INSERT INTO samples VALUES (?)", "")
        # More different statements than SQLite keeps prepared.
        for number in range(300):
            tx.submit(f"UPDATE samples SET words = words || '{number} '")
        tx.submit("UPDATE samples SET words = words || ?", large)
        assert tx.one("SELECT words FROM samples") == ("".join(f"{n} " for n in range(300)) + large,)


def test_a_submitted_change_is_undone_with_its_block(store):
    with pytest.raises(ValueError), store.write() as tx:
        tx.submit("INSERT INTO counters VALUES ('n', 7)")
        raise ValueError
    assert take(store) == 1


def test_an_old_grant_cannot_end_or_renew_the_next(store, clock):
    with store.write() as tx:
        old = leases.grant(tx, "lock", "scope", "name", "holder", 1000)
    clock.advance(1)
    with store.write() as tx:
        assert leases.expired(tx, "lock") == [old]
        leases.end(tx, old)
        new = leases.grant(tx, "lock", "scope", "name", "holder", 1000)
        leases.renew(tx, old, 5000)
        leases.end(tx, old)
        assert leases.select(tx, "kind = ?", "lock") == [new]
    assert new.fence > old.fence


def test_events_keep_their_order_and_payload(store):
    with store.write() as tx:
        written = [events.append(tx, "bus", "cast", "a", "note", {"text": text}) for text in ("\0", "é")]
    with store.read() as tx:
        assert events.since(tx, "cast") == written


def test_a_read_sees_a_snapshot_and_blocks_no_writer(store):
    take(store)
    with store.read() as tx:
        before = tx.all("SELECT * FROM counters")
        take(store)
        assert tx.all("SELECT * FROM counters") == before
    assert counter(store, "n") == 2


def test_a_read_is_not_blocked_by_a_waiting_writer(store, store_location):
    with open_store(store_location) as other, ThreadPoolExecutor() as threads:
        with other.write() as tx:
            tx.next_number("n")
            waiting = threads.submit(take, store)
            wait_until(store._writer.locked)
            assert counter(store, "n") is None
            assert not waiting.done()
        assert waiting.result() == 2


def test_writers_exclude_each_other(store_location):
    def count_up(store):
        for _ in range(15):
            with store.write() as tx:
                (value,) = tx.one("SELECT value FROM counters WHERE name = 'n'")
                time.sleep(0)
                tx.execute("UPDATE counters SET value = ? WHERE name = 'n'", value + 1)

    with open_store(store_location) as one, open_store(store_location) as two:
        take(one)
        with ThreadPoolExecutor(6) as threads:
            list(threads.map(count_up, [one, two] * 3))
        assert counter(one, "n") == 91


def test_many_may_create_the_store_at_once(store_location):
    together = threading.Barrier(8)

    def create(_):
        together.wait()
        with open_store(store_location) as store:
            return take(store)

    with ThreadPoolExecutor(8) as threads:
        assert sorted(threads.map(create, range(8))) == list(range(1, 9))


def test_a_newer_store_is_refused_and_left_alone(store, store_location):
    with store.write() as tx:
        tx.execute("UPDATE schema_version SET version = 999")
    with pytest.raises(AbreastError, match=r"format 999.*Upgrade abreast"):
        open_store(store_location)
    with store.read() as tx:
        assert tx.one("SELECT version FROM schema_version") == (999,)


def test_a_closed_store_says_so(store):
    store.close()
    with pytest.raises(StoreUnavailable, match="has been closed"):
        take(store)


def test_a_writer_that_is_killed_leaves_nothing_and_frees_the_store(store, store_location):
    script = (
        "import os, sys; from abreast.store import open_store\n"
        "with open_store(sys.argv[1]).write() as tx: tx.next_number('n'); os.kill(os.getpid(), 9)"
    )
    assert subprocess.run([sys.executable, "-c", script, store_location]).returncode == -9
    assert take(store) == 1


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_a_forked_child_and_its_parent_both_keep_working(store):
    take(store)
    if (child := os.fork()) == 0:
        try:
            for _ in range(20):
                take(store)
            store.close()
        finally:
            os._exit(0)
    for _ in range(20):
        take(store)
    os.waitpid(child, 0)
    assert take(store) == 42


def test_time_is_read_after_the_wait_for_the_lock(store_location):
    def time_of_a_write(store):
        with store.write() as tx:
            return tx.now

    with open_store(store_location) as one, open_store(store_location) as two, ThreadPoolExecutor() as pool:
        with one.write():
            waiting = pool.submit(time_of_a_write, two)
            wait_until(two._writer.locked)
            time.sleep(0.05)
            released = time.time_ns() // 1_000_000
        assert released <= waiting.result() <= time.time() * 1000 + 1


def granted_a_year_ahead(store, ttl_ms):
    """What a write would have left while the machine's clock was wrong."""
    with store.write() as tx:
        next_year = tx.now + YEAR_MS
    with open_store(store.location, lambda: next_year) as fooled, fooled.write() as tx:
        store_clock.save(tx, store_clock.Reading(next_year, 0, 0))
        return leases.grant(tx, "lock", "scope", "name", "holder", ttl_ms)


def test_after_a_bad_jump_ahead_time_neither_goes_back_nor_stands_still(store_location):
    def is_expired():
        with store.read() as tx:
            return not leases.is_live(tx, lease)

    with open_store(store_location) as store:
        lease = granted_a_year_ahead(store, 50)
        with store.write() as tx:
            assert tx.now == lease.acquired_at
        wait_until(is_expired)
        with store.read() as tx:
            assert store_clock.lead_ms(tx) == pytest.approx(YEAR_MS, abs=600_000)


def test_only_a_change_records_the_time(store_location):
    with open_store(store_location) as store:
        with store.write() as tx:
            tx.execute("DELETE FROM leases")
        assert counter(store, "clock") is None
        with store.write() as tx:
            tx.next_number("n")
            changed_at = tx.now
        assert counter(store, "clock") == changed_at


def test_a_reset_brings_the_time_back_ends_what_was_live_and_keeps_the_fences(store_location):
    with open_store(store_location) as store:
        old = granted_a_year_ahead(store, 600_000)
        store.reset_clock()
        with store.write() as tx:
            assert tx.now <= time.time() * 1000 + 1
            assert [lease.fence for lease in leases.expired(tx, "lock")] == [old.fence]
            assert leases.grant(tx, "lock", "scope", "other", "holder", 1000).fence > old.fence
        with store.read() as tx:
            assert store_clock.lead_ms(tx) == 0


@pytest.mark.parametrize("text", ["a\0b", "é\0", "\udc80"])
def test_text_that_one_database_cannot_keep_is_refused_by_both(store, text):
    with pytest.raises(InvalidInput, match="without the NUL character"):
        take(store, text)


def test_a_read_cannot_write(store):
    with pytest.raises((RuntimeError, StoreUnavailable)), store.read() as tx:
        tx.next_number("n")
    assert take(store) == 1
