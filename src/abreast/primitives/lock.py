"""`penny-lock` and `freshness-lease`: one holder at a time. They differ only in the names of fields."""

from typing import Annotated, Any, ClassVar, Literal

from msgspec import Meta, Struct

from abreast.primitives.fields import Fence, Holder, Input, Key, Timestamp, Ttl, Wait, timestamp
from abreast.primitives.primitive import Primitive, Turn
from abreast.primitives.seats import Reason, Seats


class SeatInput(Input, kw_only=True):
    action: Annotated[
        Literal["acquire", "release", "status"], Meta(description="One of acquire, release and status.")
    ] = "acquire"
    key: Key
    ttl_seconds: Ttl | None = None
    fence: Fence | None = None
    wait_seconds: Wait = 0.0


class LockInput(SeatInput, kw_only=True):
    needs: ClassVar = {"acquire": ("owner", "ttl_seconds"), "release": ("owner",)}

    owner: Holder | None = None


class LeaseInput(SeatInput, kw_only=True):
    needs: ClassVar = {"acquire": ("holder", "ttl_seconds"), "release": ("holder",)}

    holder: Holder | None = None


class SeatResult(Struct, kw_only=True):
    acquired: Annotated[bool, Meta(description="Whether the caller holds it after this call.")]
    released: bool
    expires_at: Timestamp | None
    fence: Annotated[int, Meta(description="Rises with each new grant; a renewal keeps it.")] | None
    retry_after_ms: Annotated[int, Meta(description="For a loser: when the next grant expires.")] | None
    reason: Reason | None


class LockResult(SeatResult, kw_only=True):
    held: bool
    lock_hash: str


class LeaseResult(SeatResult, kw_only=True):
    held: bool
    lease_hash: str


def act(seats: Seats, given: SeatInput, capacity: int) -> dict[str, Any]:
    """Carry out the action, and give the fields of SeatResult."""
    reason = retry_after_ms = None
    if given.action == "acquire":
        reason = seats.acquire(capacity, given.ttl_seconds)
        retry_after_ms = seats.retry_after_ms(reason)
    elif given.action == "release":
        reason = seats.release()
    shown = seats.mine or seats.first_to_expire()
    # A loser gets no fence, which it might take for its own.
    fenced = shown if given.action == "status" and capacity == 1 else seats.mine
    return {
        "acquired": seats.mine is not None,
        "released": given.action == "release" and reason is None,
        "expires_at": timestamp(shown.expires_at) if shown else None,
        "fence": fenced.fence if fenced else None,
        "retry_after_ms": retry_after_ms,
        "reason": reason,
    }


def _run_lock(turn: Turn, given: LockInput) -> LockResult:
    seats = Seats(turn, given.owner, given.fence)
    return LockResult(**act(seats, given, 1), held=bool(seats.live), lock_hash=turn.subject)


def _run_lease(turn: Turn, given: LeaseInput) -> LeaseResult:
    seats = Seats(turn, given.holder, given.fence)
    return LeaseResult(**act(seats, given, 1), held=bool(seats.live), lease_hash=turn.subject)


LOCK = Primitive(
    slug="penny-lock",
    summary="Give one worker sole ownership of a task or resource for a limited time.",
    input=LockInput,
    result=LockResult,
    run=_run_lock,
    settled=lambda turn, given: Seats(turn, given.owner, given.fence).settled(1),
    won="acquired",
    side_effects="acquire takes or renews the lock, and release frees it. status changes nothing.",
    retention="Until it is released, or `ttl_seconds` after its last acquire.",
    example={"key": "task-001", "owner": "agent-a", "ttl_seconds": 60},
)

LEASE = Primitive(
    slug="freshness-lease",
    summary="Keep one holder in a role, such as leader or refresher, for as long as it keeps renewing.",
    input=LeaseInput,
    result=LeaseResult,
    run=_run_lease,
    settled=lambda turn, given: Seats(turn, given.holder, given.fence).settled(1),
    won="acquired",
    side_effects="acquire takes or renews the lease, and release frees it. status changes nothing.",
    retention="Until it is released, or `ttl_seconds` after its last acquire.",
    example={"action": "acquire", "key": "index-refresh", "holder": "agent-a", "ttl_seconds": 30},
)
