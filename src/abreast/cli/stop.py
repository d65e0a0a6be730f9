import click

from abreast.cli import _complete, _options, _running


@click.command("stop")
@_options.run_argument
@click.option("--unit", metavar="LABEL", shell_complete=_complete.labels, help="Stop only this unit.")
@_options.json_option
def command(run: str | None, unit: str | None, as_json: bool) -> None:
    """End a run's agents, and save their work.

    `abreast resume` continues from there. A unit stopped with --unit waits until you resume it with
    `--retry`, `--verify` or `--skip`.

    \b
    Examples:
      abreast stop
      abreast stop --unit search
    """
    from abreast.runner.commands.steer import refuse_inside
    from abreast.runner.commands.stop import stop
    from abreast.runner.report import report
    from abreast.runner.state import runs
    from abreast.runner.state.events import Halted
    from abreast.views.text.report import print_report

    if unit is not None:
        _running.send_request(run, lambda state: Halted(runs.whole_label(state, unit), "stop"), as_json)
        return
    with runs.opened(run) as (store, run_id):
        refuse_inside(run_id)
        stop(store, run_id)
        print_report(report(runs.load(store, run_id)), as_json=as_json)
