"""The eight primitives as methods. Times are in seconds, and `wait=None` waits without a limit."""

import hashlib
import math
import os
import secrets
from collections.abc import Callable
from typing import Any, Self

from abreast.primitives.api.grant import Grant, GrantOptions
from abreast.primitives.api.transport import (
    GatewayTransport,
    NotGranted,
    StoreTransport,
    Transport,
    wait_intervals,
)
from abreast.primitives.fields import MAX_TTL_SECONDS
from abreast.store import user_location
from abreast.store.location import is_gateway
from abreast.text import one_line


def connect(
    location: str | os.PathLike[str] | None = None, *, namespace: str = "default", token: str | None = None
) -> "Client":
    """Open a SQLite file, a `postgresql://` URL, or the URL of an `abreast serve`.

    Without a location it is ABREAST_STORE, or else the user's own store. A server's `token` may be in
    ABREAST_TOKEN. Workers coordinate only if they share the store and the namespace.
    """
    where = os.fspath(location or user_location())
    if is_gateway(where):
        return Client(GatewayTransport(where, namespace))
    if not where.startswith(("http://", "https://")):
        return Client(StoreTransport(where, namespace))
    # httpx loads more slowly than all the rest, and would delay every start of `abreast with`.
    from abreast.primitives.api.http_transport import HttpTransport

    return Client(HttpTransport(where, namespace, (token or os.environ.get("ABREAST_TOKEN", "")).strip()))


class Client:
    """Made by `connect`, and safe to share between threads. Failures are AbreastError, with a `code`."""

    def __init__(self, transport: Transport):
        self._transport = transport

    def lock(
        self,
        key: str,
        *,
        ttl: int = 30,
        wait: float | None = None,
        holder: str | None = None,
        on_lost: Callable[[], object] | None = None,
    ) -> Grant:
        """One holder at a time. If this process dies, the lock is free within `ttl`."""
        return Grant(self._transport, GrantOptions("penny-lock", {"key": key}, holder, ttl, wait, on_lost))

    def lease(
        self,
        key: str,
        *,
        ttl: int = 30,
        wait: float | None = None,
        holder: str | None = None,
        on_lost: Callable[[], object] | None = None,
    ) -> Grant:
        """One holder of a role, such as leader. It shares no keys with `lock`."""
        return Grant(
            self._transport, GrantOptions("freshness-lease", {"key": key}, holder, ttl, wait, on_lost)
        )

    def semaphore(
        self,
        key: str,
        capacity: int,
        *,
        ttl: int = 30,
        wait: float | None = None,
        holder: str | None = None,
        on_lost: Callable[[], object] | None = None,
    ) -> Grant:
        """One of `capacity` permits."""
        fields = {"key": key, "capacity": capacity}
        return Grant(self._transport, GrantOptions("swarm-semaphore", fields, holder, ttl, wait, on_lost))

    def throttle(
        self,
        key: str,
        rate: int,
        per: int = 1,
        *,
        capacity: int | None = None,
        tokens: int = 1,
        wait: float | None = None,
    ) -> None:
        """Take `tokens` from a gate that gains `rate` every `per` seconds, or raise NotGranted.

        The gate holds at most `capacity` tokens, which is `rate` unless given.
        """
        capacity = rate if capacity is None else capacity
        # A gate that expires starts again full, so it must live until it would be full anyway.
        time_to_fill = math.ceil(capacity / max(rate, 1)) * per
        input = {
            "key": key,
            "operation_key": secrets.token_hex(16),
            "refill_tokens": rate,
            "refill_interval_seconds": per,
            "capacity": capacity,
            "requested_tokens": tokens,
            "ttl_seconds": min(time_to_fill, MAX_TTL_SECONDS),
        }
        for seconds in wait_intervals(wait):
            result = self._transport.call(
                "swarm-rate-gate", {**input, "wait_seconds": seconds}, repeatable=True
            )
            if result["allowed"]:
                return
        name, delay = one_line(key, 60), result["retry_after_ms"]
        raise NotGranted(f"The rate gate {name!r} has too few tokens for {math.ceil(delay / 1000)} s.", delay)

    def seen(self, content: str | bytes, *, ttl: int) -> bool:
        """Mark `content` as seen, and say whether it was already. Only its SHA-256 is sent."""
        digest = hashlib.sha256(content.encode() if isinstance(content, str) else content).hexdigest()
        input = {"content_sha256": digest, "ttl_seconds": ttl}
        return bool(self._transport.call("global-seen-stamp", input)["seen_before"])

    def issue_baton(self, baton: str | None = None, *, ttl: int) -> str:
        """A token that one caller can consume. Without `baton`, it cannot be guessed."""
        input = {"operation": "issue", "baton": baton, "ttl_seconds": ttl}
        return str(self._transport.call("exactly-once-baton", input)["baton"])

    def consume_baton(self, baton: str, *, wait: float | None = 0) -> bool:
        """True for one caller only. `wait` is for a baton that has not been issued yet."""
        for seconds in wait_intervals(wait):
            input = {"operation": "consume", "baton": baton, "wait_seconds": seconds}
            result = self._transport.call("exactly-once-baton", input)
            if result["consumed"] or result["reason"] == "already_consumed":
                break
        return bool(result["consumed"])

    def record_failure(self, key: str, code: str, *, ttl: int) -> None:
        """Tell the other workers that `key` failed, with a code such as NOT_FOUND."""
        input = {"operation": "record", "key": key, "failure_code": code, "ttl_seconds": ttl}
        self._transport.call("negative-cache-ticket", input)

    def recent_failure(self, key: str) -> str | None:
        """The code of a recorded failure that has not expired."""
        result = self._transport.call("negative-cache-ticket", {"operation": "check", "key": key})
        return str(result["failure_code"]) if result["cached"] else None

    def arrive(
        self, key: str, threshold: int, *, ttl: int, wait: float | None = None, participant: str | None = None
    ) -> bool:
        """Arrive at a barrier, and say whether it opened before `wait` ran out or it expired."""
        participant = secrets.token_hex(16) if participant is None else participant
        input = {"key": key, "participant": participant, "threshold": threshold, "ttl_seconds": ttl}
        for seconds in wait_intervals(wait):
            result = self._transport.call("barrier-bell", {**input, "wait_seconds": seconds})
            has_expired = result["expires_at"] is None
            if result["released"] or has_expired:
                break
        return bool(result["released"])

    def invoke(self, slug: str, input: dict[str, Any], idempotency_key: str | None = None) -> dict[str, Any]:
        """Call any tool as `lab.invoke_tool` does, and return its `result`. The namespace is filled in."""
        return self._transport.call(slug, input, idempotency_key)

    def close(self) -> None:
        self._transport.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()
