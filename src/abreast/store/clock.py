"""Store time, which follows the database's clock but never runs backwards.

Merely keeping the latest time would stop every lease from expiring once a clock that had jumped
ahead was corrected. So store time continues from where it was, and the store records its lead.
It drops the lead when it has been idle for that long, or on `reset`.
"""

from functools import cache
from typing import NamedTuple

from abreast.store.base import Transaction


class Reading(NamedTuple):
    wall: int
    latest: int
    """Store time at the last change."""
    lead: int
    """How far that was ahead of the wall clock."""

    @property
    def now(self) -> int:
        return max(self.latest, self.wall, min(self.wall, self.latest) + self.lead)

    @property
    def stepped_back(self) -> bool:
        return self.wall + self.lead < self.latest


@cache
def reading_sql(wall_sql: str) -> str:
    saved = "COALESCE((SELECT value FROM counters WHERE name = '{}'), 0)"
    return f"SELECT {wall_sql}, {saved.format('clock')}, {saved.format('clock_lead')}"


def read(tx: Transaction, wall_sql: str) -> Reading:
    return Reading._make(tx.all(reading_sql(wall_sql))[0])


def save(tx: Transaction, reading: Reading) -> None:
    # Saved in `counters`, whose page most commits write anyway.
    sql = "INSERT INTO counters VALUES (?, ?) ON CONFLICT (name) DO UPDATE SET value = excluded.value"
    now = reading.now
    if now != reading.latest:
        tx.submit(sql, "clock", now)
    if now - reading.wall != reading.lead:
        tx.submit(sql, "clock_lead", now - reading.wall)


def lead_ms(tx: Transaction) -> int:
    """How far store time was ahead of the database's clock at the last change."""
    return read(tx, "0").lead


def reset(tx: Transaction, wall_sql: str) -> None:
    """Go back to the database's clock. All that was live expires, as its times are wrong; fences stay."""
    reading = read(tx, wall_sql)
    tx.execute("DELETE FROM counters WHERE name IN ('clock', 'clock_lead')")
    for table in ("leases", "lab_records", "lab_waiters"):
        tx.execute(f"UPDATE {table} SET expires_at = ? WHERE expires_at > ?", reading.wall, reading.wall)
    # Otherwise runs created in that period would sort as the newest.
    for table in ("runs", "run_links"):
        sql = f"UPDATE {table} SET created_at = created_at - ? WHERE created_at > ?"
        tx.execute(sql, reading.now - reading.wall, reading.wall)
