"""The operator's limit on requests from each client address."""

import math
import time
from collections import OrderedDict
from collections.abc import Callable

from starlette.types import ASGIApp, Receive, Scope, Send

from abreast.primitives.refusals import Refusal
from abreast.serve import responses

_MINUTE_NS = 60 * 10**9


class TokenBuckets:
    """Each client may make `per_minute` requests at once, and regains them evenly over a minute."""

    def __init__(self, per_minute: int, clock_ns: Callable[[], int] = time.monotonic_ns):
        self.per_minute = per_minute
        self._clock_ns = clock_ns
        self._full_at: OrderedDict[str, int] = OrderedDict()

    def __len__(self) -> int:
        return len(self._full_at)

    def take(self, client: str) -> int:
        """0 if the request may go ahead, or else the seconds until one may."""
        now = self._clock_ns()
        while self._full_at and next(iter(self._full_at.values())) <= now:
            self._full_at.popitem(last=False)
        full_at = max(self._full_at.get(client, now), now) + _MINUTE_NS // self.per_minute
        if full_at > now + _MINUTE_NS:
            return math.ceil((full_at - now - _MINUTE_NS) / 10**9)
        self._full_at[client] = full_at
        self._full_at.move_to_end(client)
        return 0


class RateLimit:
    """Counts the tools' routes only: a health check or an open dashboard must not use up an agent's turn."""

    def __init__(self, app: ASGIApp, per_minute: int):
        self._app = app
        self._buckets = TokenBuckets(per_minute)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        app, path = self._app, scope.get("path", "")
        counts = path == responses.MCP_PATH or path.startswith(("/v1/tools/", "/v1/catalog"))
        if counts and (seconds := self._buckets.take(scope["client"][0] if scope["client"] else "")):
            limit = self._buckets.per_minute
            problem = f"This server takes {limit} requests a minute from you, and the next in {seconds} s."
            app = responses.refusal(path, Refusal("RATE_LIMITED", problem), {"Retry-After": str(seconds)})
        await app(scope, receive, send)
