"""How an agent registers, shows that it is alive, leaves, and is reaped.

There is no daemon: each call that writes first reaps what has gone stale.
"""

from collections.abc import Iterator
from contextlib import contextmanager

from abreast.bus import Refusal, agents, claims, contracts, inbox, locks, paths, processes
from abreast.bus.agents import DEAD, DEFAULT_RUN, Agent
from abreast.store import Store, Transaction, events, leases
from abreast.store.leases import Lease
from abreast.text import time_span

HEARTBEAT_TIMEOUT_MS = 600_000


@contextmanager
def write_after_reaping(store: Store) -> Iterator[Transaction]:
    """Reaps first, so all that the block finds is live. It commits even if the block raises a Refusal."""
    refusal = None
    with store.write() as tx:
        reap(tx)
        try:
            yield tx
        except Refusal as raised:
            refusal = raised
    if refusal:
        raise refusal


@contextmanager
def agent_call(
    store: Store, agent_id: str, *, folder: str | None, even_dead: bool = False
) -> Iterator[tuple[Transaction, Agent]]:
    """One call by an agent, from `folder` if that can be seen. Only success counts as a heartbeat."""
    with write_after_reaping(store) as tx:
        agent = agents.find(tx, agent_id) or auto_register(tx, agent_id, folder)
        if agent.state == DEAD and not even_dead:
            raise dead_error(agent)
        yield tx, agent
        record_heartbeat(tx, agent_id)


def record_heartbeat(tx: Transaction, agent_id: str) -> None:
    sql = "UPDATE bus_clones SET last_heartbeat_at = ? WHERE id = ? AND state <> 'DEAD'"
    tx.execute(sql, tx.now, agent_id)


def dead_error(agent: Agent) -> Refusal:
    return Refusal(
        "state_error",
        f"{agent.id} is dead ({agent.death_reason}), so its locks and claims were freed."
        " To go on, call manta.register, then claim and lock again.",
    )


def auto_register(tx: Transaction, agent_id: str, folder: str | None) -> Agent:
    """A first call registers its agent."""
    location = paths.locate_caller(folder or "", visible=folder is not None)
    return start(tx, Agent(agent_id, DEFAULT_RUN, "", *location, may_register=1))[0]


def start(tx: Transaction, agent: Agent) -> tuple[Agent, events.Event]:
    """Register the agent from scratch. The event tells a respawned agent what it had claimed."""
    before = agents.find(tx, agent.id)
    claimed = claims.previous_claims(tx, before) if before and before.run_id == agent.run_id else []
    agent = agent._replace(registered_at=tx.now, last_heartbeat_at=tx.now)
    agents.save(tx, agent)
    agents.clear_marks(tx, agent.id, agents.DENIED, agents.STOPPED)
    if not before or before.state == DEAD or before.run_id != agent.run_id:
        agents.clear_marks(tx, agent.id, agents.TOUCHED, agents.SCRATCH)
        inbox.discard(tx, agent.id)
        inbox.catch_up(tx, agent)
    return agent, agents.log(tx, agent, "register", mode=agent.mode, previous_claims=claimed)


def register(tx: Transaction, asked: Agent) -> tuple[Agent, events.Event]:
    """An agent's own `register`."""
    known = agents.find(tx, asked.id)
    if not known:
        return start(tx, asked)
    if known.state != DEAD and not known.may_register:
        raise name_taken_error(tx, known)
    if known.supervised and processes.is_running(known.parent_pid, known.parent_mark) is not False:
        # Whoever started it has said where it works and under which rules; it cannot change those.
        state = "STARTING" if known.state == DEAD else known.state
        agent = agents.update(
            tx, known, may_register=0, state=state, death_reason=None, last_heartbeat_at=tx.now
        )
        claimed = claims.previous_claims(tx, known)
        return agent, agents.log(tx, agent, "register", mode=agent.mode, previous_claims=claimed)
    if known.state == DEAD:
        agents.clear_marks(tx, known.id, agents.KEPT)
        started = start(tx, asked)
        if (stored := contracts.find(tx, asked.id)) and stored.acked_at is not None:
            contracts.reset_ack(tx, asked)
        return started
    if known.repository != asked.repository:
        locks.release_locks(tx, known, "moved")
    agent = asked._replace(registered_at=known.registered_at, last_heartbeat_at=tx.now, actions=known.actions)
    agents.save(tx, agent)
    if agent.run_id != known.run_id:
        inbox.discard(tx, agent.id)
        inbox.catch_up(tx, agent)
    return agent, agents.log(tx, agent, "register", mode=agent.mode, previous_claims=[])


def name_taken_error(tx: Transaction, known: Agent) -> Refusal:
    return Refusal(
        "conflict",
        f"{known.id} has been on the bus for {time_span(tx.now - known.registered_at)}, and was last"
        f" heard from {time_span(tx.now - known.last_heartbeat_at)} ago."
        " Unless that is you, choose another name.",
    )


def release_all(tx: Transaction, agent: Agent, reason: str) -> None:
    locks.release_locks(tx, agent, reason)
    claims.release_claims(tx, agent, reason)


def mark_dead(tx: Transaction, agent: Agent, reason: str, **details: object) -> tuple[Agent, events.Event]:
    release_all(tx, agent, "death")
    dead = agents.update(tx, agent, state=DEAD, death_reason=reason, last_heartbeat_at=tx.now)
    return dead, agents.log(tx, dead, "death", reason=reason, **details)


def stale_reason(tx: Transaction, agent: Agent) -> str | None:
    """Why an agent that is not yet dead is due to be reaped."""
    running = processes.is_running(agent.parent_pid, agent.parent_mark)
    if running is None:
        return "silent" if tx.now - agent.last_heartbeat_at >= HEARTBEAT_TIMEOUT_MS else None
    return None if running else "parent_gone"


def reap(tx: Transaction) -> None:
    for agent in agents.alive(tx):
        if reason := stale_reason(tx, agent):
            dead = agents.update(tx, agent, state=DEAD, death_reason=reason)
            for lease in (*locks.locks_of(tx, agent.id), *claims.claims_of(tx, agent.id)):
                _reap_lease(tx, dead, lease)
            agents.log(tx, dead, "reaped", reason=reason)
    for lease in (*leases.expired(tx, locks.LOCK_KIND), *leases.expired(tx, claims.CLAIM_KIND)):
        (owner,) = agents.select(tx, "id = ?", lease.holder)
        _reap_lease(tx, owner, lease)


def _reap_lease(tx: Transaction, owner: Agent, lease: Lease) -> None:
    leases.end(tx, lease)
    if lease.kind == locks.LOCK_KIND:
        event = agents.log(tx, owner, "lock_reap", path=lease.name, former_owner=owner.id)
    else:
        event = agents.log(tx, owner, "claim_reap", item=lease.name, former_owner=owner.id)
    inbox.notify(tx, owner, event)
