"""Takes a person's request to a run's owner. If it has none, this process becomes the owner."""

import os
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress

from abreast.errors import AbreastError, InvalidInput
from abreast.runner.commands import start, upstream
from abreast.runner.commands.detached import caller
from abreast.runner.engine import inbox, recovery, requests, units
from abreast.runner.engine.bus_link import BusLink
from abreast.runner.engine.owner import OwnedRun, local_record, owning
from abreast.runner.state import runs
from abreast.runner.state.events import Added, Decided, Halted, Request, Resumed
from abreast.runner.state.records import RunState
from abreast.store import Store


@contextmanager
def sending(
    store: Store, run_id: str, request_for: Callable[[RunState], Request]
) -> Iterator[OwnedRun | None]:
    """The request has been accepted when the block starts. That gets the run, if it has to drive it."""
    refuse_inside(run_id)
    record, as_seen = local_record(store, run_id), caller().as_seen
    with ExitStack() as stack:
        with inbox.turn(record):
            state = runs.load(store, run_id)
            request = request_for(state)
            if isinstance(request, Decided | Added):
                start.preflight(request.plan or state.plan)
            is_delivered = inbox.deliver(store, record, request, as_seen)
            run = None if is_delivered else stack.enter_context(owning(store, run_id))
            goes_on = run and _apply_as_owner(run, request, as_seen)
        caller().tell_accepted()
        yield run if goes_on else None


def refuse_inside(run_id: str) -> None:
    if os.environ.get("ABREAST_RUN") == run_id:
        raise InvalidInput(f"A unit or a gate can't steer its own run, {run_id}.")


def _apply_as_owner(run: OwnedRun, request: Request, as_seen: str) -> bool:
    """Returns whether the run is to go on. Stopping or opening one unit starts no other."""
    goes_on = not isinstance(request, Halted) or request.halt == "drop"
    requests.check(run.state, request, as_seen, is_live=False)
    recovery.recover(run)
    leaving = {run.plan.unit(label).repo for label in requests.units_to_rewind(run.state, request)}
    for repo in leaving.intersection(run.state.repos):
        # It may have been merged there. Taking it out loses nothing, so that works offline too.
        with suppress(AbreastError):
            upstream.refresh(run, repo)
    # A merge that a killed runner had made but not recorded may have changed the answer.
    requests.check(run.state, request, as_seen, is_live=False)
    requests.apply(run, request, *([Resumed()] if goes_on else []), as_seen=as_seen)
    if isinstance(request, Halted) and not goes_on:
        units.advance(run, BusLink(run), request.label)
    return goes_on
