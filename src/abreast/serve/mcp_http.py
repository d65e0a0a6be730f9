"""MCP over streamable HTTP. It keeps no sessions, so any server on a store can take any request."""

import secrets
from contextlib import suppress
from typing import Any

import anyio
import msgspec
from mcp.server import Server
from mcp.server.streamable_http_manager import StreamableHTTPSessionManager
from starlette.datastructures import MutableHeaders
from starlette.requests import Request
from starlette.types import Message, Receive, Scope, Send

from abreast.serve import http_request, responses

_SESSION = "mcp-session-id"
_RPC_CANCELLED = -32800


class _Params(msgspec.Struct, rename="camel"):
    request_id: int | str | None = None


class _Envelope(msgspec.Struct):
    """The fields of a message that cancelling needs. The SDK parses and validates all of it."""

    id: int | str | None = None
    method: str = ""
    params: _Params = msgspec.field(default_factory=_Params)


class McpEndpoint:
    """Adds to the SDK's endpoint what it lacks for revisions before 2026: a way to cancel a call.

    Such a client disconnects, or sends a notification with the request's id. Ids repeat between clients, so
    `initialize` hands out a session id, which only tells them apart and is never required.
    """

    def __init__(self, server: Server[Any]):
        self.manager = StreamableHTTPSessionManager(server, json_response=True, stateless=True)
        self._running: dict[tuple[str, object], anyio.CancelScope] = {}

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        request = Request(scope, receive)
        body = await http_request.read_body(request)
        envelope = _Envelope()
        with suppress(msgspec.DecodeError, UnicodeError):
            envelope = msgspec.json.decode(body, type=_Envelope)
        session = request.headers.get(_SESSION)
        if session and envelope.method == "notifications/cancelled":
            self._cancel((session, envelope.params.request_id))
        # HTTP takes a missing Accept to mean anything. The SDK takes it to mean nothing.
        MutableHeaders(raw=scope["headers"]).setdefault("accept", "*/*")
        unread: list[Message] = [{"type": "http.request", "body": body}]
        key = (session or "", envelope.id)

        async def receive_again() -> Message:
            if not unread:
                await anyio.sleep_forever()
            return unread.pop()

        async def send_answer(message: Message) -> None:
            if message["type"] == "http.response.start":
                self._running.pop(key, None)  # Too late to cancel.
                if envelope.method == "initialize":
                    MutableHeaders(scope=message)[_SESSION] = secrets.token_hex(16)
            await send(message)

        async def answer() -> None:
            with anyio.CancelScope() as call:
                if session:
                    self._running[key] = call
                try:
                    await self.manager.handle_request(scope, receive_again, send_answer)
                finally:
                    self._running.pop(key, None)
            if call.cancelled_caught:
                cancelled = responses.rpc_error(envelope.id, _RPC_CANCELLED, "The call was cancelled.", 200)
                await cancelled(scope, receive, send)

        await http_request.while_connected(request, answer)

    def _cancel(self, key: tuple[str, object]) -> None:
        if call := self._running.pop(key, None):
            call.cancel()
