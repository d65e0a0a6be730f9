"""Drives a run from a command, and prints how it ended."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, NoReturn

import click

from abreast.errors import AbreastError
from abreast.text import plain

if TYPE_CHECKING:
    from abreast.plan.model import Plan
    from abreast.pulls.pushing import Options
    from abreast.runner.engine.owner import OwnedRun
    from abreast.runner.report import Report
    from abreast.runner.state.events import Request
    from abreast.runner.state.records import RunState

FinalStep = Callable[["OwnedRun"], AbreastError | None]
"""What to do with a run's result, such as landing it. It returns why it could not."""


def landing(land: bool, into: str | None, partial: bool, unverified: bool) -> FinalStep | None:
    if (into or partial or unverified) and not land:
        raise click.UsageError("--into, --partial and --unverified go with --land.")
    return (lambda run: try_to_land(run, into, partial, unverified)) if land else None


@contextmanager
def owning(name: str | None) -> Iterator["OwnedRun"]:
    from abreast.runner.commands import steer
    from abreast.runner.commands.detached import caller
    from abreast.runner.engine import owner
    from abreast.runner.state import runs, seen

    with runs.opened(name) as (store, run_id):
        steer.refuse_inside(run_id)
        with owner.owning(store, run_id) as run:
            seen.require_result(run.state, caller().as_seen)
            yield run


def run_and_exit(
    plan: "Plan",
    final_step: FinalStep | None,
    as_json: bool,
    *,
    keep_going: bool = False,
    wait: bool = False,
    pr_into: str | None = None,
) -> NoReturn:
    from abreast.runner.commands import start
    from abreast.runner.engine import loop

    with start.new_run(plan, keep_going=keep_going, pr_into=pr_into) as run:
        with showing_progress(run, after_id=0):
            loop.drive(run, wait=wait)
            refusal = final_step(run) if final_step and not run.stopping.is_set() else None
        report_and_exit(run, as_json, refusal)


def send_request(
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
                with showing_progress(run, after_id=seen):
                    loop.drive(run, wait=wait)
                report_and_exit(run, as_json)
        final = report(runs.load(store, run_id))
    if as_json:
        print_report(final, as_json=True)
    else:
        click.echo(f"Accepted by run {run_id}. Next phase: {plain(final.next)}")


@contextmanager
def showing_progress(run: "OwnedRun", *, after_id: int | None = None) -> Iterator[None]:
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


def print_next_step(run: "OwnedRun", as_json: bool, refusal: AbreastError | None) -> None:
    """For a command whose exit code says whether it did its job, whatever the run's outcome."""
    from abreast.runner.commands.detached import caller
    from abreast.views.text.report import print_report

    final = _report_of(run)
    if as_json:
        print_report(final, as_json=True)
    if refusal:
        # Raised, it would add a second JSON object to the report.
        _print_refusal(refusal)
        raise SystemExit(refusal.exit_code)
    caller().tell_accepted()
    if not as_json:
        click.echo(f"Next phase: {plain(final.next)}")


def _report_of(run: "OwnedRun") -> "Report":
    """The commands in it name the run, if the person had to."""
    from abreast.runner.report import report
    from abreast.views.commands import naming_the_run

    final = report(run.state)
    return naming_the_run(final) if click.get_current_context().params.get("run") else final


def report_and_exit(run: "OwnedRun", as_json: bool, refusal: AbreastError | None = None) -> NoReturn:
    """With the exit code of the run's outcome, or else of the refusal that follows the report."""
    from abreast.runner.report import EXIT_CODES
    from abreast.views.text.report import print_report

    final = _report_of(run)
    print_report(final, as_json=as_json)
    if refusal:
        _print_refusal(refusal)
    raise SystemExit(EXIT_CODES[final.outcome] or (refusal.exit_code if refusal else 0))


def _print_refusal(refusal: AbreastError) -> None:
    click.echo(f"abreast: {plain(refusal.message)}", err=True)
