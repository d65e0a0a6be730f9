import click

from abreast.cli._looking import json_option


@click.command("stats")
@json_option
def command(as_json: bool) -> None:
    """Show each agent's track record in this repository.

    For each agent and model, over all runs: its units, its merges at the first try, its false claims of a
    pass, its held changes to tests, its scope faults, and the cost and time for each merge.

    \b
    Examples:
      abreast stats
      abreast stats --json
    """
    from pathlib import Path

    from abreast.git.command import top_level
    from abreast.views import stats
    from abreast.views.text import terminal

    root = top_level(Path.cwd())
    found = stats.of_repository(".", str(root) if root else None)
    if as_json:
        terminal.echo_json(found)
    elif found.agents:
        terminal.echo("\n".join(stats.table(found)))
    else:
        click.echo("No agent has worked here yet. Start one with `abreast run`.", err=True)
