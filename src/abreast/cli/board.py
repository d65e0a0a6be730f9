"""`abreast board`: who holds what."""

import click

from abreast.cli import _bus
from abreast.cli._options import json_option


@click.command("board")
@click.option("--cast", "run", metavar="RUN", help="Only the agents of this run.")
@json_option
def command(run: str | None, as_json: bool) -> None:
    """Show the agents at work, and the locks and claims that each holds.

    Below that come their latest blockers and messages, and reports of straying from a task.

    \b
    abreast board
    """
    from abreast.bus import commands
    from abreast.views.text.board import board_text

    found = _bus.perform(commands.show_board, run)
    _bus.show(found, as_json, lambda: board_text(found))
