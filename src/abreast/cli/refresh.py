"""`abreast refresh`: tell every agent something, and have each ack its contract again."""

import click

from abreast.cli import _bus
from abreast.cli._options import json_option


@click.command("refresh")
@click.argument("text", nargs=-1, required=True)
@json_option
def command(text: tuple[str, ...], as_json: bool) -> None:
    """Send an instruction to every running agent.

    It reaches the agents of every run, so it must apply to all of them. Each must acknowledge its contract
    again before its next edit. To change one agent's task or scope, use `abreast contract`. TEXT may also be
    a JSON object.

    \b
    abreast refresh "Add no new dependencies."
    """
    from abreast.bus import commands

    sent = _bus.perform(commands.refresh, " ".join(text))
    _bus.show(sent, as_json, lambda: "Sent. Each live agent must ack its contract before its next edit.")
