"""A listed tool costs context in every request. So a unit sees few, and calls the rest through one."""

from collections.abc import Mapping
from typing import Any

from mcp import types
from msgspec import Struct

from abreast import templates
from abreast.arguments import parse
from abreast.bus.wire import error_body
from abreast.errors import InvalidInput
from abreast.operations import Json, Reply
from abreast.serve.schemas import schema_of
from abreast.serve.toolbox import Tool, Toolbox, load_family
from abreast.serve.workers import Workers

_LISTED = ("manta.broadcast",)


class _Call(Struct, forbid_unknown_fields=True):
    name: str = ""
    arguments: Json = {}


CALL = types.Tool(
    name="call_tool",
    description=(
        "Call any abreast tool that is not listed: manta.* (messages, your contract, the board) or lab.*"
        " (semaphores, rate limits and locks for shared resources). Leave out `name` to see them all, with"
        " their arguments. Most tasks need none."
    ),
    input_schema={
        "type": "object",
        "properties": {"name": {"type": "string"}, "arguments": {"type": "object"}},
    },
)


def listed(toolbox: Toolbox) -> list[Tool]:
    """A planner, probe or judge is not on the bus, so it cannot broadcast."""
    return [toolbox.find(name) for name in _LISTED] if toolbox.agent_id else []


async def call(workers: Workers, given: Mapping[str, Any]) -> Reply:
    """Answers as the tool itself would."""
    try:
        wanted = parse(given, _Call)
        tool = workers.toolbox.find(wanted.name) if wanted.name else None
    except InvalidInput as error:
        return Reply(error_body(error), failed=True)
    if tool:
        return await workers.call(tool, wanted.arguments)
    operations = [each.operation for each in workers.toolbox.listed()]
    tools = [{"name": o.name, "description": o.summary, "arguments": schema_of(o.input)} for o in operations]
    rules = [templates.render("unit-tools.md"), load_family("lab").instructions]
    return Reply({"rules": rules, "tools": tools}, failed=False)
