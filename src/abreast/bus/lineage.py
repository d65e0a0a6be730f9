"""Everyone who has claimed an item, from the event log."""

from msgspec import Struct

from abreast.bus import Refusal, claims
from abreast.store import Store, events, leases
from abreast.text import some


class Step(Struct):
    ts: int
    clone_id: str
    cast_id: str
    what: str
    """`claimed`, `extended`, `released`, `freed` (its holder ended) or `reaped`."""


class Lineage(Struct):
    item: str
    holder: str | None
    steps: list[Step]


def lineage(store: Store, item: str) -> Lineage:
    with store.read() as tx:
        logged = events.select(tx, "source = 'bus' AND type IN ('claim', 'release', 'claim_reap')")
        live = leases.select(tx, "kind = ? AND name = ? AND expires_at > ?", claims.CLAIM_KIND, item, tx.now)
    steps: list[Step] = []
    for event in logged:
        if event.payload["item"] == item and event.payload.get("held", True):
            steps.append(Step(event.ts, event.actor, event.cast_id, _what(event, steps)))
    if not steps:
        latest = list(dict.fromkeys(e.payload["item"] for e in reversed(logged) if e.type == "claim"))
        hint = f" The latest claims were on: {some(latest, 5)}." if latest else ""
        raise Refusal("not_found", f"Nobody has claimed {item}.{hint}")
    return Lineage(item, live[0].holder if live else None, steps)


def _what(event: events.Event, before: list[Step]) -> str:
    if event.type == "claim":
        return "extended" if before and before[-1].what in ("claimed", "extended") else "claimed"
    if event.type == "release":
        return "freed" if "reason" in event.payload else "released"
    return "reaped"
