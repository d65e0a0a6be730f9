"""Runs the workers of the history check, and kills and freezes them, until its stdin closes.

Usage: python -m support.primitives.nemesis STORE FOLDER SEED INTERVAL [BUG]
It injects a fault every INTERVAL calls, and prints its counts as lines of JSON.
It forks its workers, so that a restart costs no start-up.
"""

import json
import mmap
import os
import select
import signal
import sys
import time
import traceback
from collections import Counter, deque
from pathlib import Path
from random import Random

from abreast.primitives import maintenance
from abreast.store import open_store
from abreast.store.sqlite import SqliteStore
from support.primitives import bugs, history, worker

WORKERS = 4
TICK_SECONDS = 0.02


class Nemesis:
    def __init__(self, location, folder, seed, fault_interval):
        self._location, self._folder, self._seed, self._fault_interval = (
            location,
            Path(folder),
            seed,
            fault_interval,
        )
        self._random = Random(seed)
        self._answered = memoryview(mmap.mmap(-1, 8 * WORKERS)).cast("Q")
        self._pids, self._journals, self._resume_at = {}, {}, {}
        self.counts = Counter()

    def run(self):
        try:
            while not select.select([sys.stdin], [], [], TICK_SECONDS)[0]:
                for slot in range(WORKERS):
                    self._supervise(slot)
                self.counts["answered"] = sum(self._answered)
                if self.counts["answered"] > self._fault_interval * (1 + self.counts["faults"]):
                    self._inject_fault(self._random.randrange(WORKERS))
                    print(json.dumps(self.counts), flush=True)
        finally:
            for pid in self._pids.values():
                os.kill(pid, signal.SIGKILL)
                os.waitpid(pid, 0)

    def _supervise(self, slot):
        if slot in self._pids:
            ended, status = os.waitpid(self._pids[slot], os.WNOHANG)
            if not ended:
                if self._resume_at.get(slot, float("inf")) < time.monotonic():
                    del self._resume_at[slot]
                    os.kill(self._pids[slot], signal.SIGCONT)
                return
            del self._pids[slot]
            assert os.WIFSIGNALED(status), "a worker crashed"
            self.counts["kills"] += 1
        self._start(slot)

    def _inject_fault(self, slot):
        self.counts["faults"] += 1
        if self.counts["faults"] % 2:
            os.kill(self._pids[slot], signal.SIGKILL)
            return
        os.kill(self._pids[slot], signal.SIGSTOP)
        self.counts["stops"] += 1
        # Now and then for longer than a TTL. All workers block while the frozen worker has the write lock.
        self._resume_at[slot] = time.monotonic() + (1.2 if self.counts["stops"] % 100 == 5 else 0)

    def _start(self, slot):
        unfinished = None
        if slot in self._journals:
            for last in deque(history.attempts(self._journals[slot]), maxlen=1):
                unfinished = None if last.answer else (last.slug, last.input, last.key)
        self.counts["starts"] += 1
        journal = self._journals[slot] = self._folder / str(slot) / f"{self.counts['starts']:08}"
        journal.parent.mkdir(parents=True, exist_ok=True)
        journal.touch()
        if pid := os.fork():
            self._pids[slot] = pid
            return

        def count():
            self._answered[slot] += 1

        try:
            seed = f"{self._seed}-{journal.name}"
            worker.run(self._location, journal, seed, self._fault_interval, unfinished, count)
        except Exception:
            traceback.print_exc()
        finally:
            os._exit(1)


def skip_syncs():
    """Processes die here and the machine does not, so a sync would only cost time."""
    real = SqliteStore.connect

    def connect(store):
        connection = real(store)
        connection.script("PRAGMA synchronous=OFF")
        return connection

    SqliteStore.connect = connect


def main(location, folder, seed, fault_interval, bug=None):
    with open_store(location) as store:
        maintenance.for_store(store)
    skip_syncs()
    if bug:
        getattr(bugs, bug)(setattr)
    Nemesis(location, folder, seed, int(fault_interval)).run()


if __name__ == "__main__":
    main(*sys.argv[1:])
