"""The bus: who is on it, what they hold, what happened, and each agent's post-mortem."""

import json
from typing import Any

from starlette.responses import Response

from abreast.bus.board import board
from abreast.bus.postmortem import postmortems
from abreast.serve.dashboard.site import Visit
from abreast.store import Store, events
from abreast.text import one_line
from abreast.views.words import CAUSES_OF_DEATH

_EVENTS = 50
_PAIRS = 8
_KNOWN = ("clone_id", "cast_id")
_NEWS = "source = 'bus' AND type NOT IN ('heartbeat', 'renew_lock')"


def whole(visit: Visit) -> Response:
    return visit.page("bus.html", **_contents(visit, visit.store, None))


def of_run(visit: Visit) -> Response:
    return visit.page("run_bus.html", run=visit.run, **_contents(visit, visit.run_store, visit.run.id))


def _contents(visit: Visit, store: Store, run_id: str | None) -> dict[str, Any]:
    before = visit.number("before")
    in_run, values = ("AND cast_id = ?", [run_id]) if run_id else ("", [])
    newest = f"id IN (SELECT id FROM events WHERE {_NEWS} AND id < ? {in_run} ORDER BY id DESC LIMIT ?)"
    with store.read() as tx:
        found = events.select(tx, newest, 2**62 if before is None else before, *values, _EVENTS + 1)[::-1]
    return {
        "board": board(store, run_id),
        "postmortems": postmortems(store, run_id=run_id)[::-1],
        "events": found[:_EVENTS],
        "older": found[_EVENTS - 1].id if len(found) > _EVENTS else None,
        "is_latest": before is None,
        "pairs": _pairs,
        "CAUSES_OF_DEATH": CAUSES_OF_DEATH,
    }


def _pairs(payload: dict[str, Any]) -> list[tuple[str, str]]:
    """What a payload says, with the keys of an object in it brought up a level."""
    flat: dict[str, Any] = {}
    for name, value in payload.items():
        flat |= value if isinstance(value, dict) else {name: value}
    said = [
        (name, value) for name, value in flat.items() if name not in _KNOWN and value not in (None, "", [])
    ]
    return [
        (one_line(name, 40), one_line(value if isinstance(value, str) else json.dumps(value), 240))
        for name, value in said[:_PAIRS]
    ]
