"""The logic that locks, leases and semaphores share: numbered seats (slots), each leased for a time."""

from itertools import count
from typing import Literal

from abreast.primitives.primitive import CallContext, not_none
from abreast.store import Transaction, leases
from abreast.store.leases import Lease

Reason = Literal["held", "waiters_ahead", "stale_fence", "not_holder"]

KIND = "lab"
_WAKE_UP_MS = 100
"""About how long a waiter takes to notice that its seat is free."""


class Seats:
    """The seats of one key, as one caller sees them."""

    def __init__(self, ctx: CallContext, holder: str | None, fence: int | None):
        self._ctx = ctx
        self._holder = ctx.member(holder)
        self._fence = fence
        self.own_lease = next(
            (x for x in self.live if x.holder == self._holder and fence in (None, x.fence)), None
        )

    @property
    def live(self) -> list[Lease]:
        return [lease for lease in self._ctx.grants if leases.is_live(self._ctx.tx, lease)]

    def denial_reason(self, capacity: int) -> Reason | None:
        """Why an acquire would fail now. A renewal skips the queue; nothing else does."""
        if self.own_lease:
            return None
        if self._fence is not None:
            return "stale_fence"
        free = capacity - len(self.live)
        if free <= 0:
            return "held"
        return "waiters_ahead" if free <= self._ctx.ahead.calls else None

    def is_done_waiting(self, capacity: int) -> bool:
        return self.denial_reason(capacity) in (None, "stale_fence")

    def acquire(self, capacity: int, ttl_seconds: int | None) -> Reason | None:
        if reason := self.denial_reason(capacity):
            return reason
        tx, ttl_ms = self._ctx.tx, not_none(ttl_seconds) * 1000
        if self.own_lease:
            self._ctx.grants.remove(self.own_lease)
            self.own_lease = leases.renew(tx, self.own_lease, ttl_ms)
        else:
            self.own_lease = leases.grant(
                tx, KIND, "", self._ctx.resource, self._holder, ttl_ms, self._free_seat()
            )
        self._ctx.grants.append(self.own_lease)
        return None

    def release(self) -> Reason | None:
        if not self.own_lease:
            return "not_holder" if self._fence is None else "stale_fence"
        self._end(self.own_lease)
        self.own_lease = None
        return None

    def first_to_expire(self) -> Lease | None:
        return min(self.live, key=lambda lease: lease.expires_at, default=None)

    def retry_after_ms(self, reason: Reason | None) -> int | None:
        if reason == "held":
            return not_none(self.first_to_expire()).expires_at - self._ctx.tx.now
        return {"waiters_ahead": _WAKE_UP_MS, "stale_fence": 0}.get(reason or "")

    def _free_seat(self) -> int:
        taken = {lease.seat for lease in self.live}
        seat = next(seat for seat in count() if seat not in taken)
        if expired := next((lease for lease in self._ctx.grants if lease.seat == seat), None):
            self._end(expired)
        return seat

    def _end(self, lease: Lease) -> None:
        leases.end(self._ctx.tx, lease)
        self._ctx.grants.remove(lease)


def sweep(tx: Transaction, limit: int) -> None:
    for lease in leases.expired(tx, KIND, limit):
        leases.end(tx, lease)
