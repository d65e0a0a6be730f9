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

Given = TypeVar("Given", bound=Input)
Needed = TypeVar("Needed")
Json = dict[str, Any]


class Ahead(NamedTuple):
    """The live waiters that came earlier, and how many permits or tokens they want."""

    calls: int
    amount: int


@dataclass(slots=True)
class Turn:
    """One look at the store on behalf of one call."""

    tx: Transaction
    hash: Hasher
    subject: str
    """The hash of the tool, the namespace and the key."""
    call_id: str
    ahead: Ahead
    grants: list[Lease]
    """The subject's rows of `leases`, expired or not. Whoever changes those keeps this in step."""
    waited: bool = False

    def member(self, name: object) -> str:
        """The hash of a holder, participant or operation. It differs from one subject to the next."""
        return self.hash(self.subject, name)

    def after(self, seconds: int | None) -> int:
        return self.tx.now + needed(seconds) * 1000


@dataclass(frozen=True)
class Primitive(Generic[Given]):
    slug: str
    summary: str
    input: type[Given]
    result: type[Struct]
    run: Callable[[Turn, Given], Struct]
    side_effects: str
    retention: str
    example: Json
    """An input, but for its namespace."""
    settled: Callable[[Turn, Given], bool] | None = None
    """Whether waiting longer would gain nothing. It only reads."""
    won: str | None = None
    """A field of the result that, if true, settles the call with no second look at the store."""
    acts_before_waiting: bool = False
    """Whether a call that goes on to wait has had its effect already."""
    secret: tuple[str, Callable[[Turn, Given, Json], str]] | None = None
    """A field of the result that is never stored, and how a replay gets it back."""


def needed(value: Needed | None) -> Needed:
    """A field that `Input.needs` requires for this action, which the type checker cannot know."""
    assert value is not None
    return value


def require_same(field: str, given: int | None, live: int) -> None:
    if given not in (None, live):
        raise Refusal(
            "INVALID_INPUT",
            f"`{field}` is {given}, but the live value for this key is {live}."
            " Workers that share a key must share its settings: do not try other values.",
        )
