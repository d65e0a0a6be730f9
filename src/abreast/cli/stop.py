import click

from abreast.cli import _running


@click.command("stop")
@_running.run_argument
@_running.json_option
def command(run: str | None, as_json: bool) -> None:
    """End a run's agents, and save their work.

    `abreast resume` goes on from there.

    \b
    Example:
      abreast stop
    """
    from abreast.runner.commands.stop import stop
    from abreast.runner.report import report
    from abreast.runner.state import runs
    from abreast.views.text.report import print_report

    with _running.refusals_as_json(as_json), runs.opened(run) as (store, run_id):
        stop(store, run_id)
        print_report(report(runs.load(store, run_id)), as_json=as_json)
