"""One thread that looks after every grant of this process, so that taking a grant starts none."""

import os
import signal
import threading
import time
import traceback
from collections.abc import Callable

Chore = Callable[[], object]

_TICK_SECONDS = 0.05
_IDLE_TICKS = 40
# Linux's monotonic clock stops while the machine sleeps, and the store's does not. On macOS it runs on.
_CLOCK = getattr(time, "CLOCK_BOOTTIME", time.CLOCK_MONOTONIC)


def now() -> float:
    return time.clock_gettime(_CLOCK)


def call_back(callback: Chore) -> None:
    """Run the user's code in a thread. What it starts must not inherit blocked signals."""

    def unmasked() -> None:
        signal.pthread_sigmask(signal.SIG_SETMASK, ())
        callback()

    try:
        in_background(unmasked)
    except RuntimeError:
        # The process is out of threads, and must still hear that it has to stop.
        try:
            callback()
        except Exception:
            traceback.print_exc()


def in_background(chore: Chore) -> None:
    # The thread inherits this mask, which leaves every signal to the program's own threads.
    mask = signal.pthread_sigmask(signal.SIG_BLOCK, signal.valid_signals())
    try:
        threading.Thread(target=chore, name="abreast-keeper", daemon=True).start()
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, mask)


class _Keeper:
    def __init__(self) -> None:
        self.forget_all()

    def forget_all(self) -> None:
        self._chores: set[Chore] = set()
        self._guard = threading.Lock()
        self._running = False

    def add(self, chore: Chore) -> None:
        """Call `chore`, which must not block, many times a second."""
        with self._guard:
            self._chores.add(chore)
            if not self._running:
                in_background(self._run)
                self._running = True

    def discard(self, chore: Chore) -> None:
        with self._guard:
            self._chores.discard(chore)

    def _run(self) -> None:
        idle_ticks = 0
        while True:
            time.sleep(_TICK_SECONDS)
            with self._guard:
                chores = list(self._chores)
                idle_ticks = 0 if chores else idle_ticks + 1
                if idle_ticks == _IDLE_TICKS:
                    self._running = False
                    return
            for chore in chores:
                chore()


KEEPER = _Keeper()
# The parent's grants stay the parent's, and its thread does not come along.
os.register_at_fork(after_in_child=KEEPER.forget_all)
