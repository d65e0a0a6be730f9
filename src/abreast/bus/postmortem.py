"""What happened to each clone. It names paths and items, but holds no message or other free text."""

from typing import Any

from msgspec import Struct

from abreast.bus import clones, marks, names, reaper
from abreast.bus.board import STALE, state_of
from abreast.bus.clones import Clone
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
_LATEST_CLONES = 20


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


def postmortems(store: Store, clone_id: str | None = None, cast_id: str | None = None) -> list[Postmortem]:
    """Of one clone, of one cast, or else of the 20 clones that registered last."""
    with store.read() as tx:
        if clone_id:
            found = [names.clone_named(tx, clone_id, cast_id)]
        elif cast_id:
            found = clones.select(tx, "cast_id = ? ORDER BY registered_at, id", cast_id)
        else:
            latest = "id IN (SELECT id FROM bus_clones ORDER BY registered_at DESC, id DESC LIMIT ?)"
            found = clones.select(tx, f"{latest} ORDER BY registered_at, id", _LATEST_CLONES)
        return [_postmortem(tx, clone) for clone in found]


def _postmortem(tx: Transaction, clone: Clone) -> Postmortem:
    history = clones.history(tx, clone.id)
    state = state_of(tx, clone)

    def payloads(type: str) -> list[dict[str, Any]]:
        return [event.payload for event in history if event.type == type]

    return Postmortem(
        clone_id=clone.id,
        cast_id=clone.cast_id,
        state=state,
        cause_of_death=reaper.staleness(tx, clone) if state == STALE else clone.death_reason,
        actions=clone.actions,
        fragility=marks.fragility(tx, clone.id),
        missed_acks=_missed_acks(history),
        drift=[told["score"] for told in payloads("drift_report")],
        blocked_edits=[BlockedEdit(told["path"], told["reason"]) for told in payloads("edit_blocked")],
        reaped_locks=[told["path"] for told in payloads("lock_reap")],
        reaped_claims=[told["item"] for told in payloads("claim_reap")],
        timeline=_timeline(history),
    )


def _missed_acks(history: list[Event]) -> int:
    """Calls for an ack that got none before the next call, or at all."""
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
