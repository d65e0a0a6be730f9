"""The clone or cast that a person means by a name."""

from abreast.bus import clones, main
from abreast.bus.clones import DEAD, Clone
from abreast.bus.refusals import Refusal
from abreast.errors import InvalidInput
from abreast.store import Transaction
from abreast.text import one_line, some


def clone_named(tx: Transaction, name: str, cast_id: str | None = None) -> Clone:
    """By its id or a unit's label. The living go before the dead, an id before a label, then the latest."""
    fitting = [
        clone
        for clone in clones.select(tx, "cast_id = COALESCE(?, cast_id)", cast_id)
        if clone.id in (name, main.clone_id(clone.cast_id, name))
    ]
    if fitting:
        return max(fitting, key=lambda clone: (clone.state != DEAD, clone.id == name, clone.registered_at))
    where = f" in the cast {one_line(cast_id)}" if cast_id else ""
    present = some([clone.id for clone in clones.alive(tx)], 8) or "nobody"
    raise Refusal("not_found", f"There is no clone {one_line(name, 64)}{where}. On the bus now: {present}.")


def cast_named(tx: Transaction, name: str) -> str:
    """As for a run: by its id, or the start or end of that."""
    casts = sorted(cast for (cast,) in tx.all("SELECT DISTINCT cast_id FROM bus_clones"))
    fitting = [name] if name in casts else [c for c in casts if c.startswith(name) or c.endswith(name)]
    if len(fitting) > 1:
        raise InvalidInput(f"`{one_line(name)}` could be {one_line(some(fitting))}. Say which.")
    if not fitting:
        raise Refusal("not_found", f"There is no cast {one_line(name)}. Leave out --cast to see them all.")
    return str(fitting[0])
