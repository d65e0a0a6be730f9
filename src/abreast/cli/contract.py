"""`abreast contract`: see or change what an agent may do."""

import click

from abreast.cli import _bus
from abreast.cli._options import json_option


@click.command("contract")
@click.argument("clone", metavar="AGENT")
@click.option("--writes", multiple=True, metavar="PATH", help="Replace the paths it may change. Repeatable.")
@click.option(
    "--forbid",
    multiple=True,
    metavar="PATH",
    help="Replace the paths it must not change. Repeatable; '' clears the list.",
)
@click.option(
    "--max-files",
    type=click.IntRange(-1),
    metavar="N",
    help="How many files it may change. 0 is read-only; -1 is no limit.",
)
@click.option("--task", help="Replace its task.")
@click.option("--hint", help="Advice on how to do the task.")
@json_option
def command(
    clone: str,
    writes: tuple[str, ...],
    forbid: tuple[str, ...],
    max_files: int | None,
    task: str | None,
    hint: str | None,
    as_json: bool,
) -> None:
    """Show or change an agent's task, and the paths it may edit.

    AGENT is a name from `abreast board`, or a unique prefix of a unit's label. Settings that you leave out
    are kept. After a change, its edits are denied until it has acknowledged the new contract.

    \b
    abreast contract auth
    abreast contract auth --writes src/auth --writes tests/auth --max-files 10
    """
    from abreast.bus import agents, commands
    from abreast.views.text.board import contract_text

    changes = {key: text for key, text in (("task", task), ("approach_hint", hint)) if text is not None}
    scope: dict[str, object] = {"allowed_paths": writes} if writes else {}
    if forbid:
        scope["forbidden_paths"] = [path for path in forbid if path]
    if max_files is not None:
        scope["max_files_changed"] = None if max_files < 0 else max_files
    stored, run_id = _bus.perform(commands.contract, _bus.whole_name(clone), changes, scope)
    _bus.show({"stored": stored}, as_json, lambda: contract_text(stored))
    if scope and run_id != agents.DEFAULT_RUN:
        click.echo("abreast: a run still judges a unit's work by the `writes` of its plan.", err=True)
