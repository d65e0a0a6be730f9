"""`exactly-once-baton`: a token that one caller can consume."""

from typing import Annotated, ClassVar, Literal

from msgspec import Meta, Struct

from abreast.primitives import records
from abreast.primitives.fields import MEMORY_MS, Input, Timestamp, Ttl, Wait, identifier, timestamp
from abreast.primitives.primitive import Json, Primitive, Turn

Reason = Literal["already_issued", "already_consumed", "unknown_or_expired", "waiters_ahead"]


class BatonInput(Input, kw_only=True):
    selector: ClassVar = "operation"
    needs: ClassVar = {"issue": ("ttl_seconds",), "consume": ("baton",)}

    operation: Annotated[Literal["issue", "consume"], Meta(description="One of issue and consume.")]
    baton: Annotated[str, identifier("Without one, issue makes one that cannot be guessed")] | None = None
    ttl_seconds: Ttl | None = None
    wait_seconds: Wait = 0.0

    @property
    def subject(self) -> str:
        return self.baton or ""


class BatonResult(Struct, omit_defaults=True):
    """issue gives `baton`, `issued` and `expires_at`; consume gives `consumed`."""

    baton: str | None = None
    issued: bool | None = None
    expires_at: Timestamp | None = None
    consumed: bool | None = None
    reason: Reason | None = None


class _Baton(Struct, array_like=True):
    spent: bool
    expires_at: int


def _name(turn: Turn, given: BatonInput, expires_at: str) -> str:
    # The namespace is stored nowhere, so a copy of the store does not give the baton away. With the
    # expiry in it, a key that is reused once its replay has gone still gets a new baton.
    return given.baton or "baton_" + turn.hash("baton", given.namespace, turn.call_id, expires_at)


def _find(turn: Turn, given: BatonInput, name: str | None) -> tuple[str, _Baton | None]:
    id = turn.hash("issued", given.namespace, name)
    found = records.get(turn.tx, id, _Baton)
    return id, found.value if found else None


def _issue(turn: Turn, given: BatonInput) -> BatonResult:
    expires_at = turn.after(given.ttl_seconds)
    name = _name(turn, given, timestamp(expires_at))
    id, baton = _find(turn, given, name)
    if baton:
        reason: Reason = "already_consumed" if baton.spent else "already_issued"
        return BatonResult(name, issued=False, expires_at=timestamp(baton.expires_at), reason=reason)
    records.put(turn.tx, id, _Baton(False, expires_at), expires_at)
    return BatonResult(name, issued=True, expires_at=timestamp(expires_at))


def _consume(turn: Turn, given: BatonInput) -> BatonResult:
    id, baton = _find(turn, given, given.baton)
    if baton is None or baton.spent:
        return BatonResult(consumed=False, reason="already_consumed" if baton else "unknown_or_expired")
    if turn.ahead.calls:
        return BatonResult(consumed=False, reason="waiters_ahead")
    # It outlives its expiry, so that a late issue of the same baton does not let the action run twice.
    records.put(turn.tx, id, _Baton(True, baton.expires_at), max(baton.expires_at, turn.tx.now + MEMORY_MS))
    return BatonResult(consumed=True)


def _settled(turn: Turn, given: BatonInput) -> bool:
    _, baton = _find(turn, given, given.baton)
    return baton is not None and (baton.spent or not turn.ahead.calls)


def _recall(turn: Turn, given: BatonInput, result: Json) -> str:
    return _name(turn, given, result["expires_at"])


BATON = Primitive(
    slug="exactly-once-baton",
    summary="Issue a one-time token that exactly one worker can consume, to hand over or allow an action.",
    input=BatonInput,
    result=BatonResult,
    run=lambda turn, given: (_issue if given.operation == "issue" else _consume)(turn, given),
    settled=_settled,
    won="consumed",
    secret=("baton", _recall),
    side_effects="issue creates the baton, and the first consume spends it.",
    retention="`ttl_seconds` after it is issued. A spent baton stays spent for at least 24 hours.",
    example={"operation": "issue", "ttl_seconds": 300},
)
