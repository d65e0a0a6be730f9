"""What each clone may do, and whether it has said that it understands."""

import json
from functools import lru_cache
from typing import TYPE_CHECKING, Any, NamedTuple

from abreast.bus import clones, inbox, paths
from abreast.bus.clones import DEFAULT_CAST, Clone
from abreast.bus.refusals import Refusal
from abreast.store import Transaction, events
from abreast.text import one_line, some

if TYPE_CHECKING:
    from abreast.globs import Scope


class Stored(NamedTuple):
    contract: dict[str, Any]
    written_at: int
    interpretation: str | None
    acked_at: int | None

    @property
    def file_limit(self) -> int | None:
        limit: int | None = self.contract["scope"]["max_files_changed"]
        return limit

    def forbids(self, clone: Clone, path: str) -> bool:
        return covers(clone, self.contract["scope"]["forbidden_paths"], path)

    def allows(self, clone: Clone, path: str) -> bool:
        allowed = self.contract["scope"]["allowed_paths"]
        return self.file_limit != 0 and covers(clone, allowed, path) and not self.forbids(clone, path)

    def allows_folder(self, clone: Clone, path: str) -> bool:
        # No pattern names a NUL, so only a wildcard matches one, and it would match any name.
        return self.allows(clone, f"{path}/\0") and self.allows(clone, f"{path}/\0/\0")


def covers(clone: Clone, patterns: list[str], path: str) -> bool:
    folded = tuple(paths.fold(clone, pattern) for pattern in patterns)
    return bool(folded) and _scope(folded).covers(paths.fold(clone, path))


@lru_cache(64)
def _scope(patterns: tuple[str, ...]) -> "Scope":
    """Kept, since one patch or attempt asks about many paths while it holds the write lock."""
    from abreast.globs import Scope

    return Scope(patterns)


def is_regenerated(clone: Clone, path: str) -> bool:
    return covers(clone, json.loads(clone.also_allowed), path)


def find(tx: Transaction, clone_id: str) -> Stored | None:
    row = tx.one("SELECT * FROM bus_contracts WHERE clone_id = ?", clone_id)
    return Stored(json.loads(row[1]), *row[2:]) if row else None


def require(tx: Transaction, clone_id: str) -> Stored:
    if stored := find(tx, clone_id):
        return stored
    raise Refusal("not_found", f"{clone_id} has no contract, so no scope binds it. Only main can write one.")


def write(tx: Transaction, contract: dict[str, Any], *, tell: bool = True) -> tuple[Stored, events.Event]:
    """An identical contract changes nothing, and is answered with the event that first wrote it."""
    clone_id = contract["clone_id"]
    if (stored := find(tx, clone_id)) and stored.contract == contract:
        latest = "id = (SELECT MAX(id) FROM events WHERE actor = ? AND type = 'contract_write')"
        return stored, events.select(tx, latest, clone_id)[0]
    tx.execute("DELETE FROM bus_contracts WHERE clone_id = ?", clone_id)
    tx.execute(
        "INSERT INTO bus_contracts VALUES (?, ?, ?, NULL, NULL)", clone_id, json.dumps(contract), tx.now
    )
    clone = clones.find(tx, clone_id)
    cast_id = clone.cast_id if clone else DEFAULT_CAST
    event = events.append(tx, "bus", cast_id, clone_id, "contract_write", {"scope": contract["scope"]})
    if clone and tell:
        inbox.notify(tx, clone, event)
    return Stored(contract, tx.now, None, None), event


def ack(tx: Transaction, clone: Clone, interpretation: str) -> events.Event:
    require(tx, clone.id)
    sql = "UPDATE bus_contracts SET interpretation = ?, acked_at = ? WHERE clone_id = ?"
    tx.execute(sql, interpretation, tx.now, clone.id)
    return clones.log(tx, clone, "contract_ack", interpretation=interpretation)


def demand_ack(tx: Transaction, clone: Clone) -> None:
    sql = "UPDATE bus_contracts SET interpretation = NULL, acked_at = NULL WHERE clone_id = ?"
    if tx.execute(sql, clone.id):
        clones.log(tx, clone, "ack_due")


def owners(tx: Transaction, clone: Clone, path: str) -> list[str]:
    """The siblings whose scope holds a path."""
    return [
        sibling.id
        for sibling in clones.siblings(tx, clone)
        if sibling.repository == clone.repository
        and (theirs := find(tx, sibling.id))
        and (theirs.allows(sibling, path) or theirs.allows_folder(sibling, path))
    ]


def out_of_scope(tx: Transaction, clone: Clone, stored: Stored, path: str) -> Refusal:
    if stored.file_limit == 0:
        why = "cannot be changed: your contract is read-only"
    elif stored.forbids(clone, path):
        why = "is forbidden by your contract"
    else:
        why = f"is outside your scope ({some(stored.contract['scope']['allowed_paths'], 8) or 'no paths'})"
    if theirs := owners(tx, clone, path):
        instead = f"It is in the scope of {some(theirs)}: broadcast a `dependency` with this path as `to`."
    else:
        instead = "If your task cannot be done without it, broadcast a `blocker`."
    message = f"{one_line(path)} {why}. Do not change it by other means. {instead}"
    return Refusal("out_of_scope", message, path=paths.storable(path))
