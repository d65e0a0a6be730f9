"""`abreast postmortem`: what happened to each agent."""

import click

from abreast.cli import _bus
from abreast.cli._options import json_option


@click.command("postmortem")
@click.argument("clone", metavar="[AGENT]", required=False)
@click.option("--cast", "run", metavar="RUN", help="Only the agents of this run.")
@json_option
def command(clone: str | None, run: str | None, as_json: bool) -> None:
    """Show what happened to an agent, and why it ended.

    It lists a timeline, expired locks, denied edits, reports of straying from the task, and contracts that
    were never acknowledged. Messages and other free text are left out. AGENT is a name from `abreast board`,
    or a unique prefix of a unit's label. Without one, it shows the 20 agents that ended last, newest first,
    and then those still running.

    \b
    abreast postmortem
    abreast postmortem auth --json
    """
    from abreast.bus import commands
    from abreast.views.text.postmortem import postmortem_text

    found = _bus.perform(commands.show_postmortems, clone and _bus.whole_name(clone, run), run)
    texts = (postmortem_text(each, whole=clone is not None) for each in (found if run else found[::-1]))
    _bus.show({"clones": found}, as_json, lambda: "\n\n".join(texts) or "No agent has been on the bus.")
