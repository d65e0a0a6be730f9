"""Each agent's unread events. An event is delivered once, by the hook or by `manta.inbox`."""

import json

from abreast.bus import agents
from abreast.bus.agents import DEAD, DEFAULT_RUN, Agent
from abreast.store import Transaction, events

BATCH = 100
_CATCH_UP = 20


def post(tx: Transaction, agent_id: str, event: events.Event) -> None:
    tx.execute("INSERT INTO bus_unread VALUES (?, ?) ON CONFLICT DO NOTHING", agent_id, event.id)


def notify(tx: Transaction, agent: Agent, event: events.Event) -> None:
    """Tell a supervised agent what happened to it. Others find out when they next renew or read."""
    if agent.supervised and agent.state != DEAD:
        post(tx, agent.id, event)


def has_unread(tx: Transaction, agent_id: str) -> bool:
    return tx.one("SELECT 1 FROM bus_unread WHERE clone_id = ? LIMIT 1", agent_id) is not None


def take(tx: Transaction, agent_id: str, characters: int = 2**62) -> list[events.Event]:
    """The oldest unread events: one at least, and more while their payloads fit."""
    unread = "id IN (SELECT event_id FROM bus_unread WHERE clone_id = ?)"
    taken: list[events.Event] = []
    for event in events.select(tx, unread, agent_id, limit=BATCH):
        characters -= len(json.dumps(event.payload))
        if taken and characters < 0:
            break
        taken.append(event)
    if taken:
        tx.execute("DELETE FROM bus_unread WHERE clone_id = ? AND event_id <= ?", agent_id, taken[-1].id)
    return taken


def catch_up(tx: Transaction, agent: Agent) -> None:
    """Give a new agent its run's latest broadcasts."""
    since = 0
    if agent.run_id == DEFAULT_RUN:
        # That run never ends, so go back only to when its oldest live agent registered.
        since = min((sibling.registered_at for sibling in agents.siblings(tx, agent)), default=tx.now + 1)
    tx.execute(
        "INSERT INTO bus_unread SELECT ?, id FROM events WHERE cast_id = ? AND source = 'bus'"
        " AND type = 'broadcast' AND actor <> ? AND ts >= ? ORDER BY id DESC LIMIT ? ON CONFLICT DO NOTHING",
        *(agent.id, agent.run_id, agent.id, since, _CATCH_UP),
    )


def discard(tx: Transaction, agent_id: str) -> None:
    tx.execute("DELETE FROM bus_unread WHERE clone_id = ?", agent_id)
