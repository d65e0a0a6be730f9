"""State for each open store: the hash key, and when to delete expired rows."""

from weakref import WeakKeyDictionary

from abreast.primitives import records, seats, waiters
from abreast.primitives.hashing import Hasher
from abreast.store import Store, Transaction

_SWEEP_EVERY_CALLS = 32
_SWEEP_EVERY_MS = 1_000
_SWEEP_ROWS = 256
"""More than the calls between two sweeps can add, and few enough that no call stalls."""


class Maintenance:
    def __init__(self, store: Store):
        self.hash = Hasher(store)
        self._calls = 0
        self._swept_at = 0

    def sweep_if_due(self, tx: Transaction) -> None:
        """Delete some of what has expired. The write lock also guards this object's counts."""
        self._calls += 1
        if self._calls >= _SWEEP_EVERY_CALLS or tx.now - self._swept_at >= _SWEEP_EVERY_MS:
            self._calls, self._swept_at = 0, tx.now
            records.sweep(tx, _SWEEP_ROWS)
            seats.sweep(tx, _SWEEP_ROWS)
            waiters.sweep(tx)


_BY_STORE: WeakKeyDictionary[Store, Maintenance] = WeakKeyDictionary()


def for_store(store: Store) -> Maintenance:
    state = _BY_STORE.get(store)
    if state is None or not state.hash.is_current:
        state = _BY_STORE[store] = Maintenance(store)
    return state
