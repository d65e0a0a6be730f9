"""What the commands that own a run have in common."""

import json
import math
import re
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any, NoReturn, TypeVar

import click

from abreast.cli import _complete
from abreast.errors import AbreastError, InvalidInput
from abreast.text import one_line, plain

if TYPE_CHECKING:
    from abreast.plan.model import Plan, Sandbox
    from abreast.pulls.pushing import Options
    from abreast.runner.engine.owner import OwnedRun
    from abreast.runner.report import Report
    from abreast.runner.state.events import Request
    from abreast.runner.state.records import RunState

Command = TypeVar("Command", bound=Callable[..., Any])
Ending = Callable[["OwnedRun"], AbreastError | None]
"""What to do with a run's result, such as landing it. It returns why it could not."""

json_option = click.option("--json", "as_json", is_flag=True, help="Print the report as one JSON object.")
run_argument = click.argument("run", required=False, shell_complete=_complete.runs)
run_option = click.option(
    "--run", metavar="RUN", shell_complete=_complete.runs, help="The run to act on. [default: the latest run]"
)
wait_option = click.option(
    "--wait", is_flag=True, help="When only blocked units are left, wait for your decision instead of ending."
)
keep_going_option = click.option(
    "--keep-going", is_flag=True, help="After a unit fails, still start those that do not need it."
)
sandbox_option = click.option(
    "--sandbox",
    type=click.Choice(["auto", "strict", "off"]),
    help="What agents and gates may write to. Overrides the `sandbox` setting.",
)


class Dollars(click.FloatRange):
    name = "amount"

    def __init__(self) -> None:
        super().__init__(0, 1e6, min_open=True)

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> float:
        value = value.removeprefix("$") if isinstance(value, str) else value
        amount: float = super().convert(value, param, ctx)
        if math.isnan(amount):
            self.fail(f"{value!r} is not a valid amount.", param, ctx)
        return amount


def copying_too(plan: "Plan", patterns: Sequence[str]) -> "Plan":
    """The plan with `--copy` added. A pattern that finds nothing is a typo, which would cost a whole run."""
    from abreast.globs import Scope
    from abreast.plan.options import listed
    from abreast.runner.execution.copying import files_to_copy

    if not patterns:
        return plan
    if not listed("--copy", patterns):
        return plan.with_settings([base.repo for base in plan.bases], copy=())
    repos = [Path(base.repo) for base in plan.bases if base.commit]
    relative = [pattern.lstrip("/") for pattern in patterns]
    for typed, pattern in zip(patterns, relative, strict=True):
        scope = Scope(pattern)
        if not any(scope.covers(path) for repo in repos for path in files_to_copy(repo, [pattern])):
            raise InvalidInput(
                f"`--copy {one_line(typed)}` matches no ignored or untracked file. Give its path from the"
                " root of the repository. Committed files are in every worktree already."
            )
    for base in plan.bases:
        copy = dict.fromkeys((*plan.settings(base.repo).copy, *relative))
        plan = plan.with_settings([base.repo], copy=tuple(copy))
    return plan


def with_sandbox(plan: "Plan", sandbox: "Sandbox | None") -> "Plan":
    from msgspec.structs import replace

    return replace(plan, sandbox=sandbox or plan.sandbox)


plain_tcp_option = click.option(
    "--allow-plain-tcp",
    is_flag=True,
    help="Allow an unencrypted tcp:// connection to a scheduler on another machine.",
)


def workers_options(command: Command) -> Command:
    help = "Run agents and gates on this Dask scheduler's workers. `none` means this machine."
    return click.option("--workers", metavar="ADDRESS", help=help)(plain_tcp_option(command))


def with_workers(plan: "Plan", address: str | None, allows_plain_tcp: bool) -> "Plan":
    """What was allowed for one address is not for the next."""
    from msgspec.structs import replace

    if address is None:
        return replace(plan, allows_plain_tcp=allows_plain_tcp or plan.allows_plain_tcp)
    if not address.strip():
        raise InvalidInput("`--workers` is empty. To run on this machine, write `--workers none`.")
    return replace(plan, workers=None if address == "none" else address, allows_plain_tcp=allows_plain_tcp)


def landing_options(command: Command) -> Command:
    for option in (
        click.option("--unverified", is_flag=True, help="Land the work even though no gate has tested it."),
        click.option("--partial", is_flag=True, help="Land what has merged, even if other units have not."),
        click.option(
            "--into", metavar="BRANCH", help="Land on this branch, new or existing. [default: the run's base]"
        ),
    ):
        command = option(command)
    return command


def landing(land: bool, into: str | None, partial: bool, unverified: bool) -> Ending | None:
    if (into or partial or unverified) and not land:
        raise click.UsageError("--into, --partial and --unverified go with --land.")
    return (lambda run: try_to_land(run, into, partial, unverified)) if land else None


def _check_template(_context: click.Context, _option: click.Parameter, template: str | None) -> str | None:
    if template is not None:
        from abreast.plan.commit_template import problem_with

        if problem := problem_with(template):
            raise click.BadParameter(problem)
    return template


message_option = click.option(
    "--message",
    "template",
    metavar="TEMPLATE",
    callback=_check_template,
    help="The commit message, with {label}, {summary} and {body}. Overrides `commit.message` for this run.",
)


@contextmanager
def refusals_as_json(as_json: bool) -> Iterator[None]:
    """With --json, stdout holds one object even when there is no report."""
    try:
        # Python passes on the bytes of any other encoding as lone surrogates, which no store accepts.
        if bad := [word for word in sys.argv[1:] if re.search("[\ud800-\udfff]", word)]:
            raise InvalidInput(f"`{one_line(bad[0])}` is not UTF-8. Check your terminal's encoding.")
        yield
    except AbreastError as error:
        if as_json:
            click.echo(json.dumps({"outcome": "refused", "error": error.message, **error.details}))
        raise


@contextmanager
def taking(name: str | None) -> Iterator["OwnedRun"]:
    from abreast.runner.commands import steer
    from abreast.runner.commands.detached import starter
    from abreast.runner.engine import owner
    from abreast.runner.state import runs, seen

    with runs.opened(name) as (store, run_id):
        steer.refuse_inside(run_id)
        with owner.owning(store, run_id) as run:
            seen.require_result(run.state, starter().as_seen)
            yield run


def run_and_exit(
    plan: "Plan", ending: Ending | None, as_json: bool, *, keep_going: bool = False, wait: bool = False
) -> NoReturn:
    from abreast.runner.commands import start
    from abreast.runner.engine import loop

    with start.new_run(plan, keep_going=keep_going) as run:
        with shown(run, after_id=0):
            loop.drive(run, wait=wait)
            refusal = ending(run) if ending and not run.stopping.is_set() else None
        report_and_exit(run, as_json, refusal)


def ask(
    name: str | None, request_for: Callable[["RunState"], "Request"], as_json: bool, *, wait: bool = False
) -> None:
    """A live run takes the request. Any other goes on with it here, and this exits with its report."""
    from abreast.runner.commands import steer
    from abreast.runner.engine import loop
    from abreast.runner.report import report
    from abreast.runner.state import runs
    from abreast.views.text.report import print_report

    with runs.opened(name) as (store, run_id):
        seen = runs.last_event(store, run_id)
        with steer.sending(store, run_id, request_for) as run:
            if run:
                with shown(run, after_id=seen):
                    loop.drive(run, wait=wait)
                report_and_exit(run, as_json)
        final = report(runs.load(store, run_id))
    if as_json:
        print_report(final, as_json=True)
    else:
        click.echo(f"Accepted by run {run_id}. Next phase: {plain(final.next)}")


@contextmanager
def shown(run: "OwnedRun", *, after_id: int | None = None) -> Iterator[None]:
    """The run is shown while the block works on it, and Ctrl-C stops it cleanly."""
    from abreast.runner.commands import stop
    from abreast.runner.state import runs
    from abreast.views.live.watch import watching

    after_id = runs.last_event(run.store, run.id) if after_id is None else after_id
    with stop.on_signals(run), watching(run.store, run.id, after_id=after_id):
        yield


def try_to_land(
    run: "OwnedRun", into: str | None, partial: bool, unverified: bool, template: str | None = None
) -> AbreastError | None:
    from abreast.runner.commands.land import land

    return _refusal_of(
        lambda: land(run, into=into, partial=partial, unverified=unverified, template=template),
        "Nothing was landed.",
    )


def try_to_push(run: "OwnedRun", options: "Options") -> AbreastError | None:
    from abreast.pulls.pushing import push_result

    return _refusal_of(lambda: push_result(run, options), "`abreast pr` pushes what is left.")


def _refusal_of(action: Callable[[], None], if_stopped: str) -> AbreastError | None:
    from abreast.runner.commands.readiness import NotLanded
    from abreast.runner.execution.executor import Stopped

    try:
        action()
    except Stopped:
        stopped = NotLanded(f"Stopped. {if_stopped}")
        stopped.exit_code = 130
        return stopped
    except AbreastError as error:
        return error
    return None


def say_next(run: "OwnedRun", as_json: bool, refusal: AbreastError | None) -> None:
    """For a command whose exit code says whether it did its job, whatever the run's outcome."""
    from abreast.runner.commands.detached import starter
    from abreast.views.text.report import print_report

    final = report_of(run)
    if as_json:
        print_report(final, as_json=True)
    if refusal:
        raise refusal
    starter().tell_accepted()
    if not as_json:
        click.echo(f"Next phase: {plain(final.next)}")


def report_of(run: "OwnedRun") -> "Report":
    """The commands in it name the run, if the person had to."""
    from abreast.runner.report import report
    from abreast.views.commands import naming_the_run

    final = report(run.state)
    return naming_the_run(final) if click.get_current_context().params.get("run") else final


def report_and_exit(run: "OwnedRun", as_json: bool, refusal: AbreastError | None = None) -> NoReturn:
    """With the exit code of the run's outcome, or else of the refusal that follows the report."""
    from abreast.runner.report import EXIT_CODES
    from abreast.views.text.report import print_report

    final = report_of(run)
    print_report(final, as_json=as_json)
    if refusal:
        click.echo(f"abreast: {plain(refusal.message)}", err=True)
    raise SystemExit(EXIT_CODES[final.outcome] or (refusal.exit_code if refusal else 0))
