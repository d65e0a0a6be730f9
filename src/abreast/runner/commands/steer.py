"""Takes a person's request to a run's owner. If it has none, this process becomes the owner."""

import os
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from functools import cache
from pathlib import Path

from msgspec.structs import replace

from abreast import process
from abreast.errors import AbreastError, InvalidInput
from abreast.plan.adding import with_added_units
from abreast.plan.format import MAX_COMMAND
from abreast.plan.gates import notes_on_gates
from abreast.plan.model import Gate, Plan
from abreast.runner.commands import start, upstream
from abreast.runner.engine import inbox, recovery, requests, units
from abreast.runner.engine.bus_link import BusLink
from abreast.runner.engine.owner import OwnedRun, local_record, owning
from abreast.runner.state import runs
from abreast.runner.state.events import Added, Decided, Halted, Request, Resumed
from abreast.runner.state.records import RunState
from abreast.store import Store
from abreast.text import some

_TELL_STARTER = "ABREAST_ACCEPTED_FD"
"""A pipe to the process that started this command with `detached`."""
_AS_SEEN = "ABREAST_AS_SEEN"
"""From that process too: a digest of the state in which the person decided."""


@contextmanager
def sending(
    store: Store, run_id: str, request_for: Callable[[RunState], Request]
) -> Iterator[OwnedRun | None]:
    """The request has been accepted when the block starts. That gets the run, if it has to drive it."""
    refuse_inside(run_id)
    record, as_seen = local_record(store, run_id), starter().as_seen
    with ExitStack() as stack:
        with inbox.turn(record):
            state = runs.load(store, run_id)
            request = request_for(state)
            if isinstance(request, Decided | Added):
                start.preflight(request.plan or state.plan)
            is_delivered = inbox.deliver(store, record, request, as_seen)
            run = None if is_delivered else stack.enter_context(owning(store, run_id))
            goes_on = run and _apply_as_owner(run, request, as_seen)
        starter().tell_accepted()
        yield run if goes_on else None


class Starter:
    """The process that started this command with `detached`, if one did."""

    def __init__(self) -> None:
        # Taken out, so that no agent, gate or hook inherits them.
        self.as_seen = os.environ.pop(_AS_SEEN, "")
        self._descriptor = os.environ.pop(_TELL_STARTER, None)

    def tell_accepted(self) -> None:
        descriptor, self._descriptor = self._descriptor, None
        if descriptor:
            with suppress(OSError), open(int(descriptor), "wb") as pipe:
                pipe.write(b"accepted")


starter = cache(Starter)


def refuse_inside(run_id: str) -> None:
    if os.environ.get("ABREAST_RUN") == run_id:
        raise InvalidInput(f"A unit or a gate can't steer its own run, {run_id}.")


def _apply_as_owner(run: OwnedRun, request: Request, as_seen: str) -> bool:
    """Returns whether the run is to go on. Stopping or opening one unit starts no other."""
    goes_on = not isinstance(request, Halted) or request.halt == "drop"
    requests.check(run.state, request, as_seen, is_live=False)
    recovery.recover(run)
    leaving = {run.plan.unit(label).repo for label in requests.taken_out(run.state, request)}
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


def repos_to_correct(state: RunState) -> list[str]:
    """Where each repository has its own commands, new ones are meant for those whose commands have failed."""
    red = [repo for repo, record in state.repos.items() if record.failure]
    return red if red and state.plan.settings_files else [base.repo for base in state.plan.bases]


def corrected(
    old: Plan,
    new: Plan | None,
    repos: Sequence[str],
    setup: tuple[str, ...] | None,
    gates: tuple[str, ...] | None,
    usd: float | None,
) -> Plan:
    """The run's plan with other commands. Its units and bases stay: their work was begun from those."""
    plan = old
    if new:
        new = with_added_units(old, new)
        before, now = (
            {(u.label, u.repo, u.in_place, bool(u.run), bool(u.branch)) for u in p.units} for p in (old, new)
        )
        if before != now:
            raise InvalidInput(
                f"That plan differs in its units ({some(sorted({unit[0] for unit in before ^ now}))})."
                " A resumed run keeps its units, their kinds and their repositories."
                " To add one, use `abreast add`. To leave one out, use --skip or `abreast drop`."
            )
        with_issues = (replace(unit, issue=old.unit(unit.label).issue) for unit in new.units)
        plan = replace(new, bases=old.bases, units=tuple(with_issues))
    if setup is not None:
        usual = {repo: plan.settings(repo).setup for repo in repos}
        units = [replace(u, setup=setup) if u.setup == usual.get(u.repo) else u for u in plan.units]
        plan = replace(plan.with_settings(repos, setup=setup), units=tuple(units))
    if gates is not None:
        plan = plan.with_settings(repos, gates=tuple(map(Gate, gates)))
    if usd is not None:
        plan = replace(plan, limits=replace(plan.limits, usd=usd))
    if notes_on_gates(plan) == notes_on_gates(old):
        return replace(plan, notes=old.notes)
    still_true = [note for note in old.notes if note not in notes_on_gates(old)]
    return replace(plan, notes=(*still_true, *notes_on_gates(plan)))


def detached(
    run_id: str, arguments: Sequence[str], stdin: bytes = b"", *, as_seen: str = "", folder: str | None = None
) -> None:
    """Run an `abreast` command that may outlive this process. Returns once its request has been accepted."""
    if any("\0" in word or len(word) > MAX_COMMAND for word in arguments):
        raise InvalidInput(
            f"A text holds a NUL character, or more than {MAX_COMMAND:,} characters. Correct it."
        )
    with runs.opened(run_id) as (store, _):
        descriptor, log = tempfile.mkstemp(".log", "runner-", runs.record(store, run_id).folder)
        ended, alive = os.pipe()
        try:
            command = [sys.executable, "-P", "-m", "abreast", *arguments]
            # Through a shell that exits, so that a host which ends our process tree does not find it.
            subprocess.run(
                ["/bin/sh", "-c", 'exec 3<&0; "$@" <&3 3<&- &', "sh", *command],
                cwd=folder,
                input=stdin,
                stdout=descriptor,
                stderr=descriptor,
                env={**os.environ, _TELL_STARTER: str(alive), _AS_SEEN: as_seen},
                pass_fds=[alive],
                start_new_session=True,
                check=True,
            )
        finally:
            os.close(alive)
            os.close(descriptor)
        with open(ended, "rb") as pipe:
            if not pipe.read(1):
                # What it printed on the way comes before its refusal.
                raise InvalidInput(f"\n{process.tail(Path(log))}".rpartition("\nabreast: ")[2].strip())
