"""What a primitive declares, and what it is given when it runs."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Generic, NamedTuple, TypeVar

from msgspec import Struct

from abreast.primitives.fields import Input
from abreast.primitives.hashing import Hasher
from abreast.primitives.refusals import Refusal
from abreast.store import Transaction
from abreast.store.leases import Lease

InputT = TypeVar("InputT", bound=Input)
T = TypeVar("T")
Json = dict[str, Any]


class WaitersAhead(NamedTuple):
    """The unexpired waiters that came earlier, and how many permits or tokens they want."""

    calls: int
    amount: int


@dataclass(slots=True)
class CallContext:
    """The state that one call has read, in one transaction."""

    tx: Transaction
    hash: Hasher
    resource: str
    """The hash of the tool, the namespace and the key."""
    call_id: str
    ahead: WaitersAhead
    grants: list[Lease]
    """The resource's rows of `leases`, expired or not. Code that changes those rows must update this."""
    waited: bool = False

    def member(self, name: object) -> str:
        """The hash of a holder, participant or operation. It differs from one resource to the next."""
        return self.hash(self.resource, name)

    def after(self, seconds: int | None) -> int:
        return self.tx.now + not_none(seconds) * 1000


@dataclass(frozen=True)
class Primitive(Generic[InputT]):
    slug: str
    summary: str
    input: type[InputT]
    result: type[Struct]
    run: Callable[[CallContext, InputT], Struct]
    side_effects: str
    retention: str
    example: Json
    """An input, without its namespace."""
    is_done_waiting: Callable[[CallContext, InputT], bool] | None = None
    """Whether waiting longer would gain nothing. It only reads."""
    success_field: str | None = None
    """A field of the result that, if true, ends the wait without reading the store again."""
    acts_before_waiting: bool = False
    """Whether a call that goes on to wait has had its effect already."""
    secret: tuple[str, Callable[[CallContext, InputT, Json], str]] | None = None
    """A field of the result that is never stored, and how a replay gets it back."""


def not_none(value: T | None) -> T:
    """A field that `Input.required_fields` guarantees for this action, which mypy cannot know."""
    assert value is not None
    return value


def require_same(field: str, args: int | None, live: int) -> None:
    if args not in (None, live):
        raise Refusal(
            "INVALID_INPUT",
            f"`{field}` is {args}, but the live value for this key is {live}."
            " Workers that share a key must share its settings: do not try other values.",
        )
