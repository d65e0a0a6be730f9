"""The queue of calls that wait for one resource. It is in the store, so its order holds across processes."""

from typing import NamedTuple

from abreast.store import Transaction

RENEW_SECONDS = 1.5
_TTL_MS = 5_000
"""How long a waiter that has died can block its queue."""
_RETENTION_MS = 600_000
"""How long a waiter that has stalled can come back to its old place."""


class Waiter(NamedTuple):
    call_id: str
    fingerprint: str
    queue: str
    place: int
    amount: int
    expires_at: int


def find(tx: Transaction, call_id: str) -> Waiter | None:
    row = tx.one("SELECT * FROM lab_waiters WHERE call_id = ?", call_id)
    return Waiter._make(row) if row else None


def join(tx: Transaction, call_id: str, fingerprint: str, queue: str, amount: int) -> int:
    waiter = Waiter(call_id, fingerprint, queue, tx.next_number("lab_waiters"), amount, tx.now + _TTL_MS)
    tx.submit("INSERT INTO lab_waiters VALUES (?, ?, ?, ?, ?, ?)", *waiter)
    return waiter.place


def renew(tx: Transaction, call_id: str, place: int) -> bool:
    """False if it has lost that place."""
    sql = "UPDATE lab_waiters SET expires_at = ? WHERE call_id = ? AND place = ?"
    return bool(tx.execute(sql, tx.now + _TTL_MS, call_id, place))


def leave(tx: Transaction, call_id: str, place: int) -> None:
    tx.submit("DELETE FROM lab_waiters WHERE call_id = ? AND place = ?", call_id, place)


def sweep(tx: Transaction) -> None:
    tx.execute("DELETE FROM lab_waiters WHERE expires_at <= ?", tx.now - _RETENTION_MS)
