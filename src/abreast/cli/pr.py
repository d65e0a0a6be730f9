from typing import TYPE_CHECKING, Any, NoReturn

import click

from abreast.cli import _options, _running, _tasks

if TYPE_CHECKING:
    from abreast.pulls.pushing import Options
    from abreast.runner.engine.owner import OwnedRun


@click.command("pr")
@_options.run_argument
@click.option("--each", is_flag=True, help="One pull request for each unit. The run remembers this.")
@click.option("--draft", is_flag=True, help="Open them as drafts.")
@click.option("--push-only", is_flag=True, help="Push, but open no pull request. Works with any remote.")
@click.option("--sync", is_flag=True, help="First have agents address review comments and failed checks.")
@_tasks.trust_option
@click.option(
    "--into", metavar="BRANCH", help="The branch that the pull request targets. [default: the run's base]"
)
@click.option("--partial", is_flag=True, help="Push what has merged, even if other units have not.")
@click.option("--unverified", is_flag=True, help="Push the work even though no gate has tested it.")
@_options.message_option
@_options.json_option
def command(run: str | None, sync: bool, trusted: tuple[str, ...], as_json: bool, **choices: Any) -> None:
    """Push a run's result, and open or update its pull requests.

    It uses your own gh, tea or glab. Commits have exactly the trees that were verified, pass your commit-msg
    hook, and are signed if your git config says so. It never pushes over someone else's commits.

    \b
    Examples:
      abreast pr
      abreast pr --each --draft
      abreast pr --sync
    """
    from abreast.pulls.pushing import Options

    options = Options(**choices)
    if options.push_only and (options.draft or sync):
        raise click.UsageError("--push-only opens no pull request, so it can't go with --draft or --sync.")
    if trusted and not sync:
        raise click.UsageError("--trust goes with --sync.")
    with _running.owning(run) as owned:
        if sync:
            _sync(owned, options, trusted, as_json)
        with _running.showing_progress(owned):
            refusal = _running.try_to_push(owned, options)
    _running.print_next_step(owned, as_json, refusal)


def _sync(run: "OwnedRun", options: "Options", trusted: tuple[str, ...], as_json: bool) -> NoReturn:
    from abreast.pulls import feedback

    found = feedback.read(run, trusted)
    for each in found:
        click.echo("\n".join(feedback.lines(each)), err=True)
    with _running.showing_progress(run):
        feedback.work_on(run, found)
        partial = options.partial or feedback.is_ready_but_for_idle_revisions(run.state)
        refusal = (
            None if run.stopping.is_set() else _running.try_to_push(run, options._replace(partial=partial))
        )
    _running.report_and_exit(run, as_json, refusal)
