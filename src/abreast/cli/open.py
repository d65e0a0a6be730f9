import click

from abreast.cli import _complete, _options, _running


@click.command("open")
@click.argument("label", shell_complete=_complete.labels)
@_options.run_option
def command(label: str, run: str | None) -> None:
    """Take over a unit: join its agent's conversation, in its worktree.

    An agent that is still at work is stopped first. When you leave, what you changed is verified and merged
    like any work. If you changed nothing, an unfinished unit waits for `abreast resume --retry LABEL`.

    \b
    Example:
      abreast open search
    """
    from abreast.runner.commands.take_over import take_over
    from abreast.runner.state import runs

    with runs.opened(run) as (store, run_id):
        label = runs.whole_label(runs.load(store, run_id), label)
        decided = take_over(store, run_id, label, lambda text: click.echo(text, err=True))
    if decided:
        _running.send_request(run_id, lambda _: decided, as_json=False)
    else:
        click.echo(f"You changed nothing. To let its agent go on: abreast resume --retry {label}")
