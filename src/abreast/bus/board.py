"""Who holds what, and which agent or run a name means. It only reads, so stale entries show as stale."""

from msgspec import Struct

from abreast.bus import Refusal, agents, alerts, claims, contracts, lifecycle, locks, supervision
from abreast.bus.agents import DEAD, Agent
from abreast.errors import InvalidInput
from abreast.store import Store, Transaction, leases
from abreast.text import one_line, some

STALE = "STALE"
"""Shown in place of the state of an agent that the next call will reap."""
_LATEST_ALERTS = 10


class Member(Struct):
    clone_id: str
    cast_id: str
    state: str
    progress: str | None
    worktree: str
    writes: list[str] | None
    """None without a contract; empty when read-only."""
    awaiting_ack: bool
    fragility: int
    actions: int
    last_heartbeat_at: int


class Holding(Struct):
    name: str
    """A lock's path, or a claim's item."""
    owner_clone_id: str
    since: int
    expires_at: int
    stale: bool


class Notice(Struct):
    ts: int
    clone_id: str
    kind: str
    text: str


class Board(Struct):
    now: int
    clones: list[Member]
    locks: list[Holding]
    claims: list[Holding]
    alerts: list[Notice]
    """The latest blockers, messages and high drift of these agents."""


def state_of(tx: Transaction, agent: Agent) -> str:
    return STALE if agent.state != agents.DEAD and lifecycle.stale_reason(tx, agent) else agent.state


def board(store: Store, run_id: str | None = None) -> Board:
    """The agents that are not dead, of one run or of all."""
    with store.read() as tx:
        present = [agent for agent in agents.alive(tx) if run_id in (None, agent.run_id)]
        members = [_member(tx, agent) for agent in present]
        stale = {member.clone_id for member in members if member.state == STALE}
        held = [_holdings(tx, kind, run_id, stale) for kind in (locks.LOCK_KIND, claims.CLAIM_KIND)]
        latest = sorted(alert for agent in present for alert in alerts.of_agent(tx, agent))[-_LATEST_ALERTS:]
        notices = [Notice(alert.ts, alert.agent_id, alert.kind, alert.text) for alert in latest]
        return Board(tx.now, members, held[0], held[1], notices)


def _member(tx: Transaction, agent: Agent) -> Member:
    stored = contracts.find(tx, agent.id)
    writes = None
    if stored:
        writes = [] if stored.file_limit == 0 else stored.contract["scope"]["allowed_paths"]
    return Member(
        clone_id=agent.id,
        cast_id=agent.run_id,
        state=state_of(tx, agent),
        progress=agent.progress,
        worktree=agent.worktree,
        writes=writes,
        awaiting_ack=stored is not None and stored.acked_at is None,
        fragility=agents.fragility(tx, agent.id),
        actions=agent.actions,
        last_heartbeat_at=agent.last_heartbeat_at,
    )


def _holdings(tx: Transaction, kind: str, run_id: str | None, stale: set[str]) -> list[Holding]:
    in_run = "" if run_id is None else "AND holder IN (SELECT id FROM bus_clones WHERE cast_id = ?)"
    found = leases.select(tx, f"kind = ? {in_run} ORDER BY name", kind, *([run_id] if in_run else []))
    return [
        Holding(x.name, x.holder, x.acquired_at, x.expires_at, x.holder in stale or not leases.is_live(tx, x))
        for x in found
    ]


def agent_named(tx: Transaction, name: str, run_id: str | None = None) -> Agent:
    """By its id or a unit's label. Live agents go before dead ones, an id before a label, then the latest."""
    matches = [
        agent
        for agent in agents.select(tx, "cast_id = COALESCE(?, cast_id)", run_id)
        if agent.id in (name, supervision.agent_id_of(agent.run_id, name))
    ]
    if matches:
        return max(matches, key=lambda agent: (agent.state != DEAD, agent.id == name, agent.registered_at))
    where = f" in the run {one_line(run_id)}" if run_id else ""
    present = some([agent.id for agent in agents.alive(tx)], 8) or "nobody"
    raise Refusal("not_found", f"There is no agent {one_line(name, 64)}{where}. On the bus now: {present}.")


def run_named(tx: Transaction, name: str) -> str:
    """By its id, or the start or end of that."""
    runs = sorted(run for (run,) in tx.all("SELECT DISTINCT cast_id FROM bus_clones"))
    matches = [name] if name in runs else [c for c in runs if c.startswith(name) or c.endswith(name)]
    if len(matches) > 1:
        raise InvalidInput(f"`{one_line(name)}` could be {one_line(some(matches))}. Say which.")
    if not matches:
        raise Refusal("not_found", f"There is no run {one_line(name)}. Leave out --cast to see them all.")
    return str(matches[0])
