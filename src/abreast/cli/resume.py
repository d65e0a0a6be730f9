from collections.abc import Callable
from functools import partial
from typing import Any

import click

from abreast.cli import _complete, _options, _running


def _for_units(
    name: str, help: str, metavar: str = "LABEL"
) -> Callable[[_options.Command], _options.Command]:
    return click.option(name, multiple=True, metavar=metavar, shell_complete=_complete.labels, help=help)


@click.command("resume")
@_options.run_argument
@_for_units("--answer", "Answer a blocked unit's question, and let it continue.", "LABEL=TEXT")
@_for_units("--retry", "Give a unit another try.")
@_for_units("--skip", "Continue without a unit and those that need it. Its work stays on its branch.")
@_for_units("--accept", "Waive a unit's block: tests_changed, flaky, unread, rejected or unreviewed.")
@_for_units("--verify", "Verify what you finished by hand, and start no agent for it.")
@click.option(
    "--plan",
    "path",
    type=click.Path(readable=False, allow_dash=True),
    help="A corrected plan, with the same units.",
)
@click.option("--setup", multiple=True, metavar="CMD", help="Replace the run's setup. `none` clears it.")
@click.option(
    "--gate", multiple=True, metavar="CMD", help="Replace the gates that aren't hidden. `none` clears all."
)
@click.option("--copy", multiple=True, metavar="PATH", help="Also copy this ignored file into each worktree.")
@click.option("--usd", type=_options.Dollars(), help="A new limit on what the run may cost.")
@_options.sandbox_option
@_options.workers_options
@_options.keep_going_option
@_options.wait_option
@_options.json_option
def command(run: str | None, path: str | None, as_json: bool, **given: Any) -> None:
    """Decide on a blocked unit, or continue after Ctrl-C or a crash.

    A run that is still going takes your decision at once.

    A unit that is done never runs again. Edits that you made in a unit's worktree are saved, and
    verified like any work. RUN is the latest unless you name one. A unique prefix of a LABEL is enough.

    \b
    Examples:
      abreast resume --retry search
      abreast resume --answer billing="Use the sandbox account"
      abreast resume --setup "npm ci"
    """
    from abreast.plan.load import load_plan
    from abreast.plan.options import listed
    from abreast.plan.settings_file import changed_since
    from abreast.runner.commands.corrections import corrected, repos_to_correct
    from abreast.runner.commands.overrides import with_copies, with_sandbox, with_workers
    from abreast.runner.state import runs
    from abreast.runner.state.events import Decided
    from abreast.runner.state.records import RunState
    from abreast.text import plain, some

    typed_answers = []
    for answer in given["answer"]:
        label, _, text = answer.partition("=")
        if not text.strip():
            raise click.UsageError('An answer is LABEL=TEXT, such as --answer billing="Use version 2".')
        typed_answers.append((label.strip(), text))

    def decisions(state: RunState) -> Decided:
        whole = partial(runs.whole_label, state)
        answers: dict[str, str] = {}
        for start, text in typed_answers:
            label = whole(start)
            answers[label] = f"{answers[label]}\n\n{text}" if label in answers else text
        plan = load_plan(path, correcting=state.plan, workers=given["workers"]) if path else None
        if given["copy"]:
            plan = with_copies(plan or state.plan, given["copy"])
        if given["sandbox"]:
            plan = with_sandbox(plan or state.plan, given["sandbox"])
        if given["workers"] is not None or given["allow_plain_tcp"]:
            plan = with_workers(plan or state.plan, given["workers"], given["allow_plain_tcp"])
        setup, gates = listed("--setup", given["setup"]), listed("--gate", given["gate"])
        repos = repos_to_correct(state)
        if setup is None and gates is None and (changed := changed_since(state.plan.settings_files)):
            click.echo(
                f"The run keeps the settings that it began with, and not those now in {plain(some(changed))}."
                " To change them, use --setup, --gate, --copy, or keys in a plan given with --plan.",
                err=True,
            )
        elif (setup, gates) != (None, None) and len(repos) < len(state.plan.bases):
            click.echo(
                f"The new commands are only for {plain(some(repos))}, where the old ones failed.", err=True
            )
        return Decided(
            answers=answers,
            retry=tuple(map(whole, given["retry"])),
            skip=tuple(map(whole, given["skip"])),
            accept=tuple(map(whole, given["accept"])),
            plan=corrected(state.plan, plan, repos, setup, gates, given["usd"]),
            verify=tuple(map(whole, given["verify"])),
            keep_going=given["keep_going"],
        )

    _running.send_request(run, decisions, as_json, wait=given["wait"])
