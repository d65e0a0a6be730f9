"""What the commands of the bus share."""

import os
from collections.abc import Callable
from contextlib import suppress
from typing import TYPE_CHECKING

import click

if TYPE_CHECKING:
    from abreast.operations import Context
    from abreast.store import Store


def store() -> "Store":
    from abreast.store import open_store, repository_location

    return click.get_current_context().with_resource(open_store(repository_location()))


def caller() -> "Context":
    """Main, unless it is an agent on the bus that runs the command."""
    from abreast.operations import Context

    return Context(store(), os.environ.get("ABREAST_CLONE") or None)


def run_named(store: "Store", name: str | None) -> str | None:
    from abreast.bus import board

    with store.read() as tx:
        return board.run_named(tx, name) if name else None


def whole_name(store: "Store", name: str, run_id: str | None = None) -> str:
    """A name on the bus as it is, or else the one label that starts with it, in this run or the latest."""
    from abreast.bus import Refusal, board
    from abreast.runner.state import runs

    with suppress(Refusal), store.read() as tx:
        board.agent_named(tx, name, run_id)
        return name
    # The run's labels, not the bus's: `api` must not reach `api-docs` only because `api` has yet to start.
    link = next((link for link in runs.links() if run_id in (None, link.run_id)), None)
    if link is None:
        return name
    with runs.opened(link.run_id) as (run_store, _):
        state = runs.load(run_store, link.run_id)
    return runs.whole_label(state, name) if any(label.startswith(name) for label in state.units) else name


def show(record: object, as_json: bool, text: Callable[[], str]) -> None:
    import json

    from msgspec import to_builtins

    click.echo(json.dumps(to_builtins(record), indent=2) if as_json else text())
