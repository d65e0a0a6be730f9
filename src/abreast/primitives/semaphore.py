"""`swarm-semaphore`: a number of permits, each of which expires by itself."""

from typing import Annotated, ClassVar

from abreast.primitives import records
from abreast.primitives.fields import Holder, whole_number
from abreast.primitives.lock import SeatInput, SeatResult, act
from abreast.primitives.primitive import Primitive, Turn, needed, require_same
from abreast.primitives.seats import Seats


class SemaphoreInput(SeatInput, kw_only=True):
    needs: ClassVar = {"acquire": ("holder", "capacity", "ttl_seconds"), "release": ("holder",)}

    holder: Holder | None = None
    capacity: Annotated[int, whole_number("How many may hold a permit at once", 1_000)] | None = None


class SemaphoreResult(SeatResult, kw_only=True):
    in_use: int
    capacity: int | None


def _look(turn: Turn, given: SemaphoreInput) -> tuple[Seats, int | None]:
    """The seats, and the capacity, which is fixed while any permit is live."""
    seats = Seats(turn, given.holder, given.fence)
    fixed = records.get(turn.tx, turn.subject, int) if seats.live else None
    if fixed is None:
        return seats, given.capacity
    require_same("capacity", given.capacity, fixed.value)
    return seats, fixed.value


def _run(turn: Turn, given: SemaphoreInput) -> SemaphoreResult:
    seats, capacity = _look(turn, given)
    outcome = act(seats, given, capacity or 0)
    if given.action == "acquire" and seats.mine:
        records.put(turn.tx, turn.subject, capacity, max(lease.expires_at for lease in seats.live))
    return SemaphoreResult(**outcome, in_use=len(seats.live), capacity=capacity)


def _settled(turn: Turn, given: SemaphoreInput) -> bool:
    seats, capacity = _look(turn, given)
    return seats.settled(needed(capacity))


SEMAPHORE = Primitive(
    slug="swarm-semaphore",
    summary="Limit how many workers use something at the same time.",
    input=SemaphoreInput,
    result=SemaphoreResult,
    run=_run,
    settled=_settled,
    won="acquired",
    side_effects="acquire takes or renews one permit, and release frees it. status changes nothing.",
    retention="Each permit until it is released or expires; the capacity while any permit is live.",
    example={"action": "acquire", "key": "gpu", "holder": "agent-a", "capacity": 2, "ttl_seconds": 60},
)
