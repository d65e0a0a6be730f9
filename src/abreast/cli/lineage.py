"""`abreast lineage`: everyone who has claimed an item."""

import click

from abreast.cli import _bus
from abreast.cli._options import json_option


@click.command("lineage")
@click.argument("item")
@json_option
def command(item: str, as_json: bool) -> None:
    """Show who has claimed a piece of work, and how each claim ended.

    \b
    abreast lineage csv-export
    """
    from abreast.bus import commands
    from abreast.views.text.board import lineage_text

    found = _bus.perform(commands.show_lineage, item)
    _bus.show(found, as_json, lambda: lineage_text(found))
