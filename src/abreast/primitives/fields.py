"""The fields that inputs and results share. Each description states its bound, and refusals quote it."""

import time
from functools import lru_cache
from typing import Annotated, Any, ClassVar

from msgspec import Meta, Struct

MAX_IDENTIFIER = 256
MAX_INPUT_BYTES = 16 * 1024
MAX_TTL_SECONDS = 604_800
MAX_WAIT_SECONDS = 86_400
MEMORY_MS = 24 * 3_600_000
"""The least time for which a replay, a spent baton or a charged operation is remembered."""


def identifier(meaning: str) -> Meta:
    description = f"{meaning}: opaque text of 1 to {MAX_IDENTIFIER} characters."
    return Meta(min_length=1, max_length=MAX_IDENTIFIER, description=description)


def whole_number(meaning: str, most: int) -> Meta:
    return Meta(ge=1, le=most, description=f"{meaning}: a whole number from 1 to {most}.")


Namespace = Annotated[str, identifier("`<scope>:<uuid4>`, one for each workflow")]
Key = Annotated[str, identifier("What the workers share")]
Holder = Annotated[str, identifier("Who asks, different for each worker")]
Ttl = Annotated[int, whole_number("Seconds until it expires", MAX_TTL_SECONDS)]
Fence = Annotated[int, whole_number("The grant to renew or release, so that a later one is safe", 2**53)]
Wait = Annotated[
    float,
    Meta(ge=0, le=MAX_WAIT_SECONDS, description=f"Seconds to wait on the server: 0 to {MAX_WAIT_SECONDS}."),
]
Timestamp = Annotated[str, Meta(description="RFC 3339, in UTC.", extra_json_schema={"format": "date-time"})]


class Input(Struct, kw_only=True, forbid_unknown_fields=True):
    """What every input has. `selector` names the field that picks an action from `needs`."""

    selector: ClassVar[str | None] = "action"
    needs: ClassVar[dict[str, tuple[str, ...]]] = {}
    """The optional fields that each action requires."""
    can_wait: ClassVar[tuple[str, ...]] = ("acquire", "consume")

    namespace: Namespace

    @property
    def verb(self) -> str:
        return str(getattr(self, self.selector)) if self.selector else "mark"

    @property
    def reads_only(self) -> bool:
        return self.verb in ("status", "check")

    @property
    def patience(self) -> float:
        return float(self.get("wait_seconds")) if self.verb in self.can_wait else 0.0

    @property
    def subject(self) -> str:
        """What the call is about, within its namespace."""
        return str(self.get("key"))

    def get(self, field: str) -> Any:
        """A field that not every tool has, or None."""
        return getattr(self, field, None)


def timestamp(epoch_ms: int) -> str:
    return f"{_date_and_time(epoch_ms // 1000)}.{epoch_ms % 1000:03}Z"


@lru_cache(maxsize=16)
def _date_and_time(epoch_seconds: int) -> str:
    return time.strftime("%Y-%m-%dT%H:%M:%S", time.gmtime(epoch_seconds))
