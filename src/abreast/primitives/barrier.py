"""`barrier-bell`: opens once enough distinct participants have arrived."""

from typing import Annotated, ClassVar, Literal

from msgspec import Meta, Struct

from abreast.primitives import records
from abreast.primitives.fields import Holder, Input, Key, Timestamp, Ttl, Wait, timestamp, whole_number
from abreast.primitives.primitive import Primitive, Turn, needed, require_same
from abreast.primitives.records import Record


class BarrierInput(Input, kw_only=True):
    needs: ClassVar = {"arrive": ("participant", "threshold", "ttl_seconds")}
    can_wait: ClassVar = ("arrive", "status")

    action: Annotated[Literal["arrive", "status"], Meta(description="One of arrive and status.")] = "arrive"
    key: Key
    participant: Holder | None = None
    threshold: Annotated[int, whole_number("How many must arrive", 1_000_000)] | None = None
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


def _live(turn: Turn, given: BarrierInput) -> Record[_Barrier] | None:
    barrier = records.get(turn.tx, turn.subject, _Barrier)
    if barrier:
        require_same("threshold", given.threshold, barrier.value.threshold)
    return barrier


def _has_arrived(turn: Turn, given: BarrierInput) -> bool:
    return records.get(turn.tx, turn.member(given.participant), bool) is not None


def _run(turn: Turn, given: BarrierInput) -> BarrierResult:
    barrier = _live(turn, given)
    # A call that has waited arrived at the start. If that barrier has expired, it must not begin another.
    if given.action == "arrive" and not turn.waited and not _has_arrived(turn, given):
        barrier = barrier or Record(_Barrier(needed(given.threshold)), turn.after(given.ttl_seconds))
        barrier.value.arrivals += 1
        records.put(turn.tx, turn.subject, barrier.value, barrier.expires_at)
        records.put(turn.tx, turn.member(given.participant), True, barrier.expires_at)
    if barrier is None:
        return BarrierResult(False, 0, given.threshold, None)
    state = barrier.value
    return BarrierResult(state.is_open, state.arrivals, state.threshold, timestamp(barrier.expires_at))


def _settled(turn: Turn, given: BarrierInput) -> bool:
    barrier = _live(turn, given)
    if barrier and barrier.value.is_open:
        return True
    return given.action == "arrive" and not _has_arrived(turn, given)


BARRIER = Primitive(
    slug="barrier-bell",
    summary="Hold the next step until a number of distinct workers have arrived.",
    input=BarrierInput,
    result=BarrierResult,
    run=_run,
    settled=_settled,
    won="released",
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
