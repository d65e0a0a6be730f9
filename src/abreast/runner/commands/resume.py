"""Applies a person's decisions to a run that has ended, so that the same loop can go on with it."""

import os
import select
import subprocess
import sys
import tempfile
from collections.abc import Sequence
from pathlib import Path

from msgspec.structs import replace

from abreast import process
from abreast.errors import InvalidInput
from abreast.plan.gates import notes_on_gates
from abreast.plan.model import Gate, Plan
from abreast.runner.commands import start
from abreast.runner.engine import recovery
from abreast.runner.engine.owner import OwnedRun
from abreast.runner.state import runs
from abreast.runner.state.events import Decided, Resumed, Revised
from abreast.runner.state.records import IN_QUEUE, STUCK, RunState
from abreast.store import events
from abreast.text import some

_POLL_SECONDS = 0.05


def resume(run: OwnedRun, decided: Decided) -> None:
    """Changes nothing if a decision makes no sense."""
    editables = start.preflight(decided.plan or run.plan)
    check(run.state, decided)
    run.record(Resumed())
    recovery.recover(run)
    cut_short = {*decided.skip, *decided.answers}
    for label, record in run.state.units.items():
        # This takes up the person's edits, and what an attempt left that a decision now cuts short.
        if record.phase in (*STUCK, "queued") or (record.phase == "saving" and label in cut_short):
            run.executor.save(run.spec(label))
    run.record(decided)
    run.use_plan(editables)


def revise(run: OwnedRun, label: str, feedback: str) -> None:
    record = runs.unit_named(run.state, label)
    if not feedback.strip():
        raise InvalidInput(f'Say what should change: abreast revise {label} "TEXT".')
    if run.plan.unit(label).run:
        raise InvalidInput(f"{label} is a command, so there is no agent to take feedback.")
    if record.phase != "done":
        raise InvalidInput(f'{label} is not done. To guide it, run: abreast resume --answer {label}="TEXT"')
    run.record(Resumed())
    recovery.recover(run)
    if not run.plan.unit(label).in_place:
        run.executor.clear(run.spec(label))
    run.record(Revised(label, feedback))


def check(state: RunState, decided: Decided) -> None:
    labels = [*{*decided.answers, *decided.retry}, *{*decided.skip}, *{*decided.accept}]
    for label in labels:
        record, unit = runs.unit_named(state, label), (decided.plan or state.plan).unit(label)
        failure = record.failure if record.phase in STUCK else None
        if labels.count(label) > 1:
            raise InvalidInput(f"There are two decisions on {label}. Give one.")
        if record.phase == "done":
            raise InvalidInput(f'{label} is done. To change its work, run: abreast revise {label} "TEXT"')
        if label in decided.answers and unit.run:
            raise InvalidInput(f"{label} is a command, so it can't be answered. Use --retry {label}.")
        if label in decided.answers and record.phase in IN_QUEUE:
            raise InvalidInput(
                f"{label} has finished, so no agent would read that. Run `abreast resume`, and then:"
                f' abreast revise {label} "TEXT"'
            )
        # Skipping a revision leaves the old version, which is all that others need.
        dropped = [need for need in unit.needs if need in decided.skip and not state.units[need].revised_at]
        if label not in (*decided.skip, *decided.accept) and dropped:
            raise InvalidInput(f"{label} needs {dropped[0]}, so it can't go on if you skip that.")
        lacking = {need for need in unit.needs if state.units[need].phase == "skipped"} - {*decided.retry}
        if label not in decided.skip and lacking:
            raise InvalidInput(
                f"{label} needs {min(lacking)}, which was skipped. Use --retry {min(lacking)}."
            )
        if label in decided.accept and not (failure and failure.rule.is_waivable):
            raise InvalidInput(
                f"--accept is for a unit that is blocked as tests_changed, flaky or unread, and {label} is"
                f" {record.phase}{f' ({failure.reason})' if failure else ''}. Work that fails its checks"
                f" never merges: use --retry {label}, or edit its worktree and resume."
            )


def corrected(
    old: Plan, new: Plan | None, setup: Sequence[str], gates: Sequence[Gate], usd: float | None
) -> Plan:
    """The run's plan with other commands. Its units and bases stay: their work was begun from those."""
    plan = old
    if new:
        before, now = ({(u.label, u.repo, u.in_place, bool(u.run)) for u in p.units} for p in (old, new))
        if before != now:
            raise InvalidInput(
                f"That plan differs in its units ({some(sorted({unit[0] for unit in before ^ now}))})."
                " A resumed run keeps its units, their kinds and their repositories. To drop one, use --skip;"
                " for new ones, start a new run."
            )
        plan = replace(new, bases=old.bases)
    if setup:
        units = [replace(u, setup=tuple(setup)) if u.setup == plan.setup else u for u in plan.units]
        plan = replace(plan, setup=tuple(setup), units=tuple(units))
    if gates:
        plan = replace(plan, gates=tuple(gates))
    if usd is not None:
        plan = replace(plan, limits=replace(plan.limits, usd=usd))
    if notes_on_gates(plan) == notes_on_gates(old):
        return replace(plan, notes=old.notes)
    still_true = [note for note in old.notes if note not in notes_on_gates(old)]
    return replace(plan, notes=(*still_true, *notes_on_gates(plan)))


def resume_detached(run_id: str, options: Sequence[str], stdin: bytes = b"") -> None:
    """In a runner that outlives this process. Returns once that has the run, or raises what it says."""
    with runs.opened(run_id) as (store, _):
        before = runs.last_event(store, run_id)
        descriptor, log = tempfile.mkstemp(".log", "runner-", runs.record(store, run_id).folder)
        # The runner holds the other end of this pipe for as long as it lives.
        ended, alive = os.pipe()
        try:
            command = [sys.executable, "-P", "-m", "abreast", "resume", run_id, *options]
            # Through a shell that exits, so that a host which ends our process tree does not find it.
            subprocess.run(
                ["/bin/sh", "-c", 'exec 3<&0; "$@" <&3 3<&- &', "sh", *command],
                input=stdin,
                stdout=descriptor,
                stderr=descriptor,
                pass_fds=[alive],
                start_new_session=True,
                check=True,
            )
        finally:
            os.close(alive)
            os.close(descriptor)
        with open(ended, "rb") as pipe:
            while True:
                has_ended = select.select([pipe], [], [], _POLL_SECONDS)[0]
                with store.read() as tx:
                    if any(event.type == "run_resumed" for event in events.since(tx, run_id, before)):
                        return
                if has_ended:
                    raise InvalidInput(process.tail(Path(log)).strip().removeprefix("abreast: "))
