"""What happened to each agent. It names paths and items, but holds no message or other free text."""

from typing import Any

from msgspec import Struct

from abreast.bus import agents, board, lifecycle
from abreast.bus.agents import Agent
from abreast.bus.board import STALE, state_of
from abreast.store import Store, Transaction
from abreast.store.events import Event

# Names and numbers only. An event type that is not listed shows nothing of its payload.
_SHOWN = {
    "broadcast": ("event_type",),
    "claim": ("item",),
    "claim_reap": ("item",),
    "death": ("reason",),
    "drift_report": ("score",),
    "edit_blocked": ("path", "reason", "owner"),
    "heartbeat": ("state",),
    "lock": ("path",),
    "lock_reap": ("path",),
    "lock_refused": ("path", "owner"),
    "message": ("to_clone_id",),
    "reaped": ("reason",),
    "release": ("item", "reason"),
    "renew_lock": ("path",),
    "shared_edit": ("path", "other"),
    "unlock": ("path", "reason"),
}
_LATEST_AGENTS = 20


class Entry(Struct):
    ts: int
    type: str
    details: dict[str, str | float]
    times: int = 1
    """How often it happened in a row."""


class BlockedEdit(Struct):
    path: str
    reason: str
    """`out_of_scope`, `elsewhere`, `file_limit`, `locked`, `awaiting_ack` or `dead`."""


class Postmortem(Struct):
    clone_id: str
    cast_id: str
    state: str
    cause_of_death: str | None
    actions: int
    fragility: int
    missed_acks: int
    drift: list[float]
    blocked_edits: list[BlockedEdit]
    reaped_locks: list[str]
    reaped_claims: list[str]
    timeline: list[Entry]


def postmortems(store: Store, agent_id: str | None = None, run_id: str | None = None) -> list[Postmortem]:
    """Of one agent, of one run, or else of the latest 20 that live and then the 20 that ended last."""
    with store.read() as tx:
        if agent_id:
            found = [board.agent_named(tx, agent_id, run_id)]
        elif run_id:
            found = agents.select(tx, "cast_id = ? ORDER BY registered_at, id", run_id)
        else:
            found = _latest(tx)
        return [_postmortem(tx, agent) for agent in found]


def _latest(tx: Transaction) -> list[Agent]:
    last_event = "COALESCE((SELECT MAX(id) FROM events WHERE actor = bus_clones.id), 0)"
    dead = agents.select(tx, f"state = 'DEAD' ORDER BY {last_event} DESC, id LIMIT ?", _LATEST_AGENTS)
    living, unreaped = list[Agent](), list[Agent]()
    for agent in agents.select(tx, "state <> 'DEAD' ORDER BY registered_at, id"):
        (unreaped if lifecycle.stale_reason(tx, agent) else living).append(agent)
    return [*living[-_LATEST_AGENTS:], *[*reversed(dead), *unreaped][-_LATEST_AGENTS:]]


def _postmortem(tx: Transaction, agent: Agent) -> Postmortem:
    history = agents.history(tx, agent.id)
    state = state_of(tx, agent)

    def payloads(type: str) -> list[dict[str, Any]]:
        return [event.payload for event in history if event.type == type]

    return Postmortem(
        clone_id=agent.id,
        cast_id=agent.run_id,
        state=state,
        cause_of_death=lifecycle.stale_reason(tx, agent) if state == STALE else agent.death_reason,
        actions=agent.actions,
        fragility=agents.fragility(tx, agent.id),
        missed_acks=_missed_acks(history),
        drift=[payload["score"] for payload in payloads("drift_report")],
        blocked_edits=[
            BlockedEdit(payload["path"], payload["reason"]) for payload in payloads("edit_blocked")
        ],
        reaped_locks=[payload["path"] for payload in payloads("lock_reap")],
        reaped_claims=[payload["item"] for payload in payloads("claim_reap")],
        timeline=_timeline(history),
    )


def _missed_acks(history: list[Event]) -> int:
    """Requests for an ack that got none before the next request, or at all."""
    missed, is_due = 0, False
    for event in history:
        if event.type in ("contract_write", "ack_due"):
            missed, is_due = missed + is_due, True
        elif event.type == "contract_ack":
            is_due = False
    return missed + is_due


def _timeline(history: list[Event]) -> list[Entry]:
    entries: list[Entry] = []
    for event in history:
        details = {key: event.payload[key] for key in _SHOWN.get(event.type, ()) if key in event.payload}
        if entries and (entries[-1].type, entries[-1].details) == (event.type, details):
            entries[-1].times += 1
        else:
            entries.append(Entry(event.ts, event.type, details))
    return entries
