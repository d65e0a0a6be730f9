"""A lock, lease or permit that is renewed for as long as its block runs."""

import math
import os
import secrets
import threading
from collections.abc import Callable
from contextlib import suppress
from typing import NamedTuple, Self

from abreast.errors import AbreastError
from abreast.primitives.api import keeper
from abreast.primitives.api.line import RETRY_SECONDS, Line, NotGranted, rounds
from abreast.primitives.primitive import Json
from abreast.text import one_line

# As shares of the TTL, counted from when the last good call was sent.
_RENEW_AT = 1 / 3
_RETRY_AFTER = 1 / 20
_GIVE_UP_AT = 0.9
"""Early, so that the holder hears of it before anyone else can be granted."""
_RELEASE_SECONDS = 1
_TAKEN = "it expired, or was released by another caller"


class GrantLost(AbreastError):
    """The grant ended while its block was running, so another worker may have it now."""

    code = "GRANT_LOST"


class Terms(NamedTuple):
    slug: str
    seat: Json
    """The key, and a semaphore's capacity."""
    holder: str | None
    ttl: int
    wait: float | None
    on_lost: Callable[[], object] | None


class Grant:
    """Held for one `with` block. Entering may raise NotGranted; leaving raises GrantLost if it was lost."""

    fence: int
    """Higher than that of every earlier grant of this key. Hand it to whatever can refuse an old one."""

    def __init__(self, line: Line, terms: Terms):
        self._line = line
        self._terms = terms
        holder = secrets.token_hex(16) if terms.holder is None else terms.holder
        self._seat = {**terms.seat, "owner" if terms.slug == "penny-lock" else "holder": holder}
        self._guard = threading.RLock()
        self._entered = self._held = False
        self._lost_because: str | None = None
        self._last_trouble = "no renewal was answered in time"

    @property
    def lost(self) -> bool:
        """Whether it can no longer be relied on. Once true, it stays true."""
        with self._guard:
            if self._held and keeper.now() >= self._confirmed_at + _GIVE_UP_AT * self._terms.ttl:
                self._lose(self._last_trouble)
            return self._lost_because is not None

    def check(self) -> None:
        """Raise GrantLost if it is lost. Call it between the steps of long work."""
        if self.lost:
            raise GrantLost(f"Lost {self._name}: {self._lost_because}. Another worker may have it now.")

    def __enter__(self) -> Self:
        if self._entered:
            raise RuntimeError("A grant serves one `with` block. Ask the client for another.")
        self._entered, self._pid = True, os.getpid()
        try:
            self._acquire()
            self._held = True
            keeper.KEEPER.add(self._tend)
        except (KeyboardInterrupt, SystemExit):
            # The grant may have come just then. A holder that the caller named may have had it before.
            if self._terms.holder is None:
                self._release(None)
            raise
        return self

    def __exit__(self, kind: type[BaseException] | None, *_: object) -> None:
        if os.getpid() != self._pid:
            return
        keeper.KEEPER.discard(self._tend)
        with self._guard:
            was_lost, self._held = self.lost, False
        if self._release(self.fence) is False and not was_lost:
            self._lost_because = _TAKEN
        if kind is None:
            self.check()

    @property
    def _name(self) -> str:
        return f"{self._terms.slug.rpartition('-')[2]} {one_line(str(self._seat['key']), 60)!r}"

    def _acquire(self) -> None:
        for seconds in rounds(self._terms.wait):
            sent_at = keeper.now()
            result = self._ask({"wait_seconds": seconds})
            # After a long wait we cannot tell how much of the TTL is left, so start it afresh.
            if result["acquired"] and keeper.now() - sent_at > _RENEW_AT * self._terms.ttl:
                sent_at = keeper.now()
                result = self._ask({"fence": result["fence"]})
            if result["acquired"]:
                self.fence = result["fence"]
                self._confirm(sent_at)
                return
        retry_after_ms = result["retry_after_ms"]
        state = f"taken, for {math.ceil(retry_after_ms / 1000)} s more unless it is renewed or released"
        if result["reason"] != "held":
            state = "promised to workers that came earlier"
        raise NotGranted(f"The {self._name} is {state}.", retry_after_ms)

    def _ask(self, more: Json, retry_for: float = RETRY_SECONDS) -> Json:
        input = {**self._seat, "ttl_seconds": self._terms.ttl, **more}
        return self._line.call(self._terms.slug, input, repeatable=True, retry_for=retry_for)

    def _release(self, fence: int | None) -> bool | None:
        """Whether it was still ours, if that can be told. With the store away, it expires by itself."""
        input = {**self._seat, "action": "release", "fence": fence}
        with suppress(AbreastError):
            return bool(self._line.call(self._terms.slug, input, repeatable=True, retry_for=0)["released"])
        # A refusal now may only mean that the first try got through.
        with suppress(AbreastError):
            self._line.call(self._terms.slug, input, repeatable=True, retry_for=_RELEASE_SECONDS)
        return None

    def _confirm(self, sent_at: float) -> None:
        self._confirmed_at = sent_at
        self._renew_at = sent_at + _RENEW_AT * self._terms.ttl

    def _tend(self) -> None:
        # In a thread of its own, so that a call that hangs delays no news of a loss.
        if not self.lost and keeper.now() >= self._renew_at:
            self._renew_at = math.inf
            try:
                keeper.in_background(self._renew)
            except RuntimeError:
                self._renew_at = keeper.now()  # The process is out of threads, so try again at the next tick.

    def _renew(self) -> None:
        sent_at = keeper.now()
        try:
            renewed = self._ask({"fence": self.fence}, retry_for=0)["acquired"]
        except AbreastError as error:
            self._last_trouble = f"it could not be renewed ({error.message.partition('. ')[0]})"
            self._renew_at = keeper.now() + _RETRY_AFTER * self._terms.ttl
            return
        if renewed:
            self._confirm(sent_at)
        else:
            self._lose(_TAKEN)

    def _lose(self, cause: str) -> None:
        with self._guard:
            if self._held and self._lost_because is None:
                self._lost_because = cause
                if self._terms.on_lost:
                    keeper.call_back(self._terms.on_lost)
