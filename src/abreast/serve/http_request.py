"""Reads a request's body within the limits, and cancels its work if the client disconnects."""

from collections.abc import Awaitable, Callable
from typing import TypeVar

import anyio
from starlette.requests import Request

from abreast.arguments import check_limits, check_size

Result = TypeVar("Result")


async def read_body(request: Request) -> bytes:
    """Raises InvalidInput as soon as it is known to be too large, and before anything parses it."""
    check_size(int(request.headers.get("content-length", 0)))
    body = bytearray()
    async for chunk in request.stream():
        body += chunk
        check_size(len(body))
    check_limits(text := bytes(body))
    return text


async def while_connected(request: Request, work: Callable[[], Awaitable[Result]]) -> Result | None:
    """Do the work, but cancel it if the client disconnects. The body must have been read."""

    async def watch() -> None:
        while (await request.receive())["type"] != "http.disconnect":
            continue
        tasks.cancel_scope.cancel()

    result = None
    async with anyio.create_task_group() as tasks:
        tasks.start_soon(watch)
        result = await work()
        tasks.cancel_scope.cancel()
    return result
