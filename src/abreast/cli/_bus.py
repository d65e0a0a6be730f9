"""What the commands of the bus share."""

import os
from collections.abc import Callable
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


def show(record: object, as_json: bool, text: Callable[[], str]) -> None:
    import json

    from msgspec import to_builtins

    click.echo(json.dumps(to_builtins(record), indent=2) if as_json else text())
