"""`abreast postmortem`: what happened to each agent."""

import click

from abreast.cli import _bus
from abreast.cli._looking import json_option


@click.command("postmortem")
@click.argument("clone", metavar="[AGENT]", required=False)
@click.option("--cast", "run", metavar="RUN", help="Only the agents of this run.")
@json_option
def command(clone: str | None, run: str | None, as_json: bool) -> None:
    """Show what happened to an agent, with no message or other free text.

    That is its timeline, reaped locks, blocked edits, drift, missed acks, fragility and cause of death.
    AGENT is a name on the bus, or any unique start of a unit's label. Without one, it shows the 20 that
    ended last, the latest on top, and then those that live.

    \b
    abreast postmortem
    abreast postmortem auth --json
    """
    from abreast.bus import commands
    from abreast.views.text.postmortem import postmortem_text

    found = _bus.perform(commands.show_postmortems, clone and _bus.whole_name(clone, run), run)
    texts = (postmortem_text(each, whole=clone is not None) for each in (found if run else found[::-1]))
    _bus.show({"clones": found}, as_json, lambda: "\n\n".join(texts) or "No agent has been on the bus.")
