"""Run a call from start to end, with any waiting that it asks for."""

import threading
import time
from contextlib import suppress

from abreast.errors import StoreUnavailable
from abreast.primitives import catalog, maintenance, validation, waiters
from abreast.primitives.call import Call, Outcome
from abreast.primitives.refusals import Refusal
from abreast.store import Store

_NEVER = threading.Event()
_POLL_SECONDS = 0.0005
_IDLE_POLL_SECONDS = 0.1
_BACK_OF_QUEUE = 1_000


def invoke(
    store: Store,
    slug: str,
    raw: object,
    key: str | None,
    cancelled: threading.Event = _NEVER,
    *,
    recorded: bool = True,
) -> Outcome:
    """Run a tool, or replay the first result under `key`. The effect and its replay commit together.

    With `recorded=False` no replay is kept, which suits only a call that is harmless to repeat.
    """
    tool = catalog.find(slug)
    args = validation.parse(tool, raw)
    if not args.read_only:
        validation.check_key(key)
    state = maintenance.for_store(store)
    call = Call(tool, args, state.hash, key, recorded=recorded)
    max_wait = args.max_wait
    deadline = time.monotonic() + max_wait

    if args.read_only:
        _poll(store, call, deadline, cancelled)
        with store.read() as tx:
            return call.read(tx)
    try:
        while True:
            with store.write() as tx:
                # Checked here, since taking the write lock may have been slow.
                if max_wait and cancelled.is_set():
                    raise Refusal("DEPENDENCY_UNAVAILABLE", "The wait was cancelled, and took nothing.")
                state.sweep_if_due(tx)
                outcome = call.attempt(tx, may_wait=time.monotonic() < deadline)
            if outcome:
                return outcome
            _wait_in_queue(store, call, deadline, cancelled)
    except BaseException as error:
        # If the store is down, the place in the queue expires by itself.
        if call.place is not None and not isinstance(error, StoreUnavailable):
            with suppress(StoreUnavailable), store.write() as tx:
                call.leave(tx)
        raise


def _wait_in_queue(store: Store, call: Call, deadline: float, cancelled: threading.Event) -> None:
    """Returns when the call has a reason to try again."""
    while (until := time.monotonic() + waiters.RENEW_SECONDS) < deadline:
        if _poll(store, call, until, cancelled):
            return
        # If each waiter synced the disk for this, a long queue would leave no time to hand anything over.
        with store.write_unsynced() as tx:
            if not call.keep_place(tx):
                return
    _poll(store, call, deadline, cancelled)


def _poll(store: Store, call: Call, until: float, cancelled: threading.Event) -> bool:
    """Poll without the write lock. Returns whether the wait ended, or was cancelled, in time."""
    backoff = _Backoff()
    while (now := time.monotonic()) < until:
        with store.read() as tx:
            is_done_waiting, ahead = call.peek(tx)
        if is_done_waiting or cancelled.wait(min(backoff.pause(ahead, now), until - now)):
            return True
    return False


class _Backoff:
    """How long to sleep between polls, so that the first waiter reacts quickly and the others poll rarely."""

    def __init__(self) -> None:
        self._started_at = self._last_behind_at = time.monotonic()
        self._max_ahead = 0

    def pause(self, ahead: int, now: float) -> float:
        if not ahead:
            return _POLL_SECONDS + min((now - self._last_behind_at) / 4, _IDLE_POLL_SECONDS)
        self._last_behind_at, self._max_ahead = now, max(ahead, self._max_ahead)
        time_to_front = ahead * (now - self._started_at) / (1 + self._max_ahead - ahead)
        return _POLL_SECONDS * min(1 + ahead, _BACK_OF_QUEUE) + min(time_to_front / 2, _IDLE_POLL_SECONDS)
