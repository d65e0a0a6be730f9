"""Each agent's task and scope, and whether it has acknowledged them."""

import json
from functools import lru_cache
from typing import TYPE_CHECKING, Any, NamedTuple

from abreast.bus import Refusal, agents, inbox, paths
from abreast.bus.agents import DEFAULT_RUN, Agent
from abreast.store import Transaction, events
from abreast.text import one_line, some

if TYPE_CHECKING:
    from abreast.globs import Scope


class StoredContract(NamedTuple):
    contract: dict[str, Any]
    written_at: int
    interpretation: str | None
    acked_at: int | None

    @property
    def file_limit(self) -> int | None:
        limit: int | None = self.contract["scope"]["max_files_changed"]
        return limit

    def forbids(self, agent: Agent, path: str) -> bool:
        return covers(agent, self.contract["scope"]["forbidden_paths"], path)

    def allows(self, agent: Agent, path: str) -> bool:
        allowed = self.contract["scope"]["allowed_paths"]
        return self.file_limit != 0 and covers(agent, allowed, path) and not self.forbids(agent, path)

    def allows_folder(self, agent: Agent, path: str) -> bool:
        # No pattern names a NUL, so only a wildcard matches one, and it would match any name.
        return self.allows(agent, f"{path}/\0") and self.allows(agent, f"{path}/\0/\0")


def covers(agent: Agent, patterns: list[str], path: str) -> bool:
    folded = tuple(paths.fold_case(agent, pattern) for pattern in patterns)
    return bool(folded) and _scope(folded).covers(paths.fold_case(agent, path))


@lru_cache(64)
def _scope(patterns: tuple[str, ...]) -> "Scope":
    """Cached, since one patch or attempt asks about many paths while it holds the write lock."""
    from abreast.globs import Scope

    return Scope(patterns)


def is_regenerated(agent: Agent, path: str) -> bool:
    return covers(agent, json.loads(agent.also_allowed), path)


def find(tx: Transaction, agent_id: str) -> StoredContract | None:
    row = tx.one("SELECT * FROM bus_contracts WHERE clone_id = ?", agent_id)
    return StoredContract(json.loads(row[1]), *row[2:]) if row else None


def require(tx: Transaction, agent_id: str) -> StoredContract:
    if stored := find(tx, agent_id):
        return stored
    raise Refusal(
        "not_found", f"{agent_id} has no contract, so it has no scope limits. Only main can write one."
    )


def write(
    tx: Transaction, contract: dict[str, Any], *, tell: bool = True
) -> tuple[StoredContract, events.Event]:
    """An identical contract changes nothing, and is answered with the event that first wrote it."""
    agent_id = contract["clone_id"]
    if (stored := find(tx, agent_id)) and stored.contract == contract:
        latest = "id = (SELECT MAX(id) FROM events WHERE actor = ? AND type = 'contract_write')"
        return stored, events.select(tx, latest, agent_id)[0]
    tx.execute("DELETE FROM bus_contracts WHERE clone_id = ?", agent_id)
    tx.execute(
        "INSERT INTO bus_contracts VALUES (?, ?, ?, NULL, NULL)", agent_id, json.dumps(contract), tx.now
    )
    agent = agents.find(tx, agent_id)
    run_id = agent.run_id if agent else DEFAULT_RUN
    event = events.append(tx, "bus", run_id, agent_id, "contract_write", {"scope": contract["scope"]})
    if agent and tell:
        inbox.notify(tx, agent, event)
    return StoredContract(contract, tx.now, None, None), event


def ack(tx: Transaction, agent: Agent, interpretation: str) -> events.Event:
    require(tx, agent.id)
    sql = "UPDATE bus_contracts SET interpretation = ?, acked_at = ? WHERE clone_id = ?"
    tx.execute(sql, interpretation, tx.now, agent.id)
    return agents.log(tx, agent, "contract_ack", interpretation=interpretation)


def reset_ack(tx: Transaction, agent: Agent) -> None:
    sql = "UPDATE bus_contracts SET interpretation = NULL, acked_at = NULL WHERE clone_id = ?"
    if tx.execute(sql, agent.id):
        agents.log(tx, agent, "ack_due")


def owners(tx: Transaction, agent: Agent, path: str) -> list[str]:
    """The siblings whose scope holds a path."""
    return [
        sibling.id
        for sibling in agents.siblings(tx, agent)
        if sibling.repository == agent.repository
        and (theirs := find(tx, sibling.id))
        and (theirs.allows(sibling, path) or theirs.allows_folder(sibling, path))
    ]


def out_of_scope_error(tx: Transaction, agent: Agent, stored: StoredContract, path: str) -> Refusal:
    if stored.file_limit == 0:
        why = "cannot be changed: your contract is read-only"
    elif stored.forbids(agent, path):
        why = "is forbidden by your contract"
    else:
        why = f"is outside your scope ({some(stored.contract['scope']['allowed_paths'], 8) or 'no paths'})"
    if theirs := owners(tx, agent, path):
        instead = f"It is in the scope of {some(theirs)}: broadcast a `dependency` with this path as `to`."
    else:
        instead = "If your task cannot be done without it, broadcast a `blocker`."
    message = f"{one_line(path)} {why}. Do not change it by other means. {instead}"
    return Refusal("out_of_scope", message, path=paths.storable(path))
