"""One call of a primitive in one transaction: its replay, its place in the queue, and its effect."""

from typing import Any, NamedTuple

import msgspec

from abreast.primitives import records, seats, waiters
from abreast.primitives.fields import MEMORY_MS, Input
from abreast.primitives.hashing import Hasher
from abreast.primitives.primitive import Ahead, Json, Primitive, Turn, needed
from abreast.primitives.refusals import Refusal
from abreast.store import Transaction
from abreast.store.leases import Lease

# One statement for what a call must know, since each is a round trip to PostgreSQL.
_SURVEY = f"""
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
    def __init__(self, tool: Primitive[Any], given: Input, hash: Hasher, key: str | None, *, recorded: bool):
        self.tool = tool
        self.given = given
        self.place: int | None = None
        self._hash = hash
        self._recorded = recorded
        self._id = hash("call", given.namespace, key)
        self._subject = hash(tool.slug, given.namespace, given.subject)

    def read(self, tx: Transaction) -> Outcome:
        turn, _, _ = self._survey(tx)
        return Outcome(msgspec.to_builtins(self.tool.run(turn, self.given)))

    def peek(self, tx: Transaction) -> tuple[bool, int]:
        """Whether the wait is over, and how many calls are ahead of this one."""
        turn, _, _ = self._survey(tx)
        return needed(self.tool.settled)(turn, self.given), turn.ahead.calls

    def attempt(self, tx: Transaction, *, may_wait: bool) -> Outcome | None:
        """Act and record the result, or else keep a place in the queue and return None."""
        turn, is_listed, replay = self._survey(tx)
        turn.waited = is_listed and self._resume(tx)
        if not turn.waited:
            if replay is not None:
                return self._replay(turn, replay)
            if self.place is not None:
                self.place = None  # Lost while this process stalled, so it starts again at the back.
                turn, _, _ = self._survey(tx)

        result = msgspec.to_builtins(self.tool.run(turn, self.given))
        if may_wait and not result.get(self.tool.won) and not needed(self.tool.settled)(turn, self.given):
            self._keep_place(turn, result)
            return None
        self.leave(tx)
        self._record(tx, result)
        return Outcome(result)

    def leave(self, tx: Transaction) -> None:
        if self.place is not None:
            waiters.leave(tx, self._id, self.place)

    def _survey(self, tx: Transaction) -> tuple[Turn, bool, str | None]:
        slug, id, subject = self.tool.slug, self._id, self._subject
        rows = tx.all(_SURVEY, slug, id, id, tx.now, subject, self.place or _LAST_PLACE, tx.now, subject)
        secret, paused, is_listed, replay, calls_ahead, amount_ahead = rows[0][:6]
        self._hash.require_current(secret)
        if paused:
            raise Refusal("TOOL_PAUSED", f"The operator has paused {slug}.")
        grants = [Lease._make(row[6:]) for row in rows if row[6]]
        turn = Turn(tx, self._hash, subject, id, Ahead(calls_ahead, amount_ahead), grants)
        return turn, bool(is_listed), replay

    def _resume(self, tx: Transaction) -> bool:
        """Whether the waiter under this key is this very call. One that has gone silent is taken over."""
        waiter = needed(waiters.find(tx, self._id))
        if waiter.place == self.place:
            return True
        if waiter.expires_at > tx.now:
            self._require_same_input(waiter.fingerprint)
            raise Refusal("EXECUTION_IN_PROGRESS", "A call with this `idempotency_key` is still waiting.")
        waiters.leave(tx, self._id, waiter.place)
        return False

    def _keep_place(self, turn: Turn, result: Json) -> None:
        if turn.waited:
            waiters.renew(turn.tx, self._id)
            return
        amount = self.given.get("requested_tokens") or 1
        self.place = waiters.join(turn.tx, self._id, self._fingerprint(), self._subject, amount)
        if self.tool.acts_before_waiting:
            # Should this process die, the effect has its replay. Nobody sees that while we wait.
            self._record(turn.tx, result)

    def _record(self, tx: Transaction, result: Json) -> None:
        if not self._recorded:
            return
        if self.tool.secret and self.tool.secret[0] in result:
            result = {**result, self.tool.secret[0]: None}
        ttl_ms = (self.given.get("ttl_seconds") or 0) * 1000
        records.put(tx, self._id, (self._fingerprint(), result), tx.now + max(MEMORY_MS, ttl_ms))

    def _replay(self, turn: Turn, record: str) -> Outcome:
        fingerprint, result = msgspec.json.decode(record)
        self._require_same_input(fingerprint)
        if self.tool.secret and self.tool.secret[0] in result:
            field, recall = self.tool.secret
            result[field] = recall(turn, self.given, result)
        return Outcome(result, replayed=True)

    def _fingerprint(self) -> str:
        return self._hash("input", self.tool.slug, self.given)

    def _require_same_input(self, fingerprint: str) -> None:
        if fingerprint != self._fingerprint():
            raise Refusal("IDEMPOTENCY_CONFLICT", "This `idempotency_key` was used with other input.")
