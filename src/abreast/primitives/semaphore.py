"""`swarm-semaphore`: a number of permits, each of which expires by itself."""

from typing import Annotated, ClassVar

from abreast.primitives import records
from abreast.primitives.fields import Holder, positive_int
from abreast.primitives.lock import SeatInput, SeatResult, act
from abreast.primitives.primitive import CallContext, Primitive, not_none, require_same
from abreast.primitives.seats import Seats


class SemaphoreInput(SeatInput, kw_only=True):
    required_fields: ClassVar = {"acquire": ("holder", "capacity", "ttl_seconds"), "release": ("holder",)}

    holder: Holder | None = None
    capacity: Annotated[int, positive_int("How many may hold a permit at once", 1_000)] | None = None


class SemaphoreResult(SeatResult, kw_only=True):
    in_use: int
    capacity: int | None


def _seats_and_capacity(ctx: CallContext, args: SemaphoreInput) -> tuple[Seats, int | None]:
    """The seats, and the capacity, which is fixed while any permit is live."""
    seats = Seats(ctx, args.holder, args.fence)
    fixed = records.get(ctx.tx, ctx.resource, int) if seats.live else None
    if fixed is None:
        return seats, args.capacity
    require_same("capacity", args.capacity, fixed.value)
    return seats, fixed.value


def _run(ctx: CallContext, args: SemaphoreInput) -> SemaphoreResult:
    seats, capacity = _seats_and_capacity(ctx, args)
    outcome = act(seats, args, capacity or 0)
    if args.action == "acquire" and seats.own_lease:
        records.put(ctx.tx, ctx.resource, capacity, max(lease.expires_at for lease in seats.live))
    return SemaphoreResult(**outcome, in_use=len(seats.live), capacity=capacity)


def _is_done_waiting(ctx: CallContext, args: SemaphoreInput) -> bool:
    seats, capacity = _seats_and_capacity(ctx, args)
    return seats.is_done_waiting(not_none(capacity))


SEMAPHORE = Primitive(
    slug="swarm-semaphore",
    summary="Limit how many workers use something at the same time.",
    input=SemaphoreInput,
    result=SemaphoreResult,
    run=_run,
    is_done_waiting=_is_done_waiting,
    success_field="acquired",
    side_effects="acquire takes or renews one permit, and release frees it. status changes nothing.",
    retention="Each permit until it is released or expires; the capacity while any permit is live.",
    example={"action": "acquire", "key": "gpu", "holder": "agent-a", "capacity": 2, "ttl_seconds": 60},
)
