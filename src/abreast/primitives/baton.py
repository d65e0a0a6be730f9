"""`exactly-once-baton`: a token that one caller can consume."""

from typing import Annotated, ClassVar, Literal

from msgspec import Meta, Struct

from abreast.primitives import records
from abreast.primitives.fields import MIN_RETENTION_MS, Input, Timestamp, Ttl, Wait, identifier, timestamp
from abreast.primitives.primitive import CallContext, Json, Primitive

Reason = Literal["already_issued", "already_consumed", "unknown_or_expired", "waiters_ahead"]


class BatonInput(Input, kw_only=True):
    action_field: ClassVar = "operation"
    required_fields: ClassVar = {"issue": ("ttl_seconds",), "consume": ("baton",)}

    operation: Annotated[Literal["issue", "consume"], Meta(description="One of issue and consume.")]
    baton: Annotated[str, identifier("Without one, issue makes one that cannot be guessed")] | None = None
    ttl_seconds: Ttl | None = None
    wait_seconds: Wait = 0.0

    @property
    def resource(self) -> str:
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


def _name(ctx: CallContext, args: BatonInput, expires_at: str) -> str:
    # The namespace is stored nowhere, so a copy of the store does not reveal the baton. With the
    # expiry in it, a key that is reused after its replay has expired still gets a new baton.
    return args.baton or "baton_" + ctx.hash("baton", args.namespace, ctx.call_id, expires_at)


def _find(ctx: CallContext, args: BatonInput, name: str | None) -> tuple[str, _Baton | None]:
    id = ctx.hash("issued", args.namespace, name)
    found = records.get(ctx.tx, id, _Baton)
    return id, found.value if found else None


def _issue(ctx: CallContext, args: BatonInput) -> BatonResult:
    expires_at = ctx.after(args.ttl_seconds)
    name = _name(ctx, args, timestamp(expires_at))
    id, baton = _find(ctx, args, name)
    if baton:
        reason: Reason = "already_consumed" if baton.spent else "already_issued"
        return BatonResult(name, issued=False, expires_at=timestamp(baton.expires_at), reason=reason)
    records.put(ctx.tx, id, _Baton(False, expires_at), expires_at)
    return BatonResult(name, issued=True, expires_at=timestamp(expires_at))


def _consume(ctx: CallContext, args: BatonInput) -> BatonResult:
    id, baton = _find(ctx, args, args.baton)
    if baton is None or baton.spent:
        return BatonResult(consumed=False, reason="already_consumed" if baton else "unknown_or_expired")
    if ctx.ahead.calls:
        return BatonResult(consumed=False, reason="waiters_ahead")
    # It outlives its expiry, so that a late issue of the same baton does not let the action run twice.
    records.put(
        ctx.tx, id, _Baton(True, baton.expires_at), max(baton.expires_at, ctx.tx.now + MIN_RETENTION_MS)
    )
    return BatonResult(consumed=True)


def _is_done_waiting(ctx: CallContext, args: BatonInput) -> bool:
    _, baton = _find(ctx, args, args.baton)
    return baton is not None and (baton.spent or not ctx.ahead.calls)


def _recover_name(ctx: CallContext, args: BatonInput, result: Json) -> str:
    return _name(ctx, args, result["expires_at"])


BATON = Primitive(
    slug="exactly-once-baton",
    summary="Issue a one-time token that exactly one worker can consume, to hand over or allow an action.",
    input=BatonInput,
    result=BatonResult,
    run=lambda ctx, args: (_issue if args.operation == "issue" else _consume)(ctx, args),
    is_done_waiting=_is_done_waiting,
    success_field="consumed",
    secret=("baton", _recover_name),
    side_effects="issue creates the baton, and the first consume spends it.",
    retention="`ttl_seconds` after it is issued. A spent baton stays spent for at least 24 hours.",
    example={"operation": "issue", "ttl_seconds": 300},
)
