"""`barrier-bell`: opens once enough distinct participants have arrived."""

from typing import Annotated, ClassVar, Literal

from msgspec import Meta, Struct

from abreast.primitives import records
from abreast.primitives.fields import Holder, Input, Key, Timestamp, Ttl, Wait, positive_int, timestamp
from abreast.primitives.primitive import CallContext, Primitive, not_none, require_same
from abreast.primitives.records import Record


class BarrierInput(Input, kw_only=True):
    required_fields: ClassVar = {"arrive": ("participant", "threshold", "ttl_seconds")}
    waiting_actions: ClassVar = ("arrive", "status")

    action: Annotated[Literal["arrive", "status"], Meta(description="One of arrive and status.")] = "arrive"
    key: Key
    participant: Holder | None = None
    threshold: Annotated[int, positive_int("How many must arrive", 1_000_000)] | None = None
    ttl_seconds: Ttl | None = None
    wait_seconds: Wait = 0.0


class BarrierResult(Struct):
    released: bool
    arrivals: int
    threshold: int | None
    expires_at: Timestamp | None


class _Barrier(Struct, array_like=True):
    threshold: int
    arrivals: int = 0

    @property
    def is_open(self) -> bool:
        return self.arrivals >= self.threshold


def _live_barrier(ctx: CallContext, args: BarrierInput) -> Record[_Barrier] | None:
    barrier = records.get(ctx.tx, ctx.resource, _Barrier)
    if barrier:
        require_same("threshold", args.threshold, barrier.value.threshold)
    return barrier


def _has_arrived(ctx: CallContext, args: BarrierInput) -> bool:
    return records.get(ctx.tx, ctx.member(args.participant), bool) is not None


def _run(ctx: CallContext, args: BarrierInput) -> BarrierResult:
    barrier = _live_barrier(ctx, args)
    # A call that has waited arrived at the start. If that barrier has expired, it must not start another.
    if args.action == "arrive" and not ctx.waited and not _has_arrived(ctx, args):
        barrier = barrier or Record(_Barrier(not_none(args.threshold)), ctx.after(args.ttl_seconds))
        barrier.value.arrivals += 1
        records.put(ctx.tx, ctx.resource, barrier.value, barrier.expires_at)
        records.put(ctx.tx, ctx.member(args.participant), True, barrier.expires_at)
    if barrier is None:
        return BarrierResult(False, 0, args.threshold, None)
    state = barrier.value
    return BarrierResult(state.is_open, state.arrivals, state.threshold, timestamp(barrier.expires_at))


def _is_done_waiting(ctx: CallContext, args: BarrierInput) -> bool:
    barrier = _live_barrier(ctx, args)
    if barrier and barrier.value.is_open:
        return True
    return args.action == "arrive" and not _has_arrived(ctx, args)


BARRIER = Primitive(
    slug="barrier-bell",
    summary="Hold the next step until a number of distinct workers have arrived.",
    input=BarrierInput,
    result=BarrierResult,
    run=_run,
    is_done_waiting=_is_done_waiting,
    success_field="released",
    acts_before_waiting=True,
    side_effects="arrive counts a participant once, even if its wait is cancelled. status changes nothing.",
    retention="`ttl_seconds` after the first arrival.",
    example={
        "action": "arrive",
        "key": "phase-1",
        "participant": "agent-a",
        "threshold": 3,
        "ttl_seconds": 600,
    },
)
