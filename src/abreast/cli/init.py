import sys
from pathlib import Path

import click

from abreast.agents import BUILT_IN, installed


@click.command("init")
@click.option(
    "--agent",
    "agents",
    multiple=True,
    type=click.Choice([*BUILT_IN, "none"]),
    help="Register the MCP server and skills with this agent; may be repeated. Default: those installed.",
)
@click.option("-y", "--yes", is_flag=True, help="Make the changes without asking.")
@click.option("--dry-run", is_flag=True, help="Show the changes, and make none.")
def command(agents: tuple[str, ...], yes: bool, dry_run: bool) -> None:
    """Set this repository up: its settings, a starter plan, and your agents.

    Writes abreast.yaml, with setup and gates proposed from the project's files, and plan.yaml. Registers
    abreast's MCP server and three skills with the agents you pick, in this repository only. It shows the
    changes first, keeps your settings, and changes nothing the second time.

    \b
    Example:
      abreast init --agent claude --agent codex --yes
    """
    from abreast.errors import InvalidInput
    from abreast.onboarding.init import prepare
    from abreast.text import count

    chosen = [name for name in agents or installed() if name != "none"]
    can_ask = sys.stdin.isatty()
    if not agents and can_ask and not (yes or dry_run):
        chosen = [
            name for name in BUILT_IN if click.confirm(f"Register with {name}?", default=name in chosen)
        ]
    changes = prepare(Path.cwd(), chosen)
    click.echo(changes.describe())
    if not changes.pending:
        click.echo("\nNothing to change.")
    elif not dry_run:
        if not yes and not can_ask:
            raise InvalidInput("Nothing was changed, since there is no terminal to ask at. Add --yes.")
        if not yes:
            click.confirm("\nMake these changes?", default=True, abort=True)
        changes.apply()
        click.echo(f"\nWrote {count(len(changes.pending), 'file')}.")
        click.echo("\n".join(changes.next_steps))
    changes.raise_for_failures()
