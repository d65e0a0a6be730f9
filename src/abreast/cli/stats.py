import click

from abreast.cli._options import json_option


@click.command("stats")
@json_option
def command(as_json: bool) -> None:
    """Show each agent's track record in this repository.

    For each agent and model, over all runs: how many units it was given and merged, and how many at the first
    try; how often it claimed that a failing gate had passed, was blocked for changing tests, or wrote outside
    its scope; and the cost and time for each merge.

    \b
    Examples:
      abreast stats
      abreast stats --json
    """
    from pathlib import Path

    from abreast.git.command import top_level
    from abreast.views import stats
    from abreast.views.text import terminal
    from abreast.views.text.stats import table

    root = top_level(Path.cwd())
    found = stats.of_repository(".", str(root) if root else None)
    if as_json:
        terminal.echo_json(found)
    elif found.agents:
        terminal.echo("\n".join(table(found)))
    else:
        click.echo("No agent has worked here yet. Start one with `abreast run`.", err=True)
