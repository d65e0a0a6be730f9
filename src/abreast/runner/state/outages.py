"""Retries calls to the store while its database restarts, so that the run's agents can work on."""

import time
from collections.abc import Callable
from typing import ParamSpec, TypeVar

from abreast.errors import StoreUnavailable
from abreast.store import Store
from abreast.store.location import is_postgres

RETRY_SECONDS = 300
_PAUSE_SECONDS = 0.5

_P = ParamSpec("_P")
_T = TypeVar("_T")


class Retrying:
    def __init__(self, store: Store, should_stop: Callable[[], bool]) -> None:
        # A SQLite file that can't be written does not recover by itself.
        self._seconds = RETRY_SECONDS if is_postgres(store.location) else 0
        self._should_stop = should_stop

    def __call__(self, work: Callable[_P, _T], *args: _P.args, **kwargs: _P.kwargs) -> _T:
        """The work must be safe to repeat, since a commit that raised may have applied."""
        deadline = time.monotonic() + self._seconds
        while True:
            try:
                return work(*args, **kwargs)
            except StoreUnavailable:
                if time.monotonic() >= deadline or self._should_stop():
                    self._seconds = 0  # The run is ending, so its other calls fail at once.
                    raise
            time.sleep(_PAUSE_SECONDS)
