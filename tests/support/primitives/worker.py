"""One incarnation of a history check worker: random calls, each logged in a journal, until it is killed."""

import itertools
import os
import signal
import time
from contextlib import contextmanager
from random import Random

import msgspec

from abreast.errors import StoreUnavailable
from abreast.store import Store, open_store
from support.primitives.history import REPEATED
from support.primitives.traffic import Traffic, answer

KEYS = 200
_SHORT_INCARNATIONS = 4
NAMESPACE_SECONDS = 3
"""Namespaces change, so that the calls of unknown outcome on any one key stay few."""


class JournalingStore(Store):
    """Logs each call. It also dies on either side of a commit, which a random kill seldom hits."""

    def __init__(self, store, journal, crash_points):
        self._store = store
        self._journal = os.open(journal, os.O_CREAT | os.O_WRONLY)
        self._crash_points_left = crash_points
        self._unlogged = None

    def send(self, slug, input, key):
        self._unlogged = time.time_ns() // 10**6, slug, input, key
        reply = answer(self, slug, input, key)
        if reply is not None:
            assert not self._unlogged, f"{slug} {input} was answered without a transaction: {reply}"
            self._log(reply)
        return reply

    @contextmanager
    def write(self):
        with self._store.write() as tx:
            if self._unlogged:
                sent_at, *call = self._unlogged
                self._log((time.clock_gettime_ns(time.CLOCK_MONOTONIC), sent_at, tx.now, *call))
                self._unlogged = None
            yield tx
            self._maybe_die()
        self._maybe_die()

    def read(self):
        return self._store.read()

    def close(self):
        self._store.close()

    def _log(self, entry):
        os.write(self._journal, msgspec.json.encode(entry) + b"\n")

    def _maybe_die(self):
        self._crash_points_left -= 1
        if not self._crash_points_left:
            os.kill(os.getpid(), signal.SIGKILL)


def run(location, journal, seed, fault_interval, unfinished, count):
    """`unfinished` is the last incarnation's unanswered call, if any. `count` is told of each answer."""
    random, parent = Random(seed), os.getppid()
    traffic = Traffic(random, ttls=(1,), reads=False)

    def retry(action):
        while os.getppid() == parent:
            if outcome := action():
                return outcome
            time.sleep(0.05)
        raise SystemExit

    def send(slug, input, key):
        reply = retry(lambda: store.send(slug, input, key))
        traffic.note(slug, input, reply)
        count()
        return reply

    incarnation = int(journal.name)
    # The first incarnations die at once, on both sides of a commit, so even a short run has such crashes.
    crash_points = (
        incarnation if incarnation <= _SHORT_INCARNATIONS else random.randint(1, 6 * fault_interval)
    )
    store = JournalingStore(retry(lambda: _try_open(location)), journal, crash_points)
    # Some stay unknown for good.
    if unfinished and incarnation % 10:
        send(*unfinished)
    for number in itertools.count():
        # From hot keys, where calls race, to cold ones, where things expire between calls.
        key = str(int(KEYS ** random.random()))
        slug, input = traffic.call(str(int(time.time()) // NAMESPACE_SECONDS), key)
        times = 2 if random.random() < 0.02 else 1
        for _ in range(times):
            reply = send(slug, input, f"{REPEATED if times > 1 else ''}{seed}-{number:016}")
        # Chance alone seldom frees a key and takes it again at once, which is where a fence might recur.
        if reply.get("acquired") and "fence" not in input and random.random() < 0.1:
            for action in ("release", "acquire"):
                send(slug, {**input, "action": action}, f"{seed}-{number:016}-{action}")


def _try_open(location):
    try:
        return open_store(location)
    except StoreUnavailable:
        return None
