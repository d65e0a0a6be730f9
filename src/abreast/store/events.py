"""The event log. An event commits with the change that it describes, and ids rise in commit order."""

import json
from collections.abc import Mapping
from typing import Any, NamedTuple

from abreast.store.base import Transaction, Value


class Event(NamedTuple):
    id: int
    ts: int
    source: str
    """`run` or `bus`."""
    cast_id: str
    actor: str
    """A unit's label, an agent's id, or empty."""
    type: str
    payload: dict[str, Any]


def append(
    tx: Transaction, source: str, cast_id: str, actor: str, type: str, payload: Mapping[str, object]
) -> Event:
    event = Event(tx.next_number("events"), tx.now, source, cast_id, actor, type, dict(payload))
    tx.submit("INSERT INTO events VALUES (?, ?, ?, ?, ?, ?, ?)", *event[:-1], json.dumps(event.payload))
    return event


def select(tx: Transaction, condition: str, *values: Value, limit: int = 2**62) -> list[Event]:
    """The oldest events that meet an SQL condition."""
    rows = tx.all(f"SELECT * FROM events WHERE {condition} ORDER BY id LIMIT ?", *values, limit)
    return [Event._make((*row[:-1], json.loads(row[-1]))) for row in rows]


def since(tx: Transaction, cast_id: str, after_id: int = 0) -> list[Event]:
    return select(tx, "cast_id = ? AND id > ?", cast_id, after_id)
