"""How fast one lock changes hands in a long queue and in a short one, on a disk that takes 10 ms to sync.

The waiters are threads that call one server. Needs Linux and a C compiler, to slow the server's disk.
"""

import statistics
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import abreast
from abreast.store import open_store

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))

from support.repos import wait_until
from support.servers import Server, waiting

ROUNDS, FEW, MANY = 1 if "--small" in sys.argv else 3, 20, 200
SLOW_DISK = """
#include <unistd.h>
int fsync(int file) { return usleep(10000); }
int fdatasync(int file) { return usleep(10000); }
"""


def turns_a_second(client, store, waiters):
    """From the first release until the queue is empty."""
    served = []

    def take_turn():
        with client.lock("bench"):
            served.append(time.perf_counter())

    with ThreadPoolExecutor(waiters) as threads:
        with client.lock("bench"):
            turns = [threads.submit(take_turn) for _ in range(waiters)]
            wait_until(lambda: waiting(store) == waiters)
            time.sleep(3)  # Until each has had to renew its place.
            released = time.perf_counter()
        for turn in turns:
            turn.result()
    return waiters / (served[-1] - released)


def main():
    if sys.platform != "linux":
        print("Waiters on a slow disk: not measured, since that needs Linux")
        return
    with tempfile.TemporaryDirectory() as folder:
        library, path = f"{folder}/slow.so", f"{folder}/store.db"
        subprocess.run(
            ["cc", "-shared", "-fPIC", "-xc", "-", "-o", library], input=SLOW_DISK.encode(), check=True
        )
        preloading = (
            "import os, sys; command = [sys.executable, '-m', 'abreast', *sys.argv[1:]];"
            f"os.execve(sys.executable, command, dict(os.environ, LD_PRELOAD={library!r}))"
        )
        with (
            Server(path, program=("-c", preloading)) as server,
            abreast.connect(server.url) as client,
            open_store(path) as store,
        ):
            rounds = [[turns_a_second(client, store, n) for n in (MANY, FEW)] for _ in range(ROUNDS)]
    many, few = map(statistics.median, zip(*rounds, strict=True))
    print(
        f"One lock, a 10 ms fsync, {MANY} waiters: {many:.1f}/s; {FEW} waiters: {few:.1f}/s;"
        f" ratio {many / few:.2f}; target at least 0.5"
    )


if __name__ == "__main__":
    main()
