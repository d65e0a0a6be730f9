"""`abreast message`: write to one agent."""

import click

from abreast.cli import _bus
from abreast.cli._options import json_option


@click.command("message")
@click.argument("clone", metavar="AGENT")
@click.argument("text", nargs=-1, required=True)
@json_option
def command(clone: str, text: tuple[str, ...], as_json: bool) -> None:
    """Send a message to an agent, which reads it after its next tool call.

    AGENT is a name from `abreast board`, or a unique prefix of a unit's label.
    TEXT may also be a JSON object.

    \b
    abreast message auth "Keep the old endpoint; mobile still calls it."
    """
    from abreast.bus import commands

    name = clone if clone == "main" else _bus.whole_name(clone)
    sent = _bus.perform(commands.message, name, " ".join(text))
    _bus.show(sent, as_json, lambda: f"Sent to {sent.event.payload['to_clone_id']}.")
