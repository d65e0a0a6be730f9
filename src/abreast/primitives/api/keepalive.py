"""One thread that schedules the renewals of all grants, so that taking a grant starts no thread."""

import os
import signal
import threading
import time
import traceback
from collections.abc import Callable

Task = Callable[[], object]

_TICK_SECONDS = 0.05
_IDLE_TICKS = 40
# Linux's monotonic clock stops while the machine sleeps, and the store's does not. On macOS it runs on.
_CLOCK = getattr(time, "CLOCK_BOOTTIME", time.CLOCK_MONOTONIC)


def now() -> float:
    return time.clock_gettime(_CLOCK)


def run_callback(callback: Task) -> None:
    """Run the user's code in a thread. What it starts must not inherit blocked signals."""

    def unmasked() -> None:
        signal.pthread_sigmask(signal.SIG_SETMASK, ())
        callback()

    try:
        in_background(unmasked)
    except RuntimeError:
        # The process is out of threads, and must still be told to stop.
        try:
            callback()
        except Exception:
            traceback.print_exc()


def in_background(task: Task) -> None:
    # The thread inherits this mask, which leaves every signal to the program's own threads.
    mask = signal.pthread_sigmask(signal.SIG_BLOCK, signal.valid_signals())
    try:
        threading.Thread(target=task, name="abreast-keepalive", daemon=True).start()
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, mask)


class _Ticker:
    def __init__(self) -> None:
        self.reset()

    def reset(self) -> None:
        self._tasks: set[Task] = set()
        self._mutex = threading.Lock()
        self._running = False

    def add(self, task: Task) -> None:
        """Call `task`, which must not block, many times a second."""
        with self._mutex:
            self._tasks.add(task)
            if not self._running:
                in_background(self._run)
                self._running = True

    def discard(self, task: Task) -> None:
        with self._mutex:
            self._tasks.discard(task)

    def _run(self) -> None:
        idle_ticks = 0
        while True:
            time.sleep(_TICK_SECONDS)
            with self._mutex:
                tasks = list(self._tasks)
                idle_ticks = 0 if tasks else idle_ticks + 1
                if idle_ticks == _IDLE_TICKS:
                    self._running = False
                    return
            for task in tasks:
                task()


TICKER = _Ticker()
# The parent's grants stay the parent's, and its thread does not survive the fork.
os.register_at_fork(after_in_child=TICKER.reset)
