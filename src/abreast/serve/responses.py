"""The bodies and statuses of HTTP responses."""

import secrets
from collections.abc import Mapping

import msgspec
from starlette.responses import Response

from abreast.errors import AbreastError
from abreast.operations import Json
from abreast.primitives import refusals

MCP_PATH = "/mcp"
STATUSES = {code: meaning.status for code, meaning in refusals.CODES.items()} | {
    "UNAUTHORIZED": 401,
    "FORBIDDEN": 403,
    "METHOD_NOT_ALLOWED": 405,
    "INTERNAL_ERROR": 500,
}
_RPC_SERVER_ERROR = -32000


def rest_response(body: Json, headers: Mapping[str, str] | None = None) -> Response:
    """A `lab.*` result or refusal, with the status that its code stands for."""
    status = 200 if body["ok"] else STATUSES[body["error"]["code"]]
    return _json({**body, "meta": {"request_id": secrets.token_hex(12)}}, status, headers)


def rpc_error(
    id: object, code: int, message: str, status: int, headers: Mapping[str, str] | None = None
) -> Response:
    return _json({"jsonrpc": "2.0", "id": id, "error": {"code": code, "message": message}}, status, headers)


def refusal(path: str, error: AbreastError, headers: Mapping[str, str] | None = None) -> Response:
    """A refusal of the request itself, in the form that the clients of `path` read."""
    if error.code not in STATUSES:
        error = refusals.as_refusal(error)
    if path == MCP_PATH:
        message = f"{error.code}: {error.message}"
        return rpc_error(None, _RPC_SERVER_ERROR, message, STATUSES[error.code], headers)
    return rest_response({"ok": False, "error": {"code": error.code, "message": error.message}}, headers)


def _json(body: Json, status: int, headers: Mapping[str, str] | None) -> Response:
    always = {"Cache-Control": "no-store", "X-Content-Type-Options": "nosniff"}
    return Response(msgspec.json.encode(body), status, {**always, **(headers or {})}, "application/json")
