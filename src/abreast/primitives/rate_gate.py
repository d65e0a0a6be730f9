"""`swarm-rate-gate`: a token bucket that gains its tokens in whole intervals."""

from typing import Annotated, ClassVar, Literal

from msgspec import Meta, Struct

from abreast.primitives import records
from abreast.primitives.fields import (
    MAX_TTL_SECONDS,
    MIN_RETENTION_MS,
    Input,
    Key,
    Timestamp,
    Ttl,
    Wait,
    identifier,
    positive_int,
    timestamp,
)
from abreast.primitives.primitive import CallContext, Primitive, not_none, require_same
from abreast.primitives.refusals import Refusal

_MAX_TOKENS = 1_000_000_000
_SETTINGS = ("capacity", "refill_tokens", "refill_interval_seconds")


class RateGateInput(Input, kw_only=True):
    required_fields: ClassVar = {"consume": ("operation_key", *_SETTINGS, "ttl_seconds")}

    action: Annotated[Literal["consume", "status"], Meta(description="One of consume and status.")] = (
        "consume"
    )
    key: Key
    operation_key: Annotated[str, identifier("The piece of work, which is charged only once")] | None = None
    capacity: Annotated[int, positive_int("The most tokens that the gate holds", _MAX_TOKENS)] | None = None
    refill_tokens: Annotated[int, positive_int("Tokens gained each interval", _MAX_TOKENS)] | None = None
    refill_interval_seconds: Annotated[int, positive_int("The interval", MAX_TTL_SECONDS)] | None = None
    requested_tokens: Annotated[int, positive_int("Tokens to take, at most `capacity`", _MAX_TOKENS)] = 1
    ttl_seconds: Ttl | None = None
    wait_seconds: Wait = 0.0

    def __post_init__(self) -> None:
        if self.capacity is not None:
            _require_within_capacity(self.requested_tokens, self.capacity)


class RateGateResult(Struct):
    allowed: Annotated[bool, Meta(description="For status: whether a consume would succeed now.")]
    remaining_tokens: int | None
    retry_after_ms: int
    reason: Literal["insufficient_tokens"] | None
    capacity: int | None
    expires_at: Timestamp | None


class _Bucket(Struct, array_like=True):
    capacity: int
    refill_tokens: int
    refill_interval_seconds: int
    tokens: int
    refilled_at: int
    expires_at: int

    def refill(self, now: int) -> None:
        interval = self.refill_interval_seconds * 1000
        whole = max(0, now - self.refilled_at) // interval
        self.tokens = min(self.capacity, self.tokens + whole * self.refill_tokens)
        self.refilled_at += whole * interval

    def delay_ms(self, wanted: int, now: int) -> int:
        if wanted <= self.tokens:
            return 0
        intervals = -((self.tokens - wanted) // self.refill_tokens)
        enough_at = self.refilled_at + intervals * self.refill_interval_seconds * 1000
        # A gate that expires first starts again, full.
        return min(enough_at, self.expires_at) - now


def _require_within_capacity(requested: int, capacity: int) -> None:
    if requested > capacity:
        raise Refusal(
            "INVALID_INPUT", f"`requested_tokens` is {requested}, above the capacity of {capacity}."
        )


def _live_bucket(ctx: CallContext, args: RateGateInput) -> _Bucket | None:
    found = records.get(ctx.tx, ctx.resource, _Bucket)
    if found is None:
        return None
    for name in _SETTINGS:
        require_same(name, args.get(name), getattr(found.value, name))
    _require_within_capacity(args.requested_tokens, found.value.capacity)
    found.value.refill(ctx.tx.now)
    return found.value


def _new_bucket(ctx: CallContext, args: RateGateInput) -> _Bucket:
    capacity = not_none(args.capacity)
    refill = not_none(args.refill_tokens), not_none(args.refill_interval_seconds)
    return _Bucket(capacity, *refill, capacity, ctx.tx.now, ctx.after(args.ttl_seconds))


def _delay_ms(ctx: CallContext, args: RateGateInput, bucket: _Bucket) -> int | None:
    """How long until the tokens are there, after those of earlier waiters. None if already charged."""
    if args.operation_key and records.get(ctx.tx, ctx.member(args.operation_key), bool):
        return None
    return bucket.delay_ms(ctx.ahead.amount + args.requested_tokens, ctx.tx.now)


def _run(ctx: CallContext, args: RateGateInput) -> RateGateResult:
    live = _live_bucket(ctx, args)
    if live is None and args.action == "status":
        return RateGateResult(True, args.capacity, 0, None, args.capacity, None)
    bucket = live or _new_bucket(ctx, args)
    delay = _delay_ms(ctx, args, bucket)
    if delay == 0 and args.action == "consume":
        live = bucket
        bucket.tokens -= args.requested_tokens
        bucket.expires_at = max(bucket.expires_at, ctx.after(args.ttl_seconds))
        records.put(ctx.tx, ctx.resource, bucket, bucket.expires_at)
        remembered_until = max(bucket.expires_at, ctx.tx.now + MIN_RETENTION_MS)
        records.put(ctx.tx, ctx.member(args.operation_key), True, remembered_until)
    reason: Literal["insufficient_tokens"] | None = "insufficient_tokens" if delay else None
    expires_at = timestamp(live.expires_at) if live else None
    return RateGateResult(not delay, bucket.tokens, delay or 0, reason, bucket.capacity, expires_at)


def _is_done_waiting(ctx: CallContext, args: RateGateInput) -> bool:
    return not _delay_ms(ctx, args, _live_bucket(ctx, args) or _new_bucket(ctx, args))


RATE_GATE = Primitive(
    slug="swarm-rate-gate",
    summary="Share one rate limit or quota among workers, as a bucket of tokens that refills.",
    input=RateGateInput,
    result=RateGateResult,
    run=_run,
    is_done_waiting=_is_done_waiting,
    success_field="allowed",
    side_effects=(
        "An allowed consume takes tokens, once for each `operation_key`. After a refusal, wait"
        " `retry_after_ms`, then send that again under a new `idempotency_key`. status changes nothing."
    ),
    retention=(
        "The gate until `ttl_seconds` after the last charge; it then starts again, full."
        " A charged `operation_key` for at least that long, and at least 24 hours."
    ),
    example={
        "action": "consume",
        "key": "search-api",
        "operation_key": "page-17",
        "capacity": 10,
        "refill_tokens": 10,
        "refill_interval_seconds": 60,
        "requested_tokens": 1,
        "ttl_seconds": 600,
    },
)
