"""The operations as MCP tools, in every protocol revision that the SDK speaks."""

from importlib.metadata import version
from typing import Any

import msgspec
from mcp import MCPError, types
from mcp.server import Server, ServerRequestContext

from abreast import templates
from abreast.errors import InvalidInput
from abreast.operations import Json
from abreast.serve import unit_tools
from abreast.serve.schemas import schema_of
from abreast.serve.toolbox import Tool, plain_name
from abreast.serve.workers import Workers


def build(workers: Workers, *, plain_names: bool = False) -> Server[Any]:
    toolbox = workers.toolbox
    if toolbox.in_unit:
        instructions = templates.render("unit-tools.md").strip()
        listing = [*(_mcp_tool(tool, plain_names) for tool in unit_tools.listed(toolbox)), unit_tools.CALL]
    else:
        instructions = "\n\n".join(family.instructions.strip() for family in toolbox.families())
        listing = [_mcp_tool(tool, plain_names) for tool in toolbox.listed()]

    async def list_tools(_context: ServerRequestContext[Any], _page: object) -> types.ListToolsResult:
        return types.ListToolsResult(tools=listing)

    async def call_tool(
        _context: ServerRequestContext[Any], request: types.CallToolRequestParams
    ) -> types.CallToolResult:
        if toolbox.in_unit and request.name == unit_tools.CALL.name:
            return _result(*await unit_tools.call(workers, request.arguments or {}))
        try:
            tool = toolbox.find(request.name)
        except InvalidInput as error:
            raise MCPError(types.INVALID_PARAMS, error.message) from None
        return _result(*await workers.call(tool, request.arguments or {}))

    return Server(
        "abreast",
        version=version("abreast"),
        instructions=instructions,
        on_list_tools=list_tools,
        on_call_tool=call_tool,
        # No argument travels in a header. Without this, the SDK lists every tool on each call to find out.
        get_tool_input_schema=lambda _name: None,
    )


def _result(body: Json, failed: bool) -> types.CallToolResult:
    text = types.TextContent(text=msgspec.json.encode(body).decode())
    return types.CallToolResult(content=[text], structured_content=body, is_error=failed)


def _mcp_tool(tool: Tool, plain_names: bool) -> types.Tool:
    operation = tool.operation
    # Some clients check a refusal against the output schema too, and would hide its message from the model.
    refusal = {"required": list(tool.family.refusal(InvalidInput("")))}
    return types.Tool(
        name=plain_name(operation.name) if plain_names else operation.name,
        description=operation.summary,
        input_schema=schema_of(operation.input),
        output_schema={"type": "object", "anyOf": [schema_of(operation.result), refusal]},
        annotations=types.ToolAnnotations(read_only_hint=operation.read_only),
    )
