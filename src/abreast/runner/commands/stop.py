"""Stops a run. Nobody is signalled, so a process id that has been reused is never hit."""

import os
import signal
import time
from collections.abc import Iterator
from contextlib import contextmanager

from abreast import flock
from abreast.errors import AbreastError
from abreast.runner.engine import recovery
from abreast.runner.engine.owner import OwnedRun, owning
from abreast.runner.state import runs
from abreast.runner.state.records import RunRecord
from abreast.store import Store

_TIMEOUT_SECONDS = 120
_FORCE_QUIT_SECONDS = 5


def stop(store: Store, run_id: str) -> None:
    """End the run's agents and save their work, whether or not its runner is still alive."""
    if (state := runs.load(store, run_id)).live:
        _request(state.run)
    if runs.record(store, run_id).ended_at is None:
        with owning(store, run_id) as run:
            run.stopping.set()
            recovery.end(run)


def _request(run: RunRecord) -> None:
    """Returns when the runner has ended."""
    deadline = time.monotonic() + _TIMEOUT_SECONDS
    while flock.is_held(runs.owner_lock(run)):
        if time.monotonic() > deadline:
            raise AbreastError(
                f"Run {run.id} has been asked to stop, and is still saving. See `abreast status`."
            )
        runs.stop_flag(run).touch()
        time.sleep(0.05)


@contextmanager
def on_signals(run: OwnedRun) -> Iterator[None]:
    """Ctrl-C, a closed terminal and `kill` stop the run cleanly. For the main thread."""
    under_nohup = signal.getsignal(signal.SIGHUP) == signal.SIG_IGN
    numbers = [signal.SIGINT, signal.SIGTERM, *([] if under_nohup else [signal.SIGHUP])]
    asked_at: list[float] = []

    def on_signal(number: int, _frame: object) -> None:
        asked_at.append(time.monotonic())
        run.stopping.set()
        # Wrappers may send one signal twice, so only a later one forces an exit. `resume` copes with that.
        if asked_at[-1] - asked_at[0] > _FORCE_QUIT_SECONDS:
            os._exit(128 + number)

    before = {number: signal.signal(number, on_signal) for number in numbers}
    try:
        yield
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)
