"""The fields that inputs and results share. Each description states its bound, and errors quote it."""

import time
from functools import lru_cache
from typing import Annotated, Any, ClassVar

from msgspec import Meta, Struct

MAX_IDENTIFIER = 256
MAX_INPUT_BYTES = 16 * 1024
MAX_TTL_SECONDS = 604_800
MAX_WAIT_SECONDS = 86_400
MIN_RETENTION_MS = 24 * 3_600_000
"""The minimum time for which a replay, a spent baton or a charged operation is remembered."""


def identifier(meaning: str) -> Meta:
    description = f"{meaning}: opaque text of 1 to {MAX_IDENTIFIER} characters."
    return Meta(min_length=1, max_length=MAX_IDENTIFIER, description=description)


def positive_int(meaning: str, maximum: int) -> Meta:
    return Meta(ge=1, le=maximum, description=f"{meaning}: a whole number from 1 to {maximum}.")


Namespace = Annotated[str, identifier("`<scope>:<uuid4>`, one for each workflow")]
Key = Annotated[str, identifier("What the workers share")]
Holder = Annotated[str, identifier("Who asks, different for each worker")]
Ttl = Annotated[int, positive_int("Seconds until it expires", MAX_TTL_SECONDS)]
Fence = Annotated[int, positive_int("The grant to renew or release, so that a later one is safe", 2**53)]
Wait = Annotated[
    float,
    Meta(ge=0, le=MAX_WAIT_SECONDS, description=f"Seconds to wait on the server: 0 to {MAX_WAIT_SECONDS}."),
]
Timestamp = Annotated[str, Meta(description="RFC 3339, in UTC.", extra_json_schema={"format": "date-time"})]


class Input(Struct, kw_only=True, forbid_unknown_fields=True):
    """The base of every input. `action_field` names the field that selects the action."""

    action_field: ClassVar[str | None] = "action"
    required_fields: ClassVar[dict[str, tuple[str, ...]]] = {}
    """The optional fields that each action requires."""
    waiting_actions: ClassVar[tuple[str, ...]] = ("acquire", "consume")

    namespace: Namespace

    @property
    def action_name(self) -> str:
        return str(getattr(self, self.action_field)) if self.action_field else "mark"

    @property
    def read_only(self) -> bool:
        return self.action_name in ("status", "check")

    @property
    def max_wait(self) -> float:
        return float(self.get("wait_seconds")) if self.action_name in self.waiting_actions else 0.0

    @property
    def resource(self) -> str:
        """The name of what the call acts on, within its namespace."""
        return str(self.get("key"))

    def get(self, field: str) -> Any:
        """A field that not every tool has, or None."""
        return getattr(self, field, None)


def timestamp(epoch_ms: int) -> str:
    return f"{_date_and_time(epoch_ms // 1000)}.{epoch_ms % 1000:03}Z"


@lru_cache(maxsize=16)
def _date_and_time(epoch_seconds: int) -> str:
    return time.strftime("%Y-%m-%dT%H:%M:%S", time.gmtime(epoch_seconds))
