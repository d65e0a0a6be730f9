import click

from abreast.cli import _complete, _options, _running


@click.command("pick")
@click.argument("label", shell_complete=_complete.labels)
@click.argument("number", metavar="N", type=int)
@_options.run_option
@_options.json_option
def command(label: str, number: int, run: str | None, as_json: bool) -> None:
    """Merge candidate N of a best-of unit instead of the winner.

    It is verified and merged like any work, and the other units are verified again with it. The work that it
    replaces stays on a branch. If the candidates disagreed and the winner is right, pick the winner.

    \b
    Example:
      abreast diff parser.2
      abreast pick parser 2
    """
    from abreast.runner.state import runs
    from abreast.runner.state.events import Picked

    _running.send_request(run, lambda state: Picked(runs.whole_label(state, label), number), as_json)
