"""Broadcasts, messages, refreshes and drift reports."""

import re
from collections.abc import Iterator
from typing import Any

from abreast.bus import Refusal, agents, contracts, inbox, paths
from abreast.bus.agents import DEAD, DEFAULT_RUN, MAIN, Agent
from abreast.errors import InvalidInput
from abreast.store import Transaction, events
from abreast.store.events import Event
from abreast.text import some

Body = dict[str, Any]

BROADCAST_TYPES = ("breakthrough", "blocker", "dependency")
BROADCASTS_PER_READ = 500
_RUN_SPECIFIC_KEYS = ("cast_id", "scope", "approach_hint", "task")


def broadcast(tx: Transaction, agent: Agent, event_type: str, body: Body) -> Event:
    if event_type not in BROADCAST_TYPES:
        raise InvalidInput(
            "`event_type` must be breakthrough, blocker or dependency."
            " Broadcast only what someone can act on, and keep status in your local log."
        )
    payload = {"clone_id": agent.id, "event_type": event_type, "body": body, "cast_id": agent.run_id}
    if event_type == "dependency" and (owners := _owners(tx, agent, body.get("to"))):
        payload["for_clones"] = owners
    event = agents.log(tx, agent, "broadcast", **payload)
    for sibling in agents.siblings(tx, agent):
        inbox.post(tx, sibling.id, event)
    return event


def _owners(tx: Transaction, agent: Agent, target: object) -> list[str]:
    try:
        return contracts.owners(tx, agent, paths.relative(agent, target)) if isinstance(target, str) else []
    except InvalidInput:
        # `to` is free to name something that is no path of this worktree.
        return []


def broadcasts(tx: Transaction, reader: Agent, run_id: str, since_ts: int, since_id: int) -> list[Event]:
    condition = "cast_id = ? AND id > ? AND ts > ? AND source = 'bus' AND type = 'broadcast' AND actor <> ?"
    return events.select(tx, condition, run_id, since_id, since_ts, reader.id, limit=BROADCASTS_PER_READ)


def message(tx: Transaction, sender: Agent | None, recipient_id: str, body: Body) -> Event:
    """Without a sender, it is from main."""
    payload = {"from_clone_id": sender.id if sender else "main", "to_clone_id": recipient_id, "body": body}
    recipient = agents.find(tx, recipient_id)
    # A main agent that calls the tools as `main` has an agent of that name, and outlives it.
    if sender and recipient_id == "main" and (not recipient or recipient.state == DEAD):
        return agents.log(tx, sender, "message", **payload)
    if not recipient:
        present = some([c.id for c in (agents.siblings(tx, sender) if sender else agents.alive(tx))], 8)
        raise Refusal(
            "not_found", f"There is no agent {recipient_id}. On the bus: {present or 'nobody else'}."
        )
    if recipient.state == DEAD:
        raise Refusal(
            "state_error", f"{recipient_id} is dead, so it would never read this. Go on without it."
        )
    run_id, actor = (sender.run_id, sender.id) if sender else (recipient.run_id, MAIN)
    event = events.append(tx, "bus", run_id, actor, "message", payload)
    inbox.post(tx, recipient.id, event)
    return event


def refresh(tx: Transaction, body: Body) -> Event:
    everyone = agents.alive(tx)
    _require_run_agnostic(body, {agent.run_id for agent in everyone} - {DEFAULT_RUN})
    event = events.append(tx, "bus", "", MAIN, "contract_refresh", {"body": body})
    for agent in everyone:
        inbox.post(tx, agent.id, event)
        contracts.reset_ack(tx, agent)
    return event


def _require_run_agnostic(body: Body, live_runs: set[str]) -> None:
    for is_key, text in _texts(body):
        named = [run for run in live_runs if re.search(rf"(?<![^\W_]){re.escape(run)}(?![^\W_])", text)]
        if named or (is_key and text in _RUN_SPECIFIC_KEYS):
            found = f"names the live run {named[0]}" if named else f"has a `{text}` key"
            raise InvalidInput(
                f"`payload` {found}, but a refresh reaches every agent of every run. To change one agent's"
                " task or scope, use manta.task_contract.write (from a shell, `abreast contract`)."
            )


def _texts(value: object) -> Iterator[tuple[bool, str]]:
    if isinstance(value, dict):
        for key, inner in value.items():
            yield True, key
            yield from _texts(inner)
    elif isinstance(value, list):
        for inner in value:
            yield from _texts(inner)
    elif isinstance(value, str):
        yield False, value


def report_drift(tx: Transaction, agent: Agent, score: float, evidence: str) -> Event:
    agents.update(tx, agent, drift_asked_at=agent.actions)
    measured = {
        "blocked_edits": len(agents.marked_paths(tx, agent.id, agents.DENIED)),
        "files_changed": len(agents.marked_paths(tx, agent.id, agents.TOUCHED)),
    }
    return agents.log(tx, agent, "drift_report", score=score, evidence=evidence, measured=measured)
