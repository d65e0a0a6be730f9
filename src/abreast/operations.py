"""Each operation is declared once. MCP, REST, `abreast call` and the reference derive from that."""

import threading
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Generic, NamedTuple, TypeVar

import msgspec

from abreast.arguments import parse
from abreast.errors import AbreastError
from abreast.store import Store

Input = TypeVar("Input")
Result = TypeVar("Result")
Json = dict[str, Any]


@dataclass(frozen=True)
class Context:
    """Who is calling, and on which store."""

    store: Store
    agent_id: str | None = None
    """The agent that the server was started for, if any."""
    local: bool = True
    """Whether the caller is on this machine, so that its process and files can be seen."""
    cancelled: threading.Event = field(default_factory=threading.Event)
    """Set when the caller has disconnected. An operation that waits must watch it."""
    connection: dict[str, Any] = field(default_factory=dict)
    """Lives as long as the caller's connection."""


@dataclass(frozen=True)
class Operation(Generic[Input, Result]):
    name: str
    summary: str
    input: type[Input]
    result: type[Result]
    run: Callable[[Context, Input], Result]
    read_only: bool = False
    for_agents: bool = True
    """Whether a server that was started for an agent lists it."""


@dataclass(frozen=True)
class Family:
    """Operations that share a prefix and an error format."""

    name: str
    instructions: str
    operations: Sequence[Operation[Any, Any]]
    refusal: Callable[[AbreastError], Json]
    """The wire form of any expected failure, InvalidInput and StoreUnavailable included."""


class Reply(NamedTuple):
    body: Json
    failed: bool


def call(
    family: Family, operation: Operation[Any, Any], context: Context, arguments: Mapping[str, Any]
) -> Reply:
    try:
        result = operation.run(context, parse(arguments, operation.input))
    except AbreastError as error:
        return Reply(family.refusal(error), failed=True)
    return Reply(msgspec.to_builtins(result), failed=False)
