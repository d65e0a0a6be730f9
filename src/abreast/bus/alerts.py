"""What main is shown of the bus: blockers, messages between agents, and high drift."""

import json
from typing import NamedTuple

from abreast.bus.agents import MAIN, Agent
from abreast.store import Store, Transaction, events
from abreast.store.base import Value
from abreast.text import count, one_line

HIGH_DRIFT = 0.3


class Alert(NamedTuple):
    id: int
    ts: int
    agent_id: str
    kind: str
    """`blocker`, `drift` or `message`."""
    text: str


def of_run(store: Store, run_id: str, after_id: int = 0) -> list[Alert]:
    """Oldest first."""
    with store.read() as tx:
        return _select(tx, "cast_id = ? AND id > ?", run_id, after_id)


def of_agent(tx: Transaction, agent: Agent) -> list[Alert]:
    """Since it last registered."""
    return _select(tx, "actor = ? AND ts >= ?", agent.id, agent.registered_at)


def _select(tx: Transaction, condition: str, *values: Value) -> list[Alert]:
    condition = f"{condition} AND source = 'bus' AND type IN ('broadcast', 'drift_report', 'message')"
    return [
        Alert(e.id, e.ts, e.actor, *alert)
        for e in events.select(tx, condition, *values)
        if (alert := _as_alert(e))
    ]


def _as_alert(event: events.Event) -> tuple[str, str] | None:
    """Its kind and text, if it is an alert."""
    payload = event.payload
    if event.type == "broadcast" and payload["event_type"] == "blocker":
        return "blocker", _summary(payload["body"])
    if event.type == "message" and event.actor != MAIN:
        return "message", f"to {payload['to_clone_id']}: {_summary(payload['body'])}"
    if event.type == "drift_report" and payload["score"] > HIGH_DRIFT:
        blocked = count(payload["measured"]["blocked_edits"], "blocked edit")
        changed = count(payload["measured"]["files_changed"], "file")
        seen = f"abreast saw {blocked}, {changed} changed"
        return "drift", f"drift {payload['score']:g}: {one_line(payload['evidence'])} ({seen})"
    return None


def _summary(body: dict[str, object]) -> str:
    texts = {k: v if isinstance(v, str) else json.dumps(v, ensure_ascii=False) for k, v in body.items()}
    parts = texts.values() if len(texts) == 1 else [f"{key}: {text}" for key, text in texts.items()]
    return one_line("; ".join(parts), 300) or "(no details)"
