"""Leases, which every lock, claim and permit is built on: grant, renew, expire and fence."""

from typing import NamedTuple

from abreast.store.base import Transaction, Value


class Lease(NamedTuple):
    kind: str
    scope: str
    name: str
    seat: int
    holder: str
    fence: int
    acquired_at: int
    renewed_at: int
    expires_at: int


_THIS_GRANT = "kind = ? AND scope = ? AND name = ? AND seat = ? AND fence = ?"


def select(tx: Transaction, condition: str, *values: Value) -> list[Lease]:
    """Leases that meet an SQL condition, expired or not."""
    return [Lease._make(row) for row in tx.all(f"SELECT * FROM leases WHERE {condition}", *values)]


def is_live(tx: Transaction, lease: Lease) -> bool:
    return lease.expires_at > tx.now


def expired(tx: Transaction, kind: str, limit: int = 2**62) -> list[Lease]:
    return select(tx, "kind = ? AND expires_at <= ? ORDER BY expires_at LIMIT ?", kind, tx.now, limit)


def grant(
    tx: Transaction, kind: str, scope: str, name: str, holder: str, ttl_ms: int, seat: int = 0
) -> Lease:
    """Grant a free seat, with a fence above every earlier one. The schema refuses a taken seat."""
    lease = Lease(kind, scope, name, seat, holder, tx.next_number("fence"), tx.now, tx.now, tx.now + ttl_ms)
    tx.submit("INSERT INTO leases VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?)", *lease)
    return lease


def renew(tx: Transaction, lease: Lease, ttl_ms: int) -> Lease:
    """Restart the timer of a live lease. It keeps its fence."""
    sql = f"UPDATE leases SET renewed_at = ?, expires_at = ? WHERE {_THIS_GRANT}"
    tx.submit(sql, tx.now, tx.now + ttl_ms, *lease[:4], lease.fence)
    return lease._replace(renewed_at=tx.now, expires_at=tx.now + ttl_ms)


def end(tx: Transaction, lease: Lease) -> None:
    """End this grant, and never a later one of the same seat."""
    tx.submit(f"DELETE FROM leases WHERE {_THIS_GRANT}", *lease[:4], lease.fence)
