"""`abreast refresh`: tell every agent something, and have each ack its contract again."""

import click

from abreast.cli import _bus
from abreast.cli._looking import json_option


@click.command("refresh")
@click.argument("text", nargs=-1, required=True)
@json_option
def command(text: tuple[str, ...], as_json: bool) -> None:
    """Tell every agent something, and have each ack its contract again.

    It reaches every live agent of every run, so it must hold for all of them. To change one agent's task or
    scope, use `abreast contract`. TEXT may also be a JSON object.

    \b
    abreast refresh "Add no new dependencies."
    """
    from abreast.bus import commands

    sent = _bus.perform(commands.refresh, " ".join(text))
    _bus.show(sent, as_json, lambda: "Sent. Each live agent must ack its contract before its next edit.")
