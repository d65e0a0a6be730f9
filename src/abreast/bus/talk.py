"""Broadcasts, messages, refreshes and drift reports."""

import re
from collections.abc import Iterator
from typing import Any

from abreast.bus import clones, contracts, inbox, marks, paths
from abreast.bus.clones import DEAD, DEFAULT_CAST, MAIN, Clone
from abreast.bus.refusals import Refusal
from abreast.errors import InvalidInput
from abreast.store import Transaction, events
from abreast.store.events import Event
from abreast.text import some

Body = dict[str, Any]

BROADCAST_TYPES = ("breakthrough", "blocker", "dependency")
BROADCASTS_PER_READ = 500
_CAST_SPECIFIC_KEYS = ("cast_id", "scope", "approach_hint", "task")


def broadcast(tx: Transaction, clone: Clone, event_type: str, body: Body) -> Event:
    if event_type not in BROADCAST_TYPES:
        raise InvalidInput(
            "`event_type` must be breakthrough, blocker or dependency."
            " Broadcast only what someone can act on, and keep status in your local log."
        )
    payload = {"clone_id": clone.id, "event_type": event_type, "body": body, "cast_id": clone.cast_id}
    if event_type == "dependency" and (owners := _owners(tx, clone, body.get("to"))):
        payload["for_clones"] = owners
    event = clones.log(tx, clone, "broadcast", **payload)
    for sibling in clones.siblings(tx, clone):
        inbox.post(tx, sibling.id, event)
    return event


def _owners(tx: Transaction, clone: Clone, target: object) -> list[str]:
    try:
        return contracts.owners(tx, clone, paths.relative(clone, target)) if isinstance(target, str) else []
    except InvalidInput:
        # `to` is free to name something that is no path of this worktree.
        return []


def broadcasts(tx: Transaction, reader: Clone, cast_id: str, since_ts: int, since_id: int) -> list[Event]:
    condition = "cast_id = ? AND id > ? AND ts > ? AND source = 'bus' AND type = 'broadcast' AND actor <> ?"
    return events.select(tx, condition, cast_id, since_id, since_ts, reader.id, limit=BROADCASTS_PER_READ)


def message(tx: Transaction, sender: Clone | None, to_clone_id: str, body: Body) -> Event:
    """Without a sender, it is from main."""
    payload = {"from_clone_id": sender.id if sender else "main", "to_clone_id": to_clone_id, "body": body}
    recipient = clones.find(tx, to_clone_id)
    # A main agent that calls the tools as `main` has a clone of that name, and outlives it.
    if sender and to_clone_id == "main" and (not recipient or recipient.state == DEAD):
        return clones.log(tx, sender, "message", **payload)
    if not recipient:
        present = some([c.id for c in (clones.siblings(tx, sender) if sender else clones.alive(tx))], 8)
        raise Refusal(
            "not_found", f"There is no clone {to_clone_id}. On the bus: {present or 'nobody else'}."
        )
    if recipient.state == DEAD:
        raise Refusal("state_error", f"{to_clone_id} is dead, so it would never read this. Go on without it.")
    cast_id, actor = (sender.cast_id, sender.id) if sender else (recipient.cast_id, MAIN)
    event = events.append(tx, "bus", cast_id, actor, "message", payload)
    inbox.post(tx, recipient.id, event)
    return event


def refresh(tx: Transaction, body: Body) -> Event:
    everyone = clones.alive(tx)
    _require_cast_agnostic(body, {clone.cast_id for clone in everyone} - {DEFAULT_CAST})
    event = events.append(tx, "bus", "", MAIN, "contract_refresh", {"body": body})
    for clone in everyone:
        inbox.post(tx, clone.id, event)
        contracts.demand_ack(tx, clone)
    return event


def _require_cast_agnostic(body: Body, live_casts: set[str]) -> None:
    for is_key, text in _texts(body):
        named = [cast for cast in live_casts if re.search(rf"(?<![^\W_]){re.escape(cast)}(?![^\W_])", text)]
        if named or (is_key and text in _CAST_SPECIFIC_KEYS):
            found = f"names the live cast {named[0]}" if named else f"has a `{text}` key"
            raise InvalidInput(
                f"`payload` {found}, but a refresh reaches every clone of every cast. To change one clone's"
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


def report_drift(tx: Transaction, clone: Clone, score: float, evidence: str) -> Event:
    clones.update(tx, clone, drift_asked_at=clone.actions)
    measured = {
        "blocked_edits": len(marks.paths(tx, clone.id, marks.DENIED)),
        "files_changed": len(marks.paths(tx, clone.id, marks.TOUCHED)),
    }
    return clones.log(tx, clone, "drift_report", score=score, evidence=evidence, measured=measured)
