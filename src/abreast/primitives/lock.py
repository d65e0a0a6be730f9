"""`penny-lock` and `freshness-lease`: one holder at a time. They differ only in the names of fields."""

from typing import Annotated, Any, ClassVar, Literal

from msgspec import Meta, Struct

from abreast.primitives.fields import Fence, Holder, Input, Key, Timestamp, Ttl, Wait, timestamp
from abreast.primitives.primitive import CallContext, Primitive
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
    required_fields: ClassVar = {"acquire": ("owner", "ttl_seconds"), "release": ("owner",)}

    owner: Holder | None = None


class LeaseInput(SeatInput, kw_only=True):
    required_fields: ClassVar = {"acquire": ("holder", "ttl_seconds"), "release": ("holder",)}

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


def act(seats: Seats, args: SeatInput, capacity: int) -> dict[str, Any]:
    """Run the action, and return the fields of SeatResult."""
    reason = retry_after_ms = None
    if args.action == "acquire":
        reason = seats.acquire(capacity, args.ttl_seconds)
        retry_after_ms = seats.retry_after_ms(reason)
    elif args.action == "release":
        reason = seats.release()
    shown = seats.own_lease or seats.first_to_expire()
    # A loser gets no fence, which it might take for its own.
    fenced = shown if args.action == "status" and capacity == 1 else seats.own_lease
    return {
        "acquired": seats.own_lease is not None,
        "released": args.action == "release" and reason is None,
        "expires_at": timestamp(shown.expires_at) if shown else None,
        "fence": fenced.fence if fenced else None,
        "retry_after_ms": retry_after_ms,
        "reason": reason,
    }


def _run_lock(ctx: CallContext, args: LockInput) -> LockResult:
    seats = Seats(ctx, args.owner, args.fence)
    return LockResult(**act(seats, args, 1), held=bool(seats.live), lock_hash=ctx.resource)


def _run_lease(ctx: CallContext, args: LeaseInput) -> LeaseResult:
    seats = Seats(ctx, args.holder, args.fence)
    return LeaseResult(**act(seats, args, 1), held=bool(seats.live), lease_hash=ctx.resource)


LOCK = Primitive(
    slug="penny-lock",
    summary="Give one worker sole ownership of a task or resource for a limited time.",
    input=LockInput,
    result=LockResult,
    run=_run_lock,
    is_done_waiting=lambda ctx, args: Seats(ctx, args.owner, args.fence).is_done_waiting(1),
    success_field="acquired",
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
    is_done_waiting=lambda ctx, args: Seats(ctx, args.holder, args.fence).is_done_waiting(1),
    success_field="acquired",
    side_effects="acquire takes or renews the lease, and release frees it. status changes nothing.",
    retention="Until it is released, or `ttl_seconds` after its last acquire.",
    example={"action": "acquire", "key": "index-refresh", "holder": "agent-a", "ttl_seconds": 30},
)
