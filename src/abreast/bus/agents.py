"""Each agent's record, its events, and its marks: what has happened between it and a path."""

from typing import NamedTuple

from abreast.store import Transaction, events
from abreast.store.base import Value

DEFAULT_RUN = "default"
DEAD = "DEAD"
MAIN = ""
"""The actor of what the runner or the person did. No agent can have this id."""


ALONE = "alone"
"""The `overlap` of one of several that try the same task. Its locks bar nobody, and no lock bars it."""


class Agent(NamedTuple):
    id: str
    run_id: str
    mode: str
    worktree: str
    checkout: str
    """The user's own folder, which may be the worktree."""
    repository: str
    """What its locks belong to. All worktrees of a repository have the same."""
    ignores_case: int
    parent_pid: int | None = None
    parent_mark: str = ""
    """Distinguishes the parent from a later process with its id. Empty if it could not be seen."""
    metadata: str = "{}"
    supervised: int = 0
    """Whether the runner or `join` started it, and renews its locks."""
    overlap: str = "refuse"
    base: str = ""
    """Under `overlap: lock`, the commit that its changes are measured from."""
    also_allowed: str = "[]"
    may_register: int = 0
    """Whether it was registered automatically, so that its own first `register` is no conflict."""
    registered_at: int = 0
    last_heartbeat_at: int = 0
    state: str = "STARTING"
    progress: str | None = None
    death_reason: str | None = None
    actions: int = 0
    drift_asked_at: int = 0
    """`actions` when it last reported drift, or was asked to."""

    @property
    def lock_scope(self) -> str:
        return f"{self.repository}#{self.id}" if self.overlap == ALONE else self.repository


def select(tx: Transaction, condition: str, *values: Value) -> list[Agent]:
    return [Agent._make(row) for row in tx.all(f"SELECT * FROM bus_clones WHERE {condition}", *values)]


def find(tx: Transaction, agent_id: str) -> Agent | None:
    return next(iter(select(tx, "id = ?", agent_id)), None)


def alive(tx: Transaction) -> list[Agent]:
    return select(tx, "state <> 'DEAD' ORDER BY id")


def siblings(tx: Transaction, agent: Agent) -> list[Agent]:
    return select(tx, "state <> 'DEAD' AND cast_id = ? AND id <> ? ORDER BY id", agent.run_id, agent.id)


def save(tx: Transaction, agent: Agent) -> None:
    places = ", ".join("?" * len(agent))
    columns = ("cast_id" if name == "run_id" else name for name in Agent._fields[1:])
    changes = ", ".join(f"{column} = excluded.{column}" for column in columns)
    tx.execute(f"INSERT INTO bus_clones VALUES ({places}) ON CONFLICT (id) DO UPDATE SET {changes}", *agent)


def update(tx: Transaction, agent: Agent, **changes: Value) -> Agent:
    columns = ", ".join(f"{name} = ?" for name in changes)
    sql = f"UPDATE bus_clones SET {columns} WHERE id = ? RETURNING *"
    return Agent._make(tx.all(sql, *changes.values(), agent.id)[0])


def log(tx: Transaction, agent: Agent, type: str, /, **payload: object) -> events.Event:
    return events.append(tx, "bus", agent.run_id, agent.id, type, payload)


def history(tx: Transaction, agent_id: str) -> list[events.Event]:
    return events.select(tx, "actor = ? AND source = 'bus'", agent_id)


TOUCHED = "touched"
"""The hook let it edit the path."""
SCRATCH = "scratch"
"""It is read-only, and made this file for itself."""
DENIED = "denied"
"""The hook blocked an edit as out of scope."""
STOPPED = "stopped"
"""A sibling's lock blocked it, and it has not locked the path since."""
KEPT = "kept"
"""Under `overlap: lock`, it changed the path, so it keeps the lock until it is unregistered."""

FULL_FRAGILITY = 3


def add_mark(tx: Transaction, agent_id: str, kind: str, path: str, event_id: int | None = None) -> None:
    conflict = "ON CONFLICT (clone_id, kind, path) DO UPDATE SET event_id = excluded.event_id"
    tx.execute(f"INSERT INTO bus_marks VALUES (?, ?, ?, ?) {conflict}", agent_id, kind, path, event_id)


def has_mark(tx: Transaction, agent_id: str, kind: str, path: str) -> bool:
    sql = "SELECT 1 FROM bus_marks WHERE clone_id = ? AND kind = ? AND path = ?"
    return tx.one(sql, agent_id, kind, path) is not None


def marked_paths(tx: Transaction, agent_id: str, kind: str) -> list[str]:
    sql = "SELECT path FROM bus_marks WHERE clone_id = ? AND kind = ? ORDER BY path"
    return [path for (path,) in tx.all(sql, agent_id, kind)]


def remove_mark(tx: Transaction, agent_id: str, kind: str, path: str) -> None:
    tx.execute("DELETE FROM bus_marks WHERE clone_id = ? AND kind = ? AND path = ?", agent_id, kind, path)


def clear_marks(tx: Transaction, agent_id: str, *kinds: str) -> None:
    for kind in kinds:
        tx.execute("DELETE FROM bus_marks WHERE clone_id = ? AND kind = ?", agent_id, kind)


def fragility(tx: Transaction, agent_id: str) -> int:
    return max(0, FULL_FRAGILITY - len(marked_paths(tx, agent_id, DENIED)))
