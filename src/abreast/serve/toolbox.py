"""The operations that one front end offers, each on its store."""

import difflib
import os
import threading
from collections.abc import Mapping
from functools import cache
from importlib import import_module
from typing import Any, NamedTuple, Self

from abreast import operations, rpc
from abreast.errors import AbreastError, InvalidInput
from abreast.operations import Context, Family, Operation, Reply
from abreast.store import Store, repository_location, user_location
from abreast.store.lazy import LazyStore
from abreast.store.location import is_gateway
from abreast.text import one_line

# Each is loaded when it is needed, so that `abreast call` starts quickly.
FAMILIES = {
    "abreast": "abreast.serve.run_tools",
    "manta": "abreast.bus.tools",
    "lab": "abreast.primitives.tools",
}


class Tool(NamedTuple):
    family: Family
    operation: Operation[Any, Any]
    store: Store


def plain_name(name: str) -> str:
    """The spelling for hosts that refuse a dot in a tool's name."""
    return name.replace(".", "_")


@cache
def load_family(name: str) -> Family:
    family: Family = import_module(FAMILIES[name]).FAMILY
    return family


class Toolbox:
    def __init__(self, *, agent_id: str | None = None, over_http: bool = False, local: bool = True):
        """`local` is whether its callers are on this machine."""
        self.agent_id = agent_id
        self.local = local
        self.user_store = LazyStore(user_location)
        self.repository_store = LazyStore(repository_location)
        # Over HTTP each request stands alone.
        self._connection: dict[str, Any] | None = None if over_http else {}
        self.in_unit = not over_http and bool(
            os.environ.get("ABREAST_UNIT") or os.environ.get("ABREAST_ROLE")
        )
        # abreast.* starts programs: only a main agent that started us may, and never one that we started.
        is_main = not (over_http or agent_id or self.in_unit)
        self._offered = [name for name in FAMILIES if is_main or name != "abreast"]

    def families(self) -> list[Family]:
        return [load_family(name) for name in self._offered]

    def listed(self) -> list[Tool]:
        return [
            self._tool(family, operation)
            for family in self.families()
            for operation in family.operations
            if operation.for_agents or not self.agent_id
        ]

    def find(self, name: str) -> Tool:
        """By either spelling. An agent also finds the bus tools that are hidden from it, to be told why."""
        wanted = plain_name(name)
        if (prefix := wanted.partition("_")[0]) in self._offered:
            family = load_family(prefix)
            for operation in family.operations:
                if plain_name(operation.name) == wanted:
                    return self._tool(family, operation)
        names = [tool.operation.name for tool in self.listed()]
        name = one_line(name, 60)
        near = difflib.get_close_matches(name, names, n=1, cutoff=0.75)
        advice = f"Did you mean {near[0]}?" if near else f"The tools here are {', '.join(names)}."
        raise InvalidInput(f"No tool is named {name!r}. {advice}")

    def call(self, tool: Tool, arguments: Mapping[str, Any], cancelled: threading.Event) -> Reply:
        try:
            if is_gateway(location := tool.store.location):
                request = (tool.family.name, self.agent_id, tool.operation.name, dict(arguments))
                return Reply(*rpc.call(location, *request, cancelled=cancelled.is_set))
        except AbreastError as error:
            return Reply(tool.family.refusal(error), failed=True)
        connection = {} if self._connection is None else self._connection
        context = Context(tool.store, self.agent_id, self.local, cancelled, connection)
        return operations.call(tool.family, tool.operation, context, arguments)

    def _tool(self, family: Family, operation: Operation[Any, Any]) -> Tool:
        return Tool(family, operation, self.user_store if family.name == "lab" else self.repository_store)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.user_store.close()
        self.repository_store.close()
