"""The transport to `abreast serve`, through its REST routes."""

import os
import re
from contextlib import suppress
from functools import partial
from typing import Any

import httpx
import msgspec

from abreast.errors import AbreastError, InvalidInput
from abreast.primitives import catalog, validation
from abreast.primitives.api.transport import Transport
from abreast.primitives.primitive import Json
from abreast.primitives.refusals import Refusal
from abreast.store import shown
from abreast.text import one_line

_MAX_PORT = 65_535
_CONNECT_SECONDS = 5
_RESPONSE_SECONDS = 45
"""Longer than the server waits for a busy store."""


def base_url(url: str) -> httpx.URL | None:
    """A server's address, from the URL that people have at hand: the one in their MCP settings."""
    with suppress(httpx.InvalidURL, UnicodeError):
        base = httpx.URL(re.split("[?#]", url.strip())[0].rstrip("/").removesuffix("/mcp"))
        # The resolver would crash on a host like `a..b`, and wrap a larger port around to another one.
        is_address = base.raw_host.decode().encode("idna") and 0 <= (base.port or 0) <= _MAX_PORT
        if is_address and base.scheme in ("http", "https"):
            return base
    return None


class HttpTransport(Transport):
    def __init__(self, url: str, namespace: str, token: str | None):
        super().__init__(namespace)
        self._display_url = shown(url)
        if token and not re.fullmatch(r"[!-~]+", token):
            raise Refusal("INVALID_INPUT", "The token may hold only printable ASCII, with no spaces.")
        if (base := base_url(url)) is None:
            raise Refusal("INVALID_INPUT", f"{shown(url)} is not a URL with a valid host and port.")
        self._new_http = partial(
            httpx.Client,
            base_url=base,
            headers={"Authorization": f"Bearer {token}"} if token else {},
            # Waiting calls must not use up the connections that renewals need. But each request costs
            # httpx time in the square of the idle ones.
            limits=httpx.Limits(max_connections=None, max_keepalive_connections=20),
            # A proxy named in the environment cannot reach this machine's loopback.
            trust_env=base.host not in ("localhost", "127.0.0.1", "::1"),
        )
        try:
            self._http, self._pid = self._new_http(), os.getpid()
        except (ImportError, OSError, ValueError, httpx.InvalidURL) as error:
            # Not quoted, as a proxy's URL may hold a password.
            raise Refusal(
                "INVALID_INPUT",
                f"A proxy or certificate setting in the environment cannot be used ({type(error).__name__})."
                " Check ALL_PROXY, HTTP_PROXY, HTTPS_PROXY and SSL_CERT_FILE. SOCKS needs `httpx[socks]`.",
            ) from None
        try:
            self._request("GET", "/v1/catalog")
        except AbreastError:
            self.close()
            raise

    def _send(self, slug: str, input: Json, key: str, repeatable: bool) -> Json:
        # Checked here too, since what is not valid may not fit in a path, a header or JSON.
        args = validation.parse(catalog.find(slug), input)
        headers = {"Idempotency-Key": validation.check_key(key), "Content-Type": "application/json"}
        body = msgspec.json.encode(input)
        envelope = self._request("POST", f"/v1/tools/{slug}", args.max_wait, content=body, headers=headers)
        return dict(envelope["result"])

    def _request(self, method: str, path: str, wait: float = 0, **options: Any) -> Json:
        if self._pid != os.getpid():
            # On a connection shared with its parent, a forked child could read the parent's responses.
            self._http, self._pid = self._new_http(), os.getpid()
        timeout = httpx.Timeout(wait + _RESPONSE_SECONDS, connect=_CONNECT_SECONDS)
        try:
            response = self._http.request(method, path, timeout=timeout, **options)
        except httpx.HTTPError as error:
            raise self._unavailable(one_line(str(error)) or type(error).__name__) from error
        try:
            envelope = msgspec.json.decode(response.content, type=dict)
            if envelope["ok"]:
                return envelope
            code, message = envelope["error"]["code"], envelope["error"]["message"]
        except (msgspec.DecodeError, KeyError, TypeError):
            raise self._unavailable(
                f"the response, with status {response.status_code}, is not abreast's"
            ) from None
        retry_after = response.headers.get("Retry-After", "")
        details: dict[str, object] = {"retry_after": int(retry_after)} if retry_after.isdecimal() else {}
        kind = InvalidInput if response.status_code == httpx.codes.BAD_REQUEST else AbreastError
        raise kind(message, code=code, details=details)

    def _unavailable(self, cause: str) -> AbreastError:
        return AbreastError(
            f"Cannot use the server at {self._display_url}: {cause.rstrip('.')}."
            " Check the URL, and that `abreast serve` is running there.",
            code="DEPENDENCY_UNAVAILABLE",
        )

    def close(self) -> None:
        super().close()
        self._http.close()
