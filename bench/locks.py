"""The primitives beside bare transactions, Redis and filelock. `--small` only shows that it runs.

Contenders take turns in short batches, and a figure is the median batch, so that all meet the same noise.
"""

import multiprocessing
import os
import statistics
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from contextlib import ExitStack
from pathlib import Path

import _locks as locks

from abreast.operations import Context
from abreast.store import open_store

SMALL = "--small" in sys.argv
BATCHES, BATCH = (9, 100) if SMALL else (25, 200)
KEYS = 10_000 if SMALL else 100_000
PROCESSES, RACE_SECONDS = 32, 2 if SMALL else 10


def milliseconds(*contenders):
    with ExitStack() as stack:
        cycles = [stack.enter_context(contender) for contender in contenders]
        batches = [[] for _ in cycles]
        for _ in range(BATCHES):
            for cycle, times in zip(cycles, batches, strict=True):
                started = time.perf_counter()
                for _ in range(BATCH):
                    cycle()
                times.append((time.perf_counter() - started) * 1000 / BATCH)
    return [statistics.median(times) for times in batches]


def show(what, ours, peer, theirs, target, unit="{:.3f} ms"):
    ours_shown, theirs_shown = unit.format(ours), unit.format(theirs)
    print(
        f"{what}: {ours_shown}; {peer}: {theirs_shown}; ratio {ours / theirs:.2f}; target {target}",
        flush=True,
    )


def compare_with_bare(database, tool, api, bare):
    for way, ours in (("lab.invoke_tool", tool), ("Python API", api)):
        show(f"Lock and unlock, {database}, {way}", ours, "two bare durable transactions", bare, "at most 3")


def one_process(folder, redis_port):
    tool, api, bare, redis, file = milliseconds(
        locks.invoke_tool(f"{folder}/tool.db"),
        locks.python_api(f"{folder}/api.db"),
        locks.bare_sqlite(f"{folder}/bare.db"),
        locks.redis_lock(redis_port),
        locks.file_lock(f"{folder}/file.lock"),
    )
    compare_with_bare("SQLite", tool, api, bare)
    what = "Lock and unlock, SQLite, Python API, 1 process"
    show(what, 1000 / api, "redis-py, appendfsync always", 1000 / redis, "at least 1", "{:,.0f}/s")
    show(what, 1000 / api, "filelock, which syncs nothing", 1000 / file, "none", "{:,.0f}/s")


def contend(contender, where, start, marker):
    """Take the lock over and over. Gives the turns taken, the errors, and the longest wait."""

    def alone():
        os.close(os.open(marker, os.O_CREAT | os.O_EXCL))
        os.unlink(marker)

    turns = errors = longest = 0
    with contender(where) as cycle:
        start.wait()
        end = time.monotonic() + RACE_SECONDS
        while (asked_at := time.monotonic()) < end:
            try:
                cycle(alone)
                turns += 1
            except Exception as error:
                errors += 1
                print(repr(error), file=sys.stderr)
            longest = max(longest, time.monotonic() - asked_at)
    return turns, errors, longest


def contention(folder, name, contender, where, target="none"):
    fork = multiprocessing.get_context("fork")
    with fork.Manager() as manager, ProcessPoolExecutor(PROCESSES, fork) as pool:
        job = (contend, contender, where, manager.Barrier(PROCESSES), f"{folder}/inside")
        running = [pool.submit(*job) for _ in range(PROCESSES)]
        turns, errors, waits = zip(*(each.result() for each in running), strict=True)
    print(
        f"One lock, {PROCESSES} processes, {name}: {sum(turns) / RACE_SECONDS:,.0f}/s; {sum(errors)} errors;"
        f" {min(turns):,} to {max(turns):,} turns each; longest wait {max(waits):.2f} s; target {target}",
        flush=True,
    )


def filled(path, keys):
    """A store with this many held locks and their replays: copies of real rows, under other hashes."""
    numbers = "WITH RECURSIVE n(i) AS (SELECT 2 UNION ALL SELECT i + 1 FROM n WHERE i < ?)"
    hash = "lower(hex(randomblob(16)))"
    with open_store(path) as store:
        locks.invoke(Context(store), "penny-lock", key="first", owner="bench", ttl_seconds=3600)
        with store.write() as tx:
            tx.script("PRAGMA cache_size = -500000")
            lease = f"kind, scope, {hash}, seat, {hash}, fence, acquired_at, renewed_at, expires_at + i"
            tx.execute(f"{numbers} INSERT INTO leases SELECT {lease} FROM leases, n", keys)
            record = f"{hash}, record, expires_at - i"
            tx.execute(f"{numbers} INSERT INTO lab_records SELECT {record} FROM lab_records, n", keys)
    return path


def many_keys(folder):
    stores = [filled(f"{folder}/{keys}.db", keys) for keys in (10 * KEYS, KEYS)]
    os.sync()
    many, few = milliseconds(*map(locks.invoke_tool, stores))
    show(f"Lock and unlock among {10 * KEYS:,} live keys", many, f"among {KEYS:,}", few, "at most 1.5")


def steady_traffic(folder):
    """Locks that nobody releases, and stamps, on a clock that runs through days. Replays last one."""
    path, now, each_day = f"{folder}/steady.db", time.time_ns() // 10**6, BATCH * 10

    def size_after(days):
        nonlocal now
        with open_store(path, lambda: now) as store:
            context = Context(store)
            for _ in range(days * each_day):
                now += 86_400_000 // each_day
                locks.invoke(context, "penny-lock", key=str(now), owner="bench", ttl_seconds=3600)
                locks.invoke(context, "global-seen-stamp", content_sha256=f"{now:064x}", ttl_seconds=3600)
        return os.path.getsize(path) / 1024

    early, late = size_after(3), size_after(9)
    show("Store size after 12 days of steady traffic", late, "after 3", early, "about 1", "{:,.0f} KiB")


def main():
    # In the checkout, since /tmp may be in memory, where a sync costs nothing.
    with tempfile.TemporaryDirectory(dir=Path(__file__).parents[1] / ".tools") as folder:
        fair = "no error, and no starved process"
        with locks.redis_server(folder) as port:
            one_process(folder, port)
            contention(folder, "SQLite", locks.python_api, f"{folder}/api.db", fair)
            contention(folder, "redis-py", locks.redis_lock, port)
            contention(folder, "filelock", locks.file_lock, f"{folder}/file.lock")
        with locks.durable_postgres() as server:
            ours = locks.invoke_tool(server.new_store()), locks.python_api(server.new_store())
            compare_with_bare("PostgreSQL", *milliseconds(*ours, locks.bare_postgres(server.url)))
            contention(folder, "PostgreSQL", locks.python_api, server.new_store(), fair)
        many_keys(folder)
        steady_traffic(folder)


if __name__ == "__main__":
    main()
