import sys

import click

from abreast.cli._options import json_option, run_argument


@click.command("status")
@run_argument
@click.option("-w", "--watch", is_flag=True, help="Show it live until it ends. Ctrl-C leaves it running.")
@json_option
def command(run: str | None, watch: bool, as_json: bool) -> None:
    """Show the state of a run, during or after it.

    RUN is a run's id, or its first or last characters; by default, this repository's latest run. The exit
    code is 0 whatever the run's outcome.

    \b
    Examples:
      abreast status
      abreast status --watch
      abreast status --json | jq -r .outcome
    """
    from abreast.runner.report import report
    from abreast.runner.state import runs
    from abreast.views.commands import naming_the_run
    from abreast.views.text.report import print_report

    with runs.opened(run) as (store, run_id):
        if watch:
            from abreast.views.live.watch import watch_to_the_end

            try:
                watch_to_the_end(store, run_id)
            except KeyboardInterrupt:
                sys.exit(130)
        state = runs.load(store, run_id)
    print_report(naming_the_run(report(state)) if run else report(state), as_json=as_json, state=state)
