"""The activation check: what an agent's first connection does, through the official MCP client."""

import os
import sys
import uuid
from collections.abc import Awaitable, Callable
from typing import Any

import anyio
import httpx
from mcp import Client, StdioServerParameters
from mcp.client.oauth import BearerAuth

from abreast.errors import AbreastError, InvalidInput
from abreast.operations import Json
from abreast.primitives.api.http_transport import base_url
from abreast.store import shown
from abreast.text import one_line

_INTENT = "let one worker own a task for 60 seconds"
_TIMEOUT_SECONDS = 60


def check_stdio() -> str:
    """Against an `abreast mcp` that is started for it."""
    # -P, or a folder named abreast in the user's project would be run in our place.
    arguments = ["-P", "-m", "abreast", "mcp"]
    return _check(Client(StdioServerParameters(command=sys.executable, args=arguments, env=dict(os.environ))))


def check_url(url: str, token: str | None) -> str:
    """`url` is a server's address, with or without its /mcp."""
    if (address := base_url(url)) is None:
        raise InvalidInput(f"{shown(url)!r} is not a server's URL. Write it as in http://127.0.0.1:8642.")
    base = str(address).rstrip("/")
    _check_status(base, token)
    auth = BearerAuth(token, allow_insecure_http=True) if token else None
    return _check(Client(f"{base}/mcp", auth=auth))


async def activate(call: Callable[[str, Json], Awaitable[Json]]) -> str:
    """Search, describe, acquire and repeat. Raises AbreastError, naming the step that went wrong."""

    async def step(name: str, arguments: Json) -> Json:
        answer = await call(name, arguments)
        if not answer.get("ok"):
            raise AbreastError(f"{name} was refused. {answer['error']['message']}")
        return answer

    slug = (await step("lab.search_tools", {"intent": _INTENT}))["tools"][0]["slug"]
    if slug != "penny-lock":
        raise AbreastError(f"The search found {slug}, and not penny-lock.")
    await step("lab.describe_tool", {"slug": slug})
    given = {"namespace": f"quickstart:{uuid.uuid4()}", "key": "task-001", "owner": "agent-a"}
    acquire = {"slug": slug, "input": {**given, "ttl_seconds": 60}, "idempotency_key": str(uuid.uuid4())}
    first, again = await step("lab.invoke_tool", acquire), await step("lab.invoke_tool", acquire)
    if not first["result"]["acquired"]:
        raise AbreastError("A lock that nobody held was not granted.")
    if not again["idempotency_replayed"] or again["result"] != first["result"]:
        raise AbreastError("A call that was repeated under its key did not get its first result.")
    return f"found {slug}, acquired lock {first['result']['lock_hash'][:12]}, and had it replayed"


def _check(client: Client) -> str:
    async def call(name: str, arguments: Json) -> Any:
        return (await client.call_tool(name, arguments)).structured_content

    async def connected() -> str:
        with anyio.fail_after(_TIMEOUT_SECONDS):
            async with client:
                return await activate(call)

    try:
        return anyio.run(connected)
    except Exception as error:  # Any failure of the server is reported, without a traceback.
        cause: BaseException = error
        while isinstance(cause, BaseExceptionGroup):
            cause = cause.exceptions[0]
        if isinstance(cause, AbreastError):
            raise cause from None
        raise AbreastError(f"The MCP connection failed: {one_line(str(cause) or repr(cause))}") from None


def _check_status(base: str, token: str | None) -> None:
    """Plain HTTP first, since it says best what is wrong."""
    headers = {"Authorization": f"Bearer {token}"} if token else {}
    try:
        response = httpx.get(f"{base}/v1/status", headers=headers, timeout=_TIMEOUT_SECONDS)
        problem = None if response.json()["ok"] else response.json()["error"]["message"]
    except httpx.HTTPError as error:
        problem = f"No answer ({error}). Check the address, and that `abreast serve` is running there."
    except (ValueError, KeyError, TypeError):
        problem = "What answers there is not `abreast serve`. Check the address and the port."
    if problem:
        raise AbreastError(problem)
