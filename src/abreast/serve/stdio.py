"""MCP on stdin and stdout."""

from typing import Any

import anyio
from mcp import types
from mcp.server import Server
from mcp.server.stdio import stdio_server
from mcp.shared.message import SessionMessage

from abreast.serve import mcp_server
from abreast.serve.toolbox import Toolbox
from abreast.serve.workers import Workers

_SHUTDOWN_SECONDS = 30


def serve_stdio(toolbox: Toolbox, *, plain_names: bool) -> None:
    """Until stdin closes, and what was asked before then has been answered."""
    with Workers(toolbox) as workers:
        try:
            anyio.run(_serve, mcp_server.build(workers, plain_names=plain_names), workers)
        except* (BrokenPipeError, anyio.BrokenResourceError):
            pass  # The host has gone, and nobody is left to answer.


async def _serve(server: Server[Any], workers: Workers) -> None:
    # At the end of its input the SDK drops the answers of calls still running, so delay that end.
    unanswered: set[str] = set()
    to_server, requests = anyio.create_memory_object_stream[SessionMessage | Exception]()
    answers, from_server = anyio.create_memory_object_stream[SessionMessage]()

    async def pass_requests() -> None:
        async with stdin, to_server:
            async for item in stdin:
                match getattr(item, "message", None):
                    case types.JSONRPCRequest(id=id):
                        unanswered.add(str(id))
                    case types.JSONRPCNotification(
                        method="notifications/cancelled", params={"requestId": id}
                    ):
                        unanswered.discard(str(id))
                await to_server.send(item)
            workers.end_waits()
            with anyio.move_on_after(_SHUTDOWN_SECONDS):
                while unanswered:
                    await anyio.sleep(0.01)

    async def pass_answers() -> None:
        async with stdout, from_server:
            async for item in from_server:
                await stdout.send(item)
                unanswered.discard(str(getattr(item.message, "id", None)))

    async with stdio_server() as (stdin, stdout), anyio.create_task_group() as tasks:
        tasks.start_soon(pass_requests)
        tasks.start_soon(pass_answers)
        await server.run(requests, answers, server.create_initialization_options())
