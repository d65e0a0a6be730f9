import click

from abreast.cli import _complete, _options, _running


@click.command("drop")
@click.argument("label", shell_complete=_complete.labels)
@click.option("--cascade", is_flag=True, help="Also drop the units that need it.")
@_options.run_option
@_options.json_option
def command(label: str, cascade: bool, run: str | None, as_json: bool) -> None:
    """Take a unit out of a run, merged or not.

    The other units are merged and verified again without it, and one that then fails waits for you.
    The dropped work stays on its branch. What has landed can't be dropped.

    \b
    Example:
      abreast drop invoices
    """
    from abreast.runner.state import refusals, runs
    from abreast.runner.state.events import Halted
    from abreast.runner.state.records import RunState

    said: list[str] = []

    def removal(state: RunState) -> Halted:
        whole = runs.whole_label(state, label)
        for each in refusals.with_dependants(state, whole):
            branch = state.units[each].changeset.branch
            said.append(f"Dropped {each}." + (f" Its work stays on {branch}." if branch else ""))
        return Halted(whole, "drop", cascade)

    _running.send_request(run, removal, as_json)
    click.echo("\n".join(said), err=as_json)
