"""A lock, lease or permit that is renewed for as long as its block runs."""

import math
import os
import secrets
import threading
from collections.abc import Callable
from contextlib import suppress
from typing import NamedTuple, Self

from abreast.errors import AbreastError
from abreast.primitives.api import keepalive
from abreast.primitives.api.transport import RETRY_SECONDS, NotGranted, Transport, wait_intervals
from abreast.primitives.primitive import Json
from abreast.text import one_line

# As fractions of the TTL, counted from when the last successful call was sent.
_RENEW_AT = 1 / 3
_RETRY_AFTER = 1 / 20
_GIVE_UP_AT = 0.9
"""Early, so that the holder is told before anyone else can be granted."""
_RELEASE_SECONDS = 1
_EXPIRED_OR_RELEASED = "it expired, or was released by another caller"


class GrantLost(AbreastError):
    """The grant ended while its block was running, so another worker may have it now."""

    code = "GRANT_LOST"


class GrantOptions(NamedTuple):
    slug: str
    fields: Json
    """The key, and a semaphore's capacity."""
    holder: str | None
    ttl: int
    wait: float | None
    on_lost: Callable[[], object] | None


class Grant:
    """Held for one `with` block. Entering may raise NotGranted; leaving raises GrantLost if it was lost."""

    fence: int
    """Higher than that of every earlier grant of this key. Hand it to whatever can refuse an old one."""

    def __init__(self, transport: Transport, options: GrantOptions):
        self._transport = transport
        self._options = options
        holder = secrets.token_hex(16) if options.holder is None else options.holder
        self._fields = {**options.fields, "owner" if options.slug == "penny-lock" else "holder": holder}
        self._mutex = threading.RLock()
        self._entered = self._held = False
        self._lost_reason: str | None = None
        self._last_error = "no renewal was answered in time"

    @property
    def lost(self) -> bool:
        """Whether it can no longer be relied on. Once true, it stays true."""
        with self._mutex:
            if self._held and keepalive.now() >= self._confirmed_at + _GIVE_UP_AT * self._options.ttl:
                self._mark_lost(self._last_error)
            return self._lost_reason is not None

    def check(self) -> None:
        """Raise GrantLost if it is lost. Call it between the steps of long work."""
        if self.lost:
            raise GrantLost(f"Lost {self._name}: {self._lost_reason}. Another worker may have it now.")

    def __enter__(self) -> Self:
        if self._entered:
            raise RuntimeError("A grant serves one `with` block. Ask the client for another.")
        self._entered, self._pid = True, os.getpid()
        try:
            self._acquire()
            self._held = True
            keepalive.TICKER.add(self._renew_if_due)
        except (KeyboardInterrupt, SystemExit):
            # It may just have been granted. A named holder may have held it already, so keep that.
            if self._options.holder is None:
                self._release(None)
            raise
        return self

    def __exit__(self, kind: type[BaseException] | None, *_: object) -> None:
        if os.getpid() != self._pid:
            return
        keepalive.TICKER.discard(self._renew_if_due)
        with self._mutex:
            was_lost, self._held = self.lost, False
        if self._release(self.fence) is False and not was_lost:
            self._lost_reason = _EXPIRED_OR_RELEASED
        if kind is None:
            self.check()

    @property
    def _name(self) -> str:
        return f"{self._options.slug.rpartition('-')[2]} {one_line(str(self._fields['key']), 60)!r}"

    def _acquire(self) -> None:
        for seconds in wait_intervals(self._options.wait):
            sent_at = keepalive.now()
            result = self._send_acquire({"wait_seconds": seconds})
            # After a long wait we cannot tell how much of the TTL is left, so renew at once.
            if result["acquired"] and keepalive.now() - sent_at > _RENEW_AT * self._options.ttl:
                sent_at = keepalive.now()
                result = self._send_acquire({"fence": result["fence"]})
            if result["acquired"]:
                self.fence = result["fence"]
                self._confirm(sent_at)
                return
        retry_after_ms = result["retry_after_ms"]
        state = f"taken, for {math.ceil(retry_after_ms / 1000)} s more unless it is renewed or released"
        if result["reason"] != "held":
            state = "reserved for workers that came earlier"
        raise NotGranted(f"The {self._name} is {state}.", retry_after_ms)

    def _send_acquire(self, extra: Json, retry_for: float = RETRY_SECONDS) -> Json:
        input = {**self._fields, "ttl_seconds": self._options.ttl, **extra}
        return self._transport.call(self._options.slug, input, repeatable=True, retry_for=retry_for)

    def _release(self, fence: int | None) -> bool | None:
        """Whether it was still ours, if that can be told. If the store is down, it expires by itself."""
        input = {**self._fields, "action": "release", "fence": fence}
        with suppress(AbreastError):
            return bool(
                self._transport.call(self._options.slug, input, repeatable=True, retry_for=0)["released"]
            )
        # `released: false` now may only mean that the first try succeeded.
        with suppress(AbreastError):
            self._transport.call(self._options.slug, input, repeatable=True, retry_for=_RELEASE_SECONDS)
        return None

    def _confirm(self, sent_at: float) -> None:
        self._confirmed_at = sent_at
        self._renew_at = sent_at + _RENEW_AT * self._options.ttl

    def _renew_if_due(self) -> None:
        # In a thread of its own, so that a call that hangs does not delay noticing a loss.
        if not self.lost and keepalive.now() >= self._renew_at:
            self._renew_at = math.inf
            try:
                keepalive.in_background(self._renew)
            except RuntimeError:
                self._renew_at = (
                    keepalive.now()
                )  # The process is out of threads, so try again at the next tick.

    def _renew(self) -> None:
        sent_at = keepalive.now()
        try:
            renewed = self._send_acquire({"fence": self.fence}, retry_for=0)["acquired"]
        except AbreastError as error:
            self._last_error = f"it could not be renewed ({error.message.partition('. ')[0]})"
            self._renew_at = keepalive.now() + _RETRY_AFTER * self._options.ttl
            return
        if renewed:
            self._confirm(sent_at)
        else:
            self._mark_lost(_EXPIRED_OR_RELEASED)

    def _mark_lost(self, cause: str) -> None:
        with self._mutex:
            if self._held and self._lost_reason is None:
                self._lost_reason = cause
                if self._options.on_lost:
                    keepalive.run_callback(self._options.on_lost)
