"""Who may use the server: this machine, or whoever has its token. Never another site's page."""

import base64
import hmac
import ipaddress
import os
import re
from contextlib import suppress

from starlette.datastructures import Headers
from starlette.responses import Response
from starlette.types import ASGIApp, Receive, Scope, Send

from abreast.errors import AbreastError, InvalidInput
from abreast.serve import responses

_HOST = re.compile(r"(?:\[(?P<address>[^\]]+)\]|(?P<name>[^:]+))(?::\d+)?")
_MAKE_A_TOKEN = "export ABREAST_TOKEN=$(openssl rand -hex 32)"


def is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host.lower() == "localhost"


def configured_token() -> str | None:
    token = os.environ.get("ABREAST_TOKEN", "").strip()
    if token and not re.fullmatch(r"[!-~]{16,}", token):
        raise InvalidInput(
            f"ABREAST_TOKEN must be at least 16 ASCII characters, without spaces. Run `{_MAKE_A_TOKEN}`."
        )
    return token or None


def token_for(host: str) -> str | None:
    """The token of a server on `host`. Only on loopback may there be none."""
    token = configured_token()
    if token is None and not is_loopback(host):
        raise InvalidInput(
            f"Other machines could reach {host!r}, so the server needs a token."
            f" Run `{_MAKE_A_TOKEN}`, and give the same token to the clients."
        )
    return token


class Access:
    def __init__(self, app: ASGIApp, token: str | None):
        self._app = app
        self._token = token

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        refusal = self._refusal(scope) if scope["type"] == "http" else None
        await (refusal or self._app)(scope, receive, send)

    def _refusal(self, scope: Scope) -> Response | None:
        path, headers = scope["path"], Headers(scope=scope)
        host = headers.get("host", "").lower()
        # A page whose name was pointed at this machine passes the Origin check, but has no token.
        if self._token is None and not _names_loopback(host):
            problem = "Without a token, this server answers only as localhost. Use that name, or set one."
            return responses.refusal(path, AbreastError(problem, code="FORBIDDEN"))
        if any(
            origin.lower() not in (f"http://{host}", f"https://{host}")
            for origin in headers.getlist("origin")
        ):
            problem = "Pages of other sites may not use this server. Send the request without an Origin."
            return responses.refusal(path, AbreastError(problem, code="FORBIDDEN"))
        if self._token is None or hmac.compare_digest(_presented_token(scope, headers), self._token.encode()):
            return None
        if path == responses.MCP_PATH or path.startswith("/v1/"):
            scheme, problem = "Bearer", "Send the server's ABREAST_TOKEN as `Authorization: Bearer TOKEN`."
        else:
            scheme, problem = (
                "Basic",
                "Sign in with any name, and the server's ABREAST_TOKEN as the password.",
            )
        challenge = {"WWW-Authenticate": f'{scheme} realm="abreast"'}
        return responses.refusal(path, AbreastError(problem, code="UNAUTHORIZED"), challenge)


def _names_loopback(host: str) -> bool:
    parts = _HOST.fullmatch(host)
    return parts is not None and is_loopback(parts["address"] or parts["name"])


def _presented_token(scope: Scope, headers: Headers) -> bytes:
    scheme, _, credentials = headers.get("authorization", "").partition(" ")
    if scheme.lower() == "bearer":
        return credentials.strip().encode()
    # A browser repeats a password by itself, whoever asks it to, so a password may only read.
    if scheme.lower() == "basic" and scope["method"] in ("GET", "HEAD"):
        with suppress(ValueError):
            return base64.b64decode(credentials).partition(b":")[2]
    return b""
