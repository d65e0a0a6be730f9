"""One call of a primitive in one transaction: its replay, its place in the queue, and its effect."""

from typing import Any, NamedTuple

import msgspec

from abreast.primitives import records, seats, waiters
from abreast.primitives.fields import MIN_RETENTION_MS, Input
from abreast.primitives.hashing import Hasher
from abreast.primitives.primitive import CallContext, Json, Primitive, WaitersAhead, not_none
from abreast.primitives.refusals import Refusal
from abreast.store import Transaction
from abreast.store.leases import Lease

# One statement for all that a call reads first, since each is a round trip to PostgreSQL.
_CONTEXT_SQL = f"""
    SELECT (SELECT secret FROM lab_secret),
        EXISTS (SELECT 1 FROM lab_paused WHERE slug = ?),
        EXISTS (SELECT 1 FROM lab_waiters WHERE call_id = ?),
        (SELECT record FROM lab_records WHERE id = ? AND expires_at > ?),
        ahead.*, leases.*
    FROM (
        SELECT COUNT(*), COALESCE(SUM(amount), 0) FROM lab_waiters
        WHERE queue = ? AND place < ? AND expires_at > ?
    ) AS ahead
    LEFT JOIN leases ON kind = '{seats.KIND}' AND scope = '' AND name = ?
"""
_LAST_PLACE = 2**62


class Outcome(NamedTuple):
    result: Json
    replayed: bool = False


class Call:
    def __init__(self, tool: Primitive[Any], args: Input, hash: Hasher, key: str | None, *, recorded: bool):
        self.tool = tool
        self.args = args
        self.place: int | None = None
        self._hash = hash
        self._recorded = recorded
        self._id = hash("call", args.namespace, key)
        self._resource = hash(tool.slug, args.namespace, args.resource)

    def read(self, tx: Transaction) -> Outcome:
        ctx, _, _ = self._load_context(tx)
        return Outcome(msgspec.to_builtins(self.tool.run(ctx, self.args)))

    def peek(self, tx: Transaction) -> tuple[bool, int]:
        """Whether the wait is over, and how many calls are ahead of this one."""
        ctx, _, _ = self._load_context(tx)
        return not_none(self.tool.is_done_waiting)(ctx, self.args), ctx.ahead.calls

    def attempt(self, tx: Transaction, *, may_wait: bool) -> Outcome | None:
        """Act and record the result, or else keep a place in the queue and return None."""
        ctx, is_queued, replay = self._load_context(tx)
        ctx.waited = is_queued and self._resume(tx)
        if not ctx.waited:
            if replay is not None:
                return self._replay(ctx, replay)
            if self.place is not None:
                self.place = None  # Lost while this process stalled, so it starts again at the back.
                ctx, _, _ = self._load_context(tx)

        result = msgspec.to_builtins(self.tool.run(ctx, self.args))
        if (
            may_wait
            and not result.get(self.tool.success_field)
            and not not_none(self.tool.is_done_waiting)(ctx, self.args)
        ):
            self._stay_in_queue(ctx, result)
            return None
        self.leave(tx)
        self._record(tx, result)
        return Outcome(result)

    def keep_place(self, tx: Transaction) -> bool:
        return waiters.renew(tx, self._id, not_none(self.place))

    def leave(self, tx: Transaction) -> None:
        if self.place is not None:
            waiters.leave(tx, self._id, self.place)

    def _load_context(self, tx: Transaction) -> tuple[CallContext, bool, str | None]:
        slug, id, resource = self.tool.slug, self._id, self._resource
        rows = tx.all(
            _CONTEXT_SQL, slug, id, id, tx.now, resource, self.place or _LAST_PLACE, tx.now, resource
        )
        secret, paused, is_queued, replay, calls_ahead, amount_ahead = rows[0][:6]
        self._hash.require_current(secret)
        if paused:
            raise Refusal("TOOL_PAUSED", f"The operator has paused {slug}.")
        grants = [Lease._make(row[6:]) for row in rows if row[6]]
        ctx = CallContext(tx, self._hash, resource, id, WaitersAhead(calls_ahead, amount_ahead), grants)
        return ctx, bool(is_queued), replay

    def _resume(self, tx: Transaction) -> bool:
        """Whether the waiter under this key is this very call. An expired one is replaced."""
        waiter = not_none(waiters.find(tx, self._id))
        if waiter.place == self.place:
            return True
        if waiter.expires_at > tx.now:
            self._require_same_input(waiter.fingerprint)
            raise Refusal("EXECUTION_IN_PROGRESS", "A call with this `idempotency_key` is still waiting.")
        waiters.leave(tx, self._id, waiter.place)
        return False

    def _stay_in_queue(self, ctx: CallContext, result: Json) -> None:
        if ctx.waited:
            self.keep_place(ctx.tx)
            return
        amount = self.args.get("requested_tokens") or 1
        self.place = waiters.join(ctx.tx, self._id, self._fingerprint(), self._resource, amount)
        if self.tool.acts_before_waiting:
            # So that the effect has a replay if this process dies. It is not served while we wait.
            self._record(ctx.tx, result)

    def _record(self, tx: Transaction, result: Json) -> None:
        if not self._recorded:
            return
        if self.tool.secret and self.tool.secret[0] in result:
            result = {**result, self.tool.secret[0]: None}
        ttl_ms = (self.args.get("ttl_seconds") or 0) * 1000
        records.put(tx, self._id, (self._fingerprint(), result), tx.now + max(MIN_RETENTION_MS, ttl_ms))

    def _replay(self, ctx: CallContext, record: str) -> Outcome:
        fingerprint, result = msgspec.json.decode(record)
        self._require_same_input(fingerprint)
        if self.tool.secret and self.tool.secret[0] in result:
            field, recover = self.tool.secret
            result[field] = recover(ctx, self.args, result)
        return Outcome(result, replayed=True)

    def _fingerprint(self) -> str:
        return self._hash("input", self.tool.slug, self.args)

    def _require_same_input(self, fingerprint: str) -> None:
        if fingerprint != self._fingerprint():
            raise Refusal("IDEMPOTENCY_CONFLICT", "This `idempotency_key` was used with other input.")
