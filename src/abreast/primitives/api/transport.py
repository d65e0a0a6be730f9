"""How a client reaches the primitives. It retries a call during a short outage, without acting twice."""

import math
import secrets
import time
from abc import ABC, abstractmethod
from collections.abc import Iterator

from abreast import rpc
from abreast.errors import AbreastError, StoreUnavailable
from abreast.primitives.fields import MAX_WAIT_SECONDS
from abreast.primitives.invoke import invoke
from abreast.primitives.primitive import Json
from abreast.primitives.refusals import Refusal, as_refusal
from abreast.store import open_store

RETRY_SECONDS = 30
_TRANSIENT_CODES = ("DEPENDENCY_UNAVAILABLE", "EXECUTION_IN_PROGRESS", "RATE_LIMITED")
_RETRY_DELAY_SECONDS = 0.25
_LONG_WAIT_SECONDS = 60


class NotGranted(AbreastError):
    """The wait timed out before the grant or the tokens were available."""

    code = "NOT_GRANTED"

    def __init__(self, message: str, retry_after_ms: int = 0):
        super().__init__(message)
        self.retry_after = retry_after_ms / 1000
        """Seconds until the current grant expires, or until there are enough tokens."""


class Transport(ABC):
    def __init__(self, namespace: str):
        self._namespace = namespace
        self._closed = False

    @abstractmethod
    def _send(self, slug: str, input: Json, key: str, repeatable: bool) -> Json: ...

    def close(self) -> None:
        self._closed = True

    def call(
        self,
        slug: str,
        input: Json,
        key: str | None = None,
        *,
        repeatable: bool = False,
        retry_for: float = RETRY_SECONDS,
    ) -> Json:
        """`repeatable` says that acting twice would do no harm, so that the call needs no replay."""
        input = {"namespace": self._namespace, **input}
        key = secrets.token_hex(16) if key is None else key
        give_up_at = math.inf
        while True:
            if self._closed:
                raise AbreastError("This client has been closed. Connect again.", code="INVALID_INPUT")
            sent_at = time.monotonic()
            try:
                return self._send(slug, input, key, repeatable)
            except AbreastError as error:
                now = time.monotonic()
                # Time spent in a long wait does not count as outage, so the retry deadline restarts.
                was_waiting = input.get("wait_seconds") and now - sent_at > _LONG_WAIT_SECONDS
                give_up_at = min(math.inf if was_waiting else give_up_at, now + retry_for)
                pause = error.details.get("retry_after", _RETRY_DELAY_SECONDS)
                assert isinstance(pause, int | float)
                if error.code not in _TRANSIENT_CODES or now + pause >= give_up_at:
                    raise
            time.sleep(pause)


class StoreTransport(Transport):
    def __init__(self, location: str, namespace: str):
        super().__init__(namespace)
        try:
            self._store = open_store(location)
        except AbreastError as error:
            error.code = as_refusal(error).code
            raise

    def _send(self, slug: str, input: Json, key: str, repeatable: bool) -> Json:
        try:
            return invoke(self._store, slug, input, key, recorded=not repeatable).result
        except Refusal:
            raise
        except AbreastError as error:
            raise as_refusal(error) from error

    def close(self) -> None:
        super().close()
        self._store.close()


class GatewayTransport(Transport):
    """From inside a run, whose gateway has the store."""

    def __init__(self, location: str, namespace: str):
        super().__init__(namespace)
        self._location = location

    def _send(self, slug: str, input: Json, key: str, repeatable: bool) -> Json:
        try:
            result: Json = rpc.call(self._location, "invoke", slug, input, key, not repeatable)
        except StoreUnavailable as error:
            raise as_refusal(error) from error
        except TypeError as error:
            raise Refusal("INVALID_INPUT", f"The input must be JSON: {error}.") from None
        return result


def wait_intervals(wait: float | None) -> Iterator[float]:
    """The `wait_seconds` of each call in a wait of any length. There is always a first."""
    if wait is not None and not wait >= 0:
        raise Refusal("INVALID_INPUT", f"`wait` is {wait}. Give 0 or more seconds, or None for no limit.")
    left = math.inf if wait is None else wait
    deadline = time.monotonic() + left
    yield min(left, MAX_WAIT_SECONDS)
    while (left := deadline - time.monotonic()) > 0:
        yield min(left, MAX_WAIT_SECONDS)
