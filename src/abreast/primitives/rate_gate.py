"""`swarm-rate-gate`: a token bucket that gains its tokens in whole intervals."""

from typing import Annotated, ClassVar, Literal

from msgspec import Meta, Struct

from abreast.primitives import records
from abreast.primitives.fields import (
    MAX_TTL_SECONDS,
    MEMORY_MS,
    Input,
    Key,
    Timestamp,
    Ttl,
    Wait,
    identifier,
    timestamp,
    whole_number,
)
from abreast.primitives.primitive import Primitive, Turn, needed, require_same
from abreast.primitives.refusals import Refusal

_MAX_TOKENS = 1_000_000_000
_SETTINGS = ("capacity", "refill_tokens", "refill_interval_seconds")


class RateGateInput(Input, kw_only=True):
    needs: ClassVar = {"consume": ("operation_key", *_SETTINGS, "ttl_seconds")}

    action: Annotated[Literal["consume", "status"], Meta(description="One of consume and status.")] = (
        "consume"
    )
    key: Key
    operation_key: Annotated[str, identifier("The piece of work, which is charged only once")] | None = None
    capacity: Annotated[int, whole_number("The most tokens that the gate holds", _MAX_TOKENS)] | None = None
    refill_tokens: Annotated[int, whole_number("Tokens gained each interval", _MAX_TOKENS)] | None = None
    refill_interval_seconds: Annotated[int, whole_number("The interval", MAX_TTL_SECONDS)] | None = None
    requested_tokens: Annotated[int, whole_number("Tokens to take, at most `capacity`", _MAX_TOKENS)] = 1
    ttl_seconds: Ttl | None = None
    wait_seconds: Wait = 0.0

    def __post_init__(self) -> None:
        if self.capacity is not None:
            _require_room(self.requested_tokens, self.capacity)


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


def _require_room(requested: int, capacity: int) -> None:
    if requested > capacity:
        raise Refusal(
            "INVALID_INPUT", f"`requested_tokens` is {requested}, above the capacity of {capacity}."
        )


def _live_bucket(turn: Turn, given: RateGateInput) -> _Bucket | None:
    found = records.get(turn.tx, turn.subject, _Bucket)
    if found is None:
        return None
    for name in _SETTINGS:
        require_same(name, given.get(name), getattr(found.value, name))
    _require_room(given.requested_tokens, found.value.capacity)
    found.value.refill(turn.tx.now)
    return found.value


def _new_bucket(turn: Turn, given: RateGateInput) -> _Bucket:
    capacity = needed(given.capacity)
    refill = needed(given.refill_tokens), needed(given.refill_interval_seconds)
    return _Bucket(capacity, *refill, capacity, turn.tx.now, turn.after(given.ttl_seconds))


def _delay_ms(turn: Turn, given: RateGateInput, bucket: _Bucket) -> int | None:
    """How long until the tokens are there, after those of earlier waiters. None: it has paid already."""
    if given.operation_key and records.get(turn.tx, turn.member(given.operation_key), bool):
        return None
    return bucket.delay_ms(turn.ahead.amount + given.requested_tokens, turn.tx.now)


def _run(turn: Turn, given: RateGateInput) -> RateGateResult:
    live = _live_bucket(turn, given)
    if live is None and given.action == "status":
        return RateGateResult(True, given.capacity, 0, None, given.capacity, None)
    bucket = live or _new_bucket(turn, given)
    delay = _delay_ms(turn, given, bucket)
    if delay == 0 and given.action == "consume":
        live = bucket
        bucket.tokens -= given.requested_tokens
        bucket.expires_at = max(bucket.expires_at, turn.after(given.ttl_seconds))
        records.put(turn.tx, turn.subject, bucket, bucket.expires_at)
        remembered_until = max(bucket.expires_at, turn.tx.now + MEMORY_MS)
        records.put(turn.tx, turn.member(given.operation_key), True, remembered_until)
    reason: Literal["insufficient_tokens"] | None = "insufficient_tokens" if delay else None
    expires_at = timestamp(live.expires_at) if live else None
    return RateGateResult(not delay, bucket.tokens, delay or 0, reason, bucket.capacity, expires_at)


def _settled(turn: Turn, given: RateGateInput) -> bool:
    return not _delay_ms(turn, given, _live_bucket(turn, given) or _new_bucket(turn, given))


RATE_GATE = Primitive(
    slug="swarm-rate-gate",
    summary="Share one rate limit or quota among workers, as a bucket of tokens that refills.",
    input=RateGateInput,
    result=RateGateResult,
    run=_run,
    settled=_settled,
    won="allowed",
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
