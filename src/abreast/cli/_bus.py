"""What the commands of the bus share."""

import os
from collections.abc import Callable
from contextlib import suppress
from typing import TYPE_CHECKING, TypeVar, get_type_hints

import click

if TYPE_CHECKING:
    from abreast.store import Store

Result = TypeVar("Result")


def store() -> "Store":
    from abreast.store import open_store, repository_location

    return click.get_current_context().with_resource(open_store(repository_location()))


def perform(command: Callable[..., Result], *arguments: object) -> Result:
    """One of `bus.commands`, on the store or through a run's gateway."""
    from msgspec import convert

    from abreast import rpc
    from abreast.operations import Context
    from abreast.store.location import gateway_location

    if location := gateway_location():
        answer = rpc.call(location, command.__name__, *arguments)
        result: Result = convert(answer, get_type_hints(command)["return"])
        return result
    # The caller is main, unless it is an agent on the bus that runs the command.
    return command(Context(store(), os.environ.get("ABREAST_CLONE") or None), *arguments)


def whole_name(name: str, run: str | None = None) -> str:
    """A name on the bus as it is, or else the one label that starts with it, in this run or the latest."""
    from abreast.bus import Refusal, board
    from abreast.runner.state import runs
    from abreast.store.location import gateway_location

    if gateway_location():
        return name  # The runs' records are out of reach there.
    with store().read() as tx:
        run_id = board.run_named(tx, run) if run else None
        with suppress(Refusal):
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
