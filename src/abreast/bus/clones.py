"""The record of each clone, and the bus's log."""

from typing import NamedTuple

from abreast.store import Transaction, events
from abreast.store.base import Value

DEFAULT_CAST = "default"
DEAD = "DEAD"
MAIN = ""
"""The actor of what the runner or the person did. No clone can have this id."""


class Clone(NamedTuple):
    id: str
    cast_id: str
    mode: str
    worktree: str
    checkout: str
    """The user's own folder, which may be the worktree."""
    repository: str
    """What its locks belong to. All worktrees of a repository have the same."""
    ignores_case: int
    parent_pid: int | None = None
    parent_mark: str = ""
    """Tells the parent from a later process with its id. Empty if it could not be seen."""
    metadata: str = "{}"
    supervised: int = 0
    """Whether the runner or `join` started it, and renews its locks."""
    overlap: str = "refuse"
    base: str = ""
    """Under `overlap: lock`, the commit that its changes are measured from."""
    also_allowed: str = "[]"
    may_register: int = 0
    """Whether it was registered for it, so that its own first `register` is no conflict."""
    registered_at: int = 0
    last_heartbeat_at: int = 0
    state: str = "STARTING"
    progress: str | None = None
    death_reason: str | None = None
    actions: int = 0
    drift_asked_at: int = 0
    """`actions` when it last reported drift, or was asked to."""


def select(tx: Transaction, condition: str, *values: Value) -> list[Clone]:
    return [Clone._make(row) for row in tx.all(f"SELECT * FROM bus_clones WHERE {condition}", *values)]


def find(tx: Transaction, clone_id: str) -> Clone | None:
    return next(iter(select(tx, "id = ?", clone_id)), None)


def alive(tx: Transaction) -> list[Clone]:
    return select(tx, "state <> 'DEAD' ORDER BY id")


def siblings(tx: Transaction, clone: Clone) -> list[Clone]:
    return select(tx, "state <> 'DEAD' AND cast_id = ? AND id <> ? ORDER BY id", clone.cast_id, clone.id)


def save(tx: Transaction, clone: Clone) -> None:
    places = ", ".join("?" * len(clone))
    changes = ", ".join(f"{name} = excluded.{name}" for name in Clone._fields[1:])
    tx.execute(f"INSERT INTO bus_clones VALUES ({places}) ON CONFLICT (id) DO UPDATE SET {changes}", *clone)


def update(tx: Transaction, clone: Clone, **changes: Value) -> Clone:
    columns = ", ".join(f"{name} = ?" for name in changes)
    sql = f"UPDATE bus_clones SET {columns} WHERE id = ? RETURNING *"
    return Clone._make(tx.all(sql, *changes.values(), clone.id)[0])


def log(tx: Transaction, clone: Clone, type: str, /, **payload: object) -> events.Event:
    return events.append(tx, "bus", clone.cast_id, clone.id, type, payload)


def history(tx: Transaction, clone_id: str) -> list[events.Event]:
    return events.select(tx, "actor = ? AND source = 'bus'", clone_id)
