from pathlib import Path
from typing import Any

import click

from abreast.cli import _options, _running


@click.command("verify")
@click.argument("refs", metavar="REF...", nargs=-1, required=True)
@click.option("--base", metavar="REF", help="The branch to merge them with. Its abreast.yaml sets the rules.")
@click.option("--allow-test-changes", is_flag=True, help="The branches may change tests and snapshots.")
@click.option("--gate", "gates", multiple=True, metavar="CMD", help="Replaces the base's gates.")
@click.option("--setup", multiple=True, metavar="CMD", help="Replaces the base's setup.")
@_options.sandbox_option
@click.option("--land", is_flag=True, help="If all pass, move the base's branch to the result.")
@_options.landing_options
@_options.json_option
def command(
    refs: tuple[str, ...],
    land: bool,
    into: str | None,
    partial: bool,
    unverified: bool,
    as_json: bool,
    **options: Any,
) -> None:
    """Check branches that were made anywhere, and start no agent.

    They are merged with the base and each other, and must pass your gates in a clean tree, with the tests
    protected. The base is the checked-out branch, or the main branch if you are verifying that one.
    Exits with 0 (ready), 1 (blocked), 2 (refused) or 130 (interrupted).

    \b
    Examples:
      abreast verify login search --land
      abreast verify HEAD --base origin/main --gate "npm test"
    """
    final_step = _running.landing(land, into, partial, unverified)

    from abreast.plan.from_branches import plan_from_branches
    from abreast.runner.commands.overrides import with_sandbox

    sandbox = options.pop("sandbox")
    plan = plan_from_branches(refs, folder=Path.cwd(), **options)
    _running.run_and_exit(with_sandbox(plan, sandbox), final_step, as_json)
