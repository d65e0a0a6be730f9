"""Applies a person's request to a run that this process owns, with the work in git that it needs first."""

from collections.abc import Set

from abreast.errors import InvalidInput
from abreast.git.command import GitError
from abreast.plan.model import Plan
from abreast.runner.engine import candidates, faults, merge_queue, rewinds
from abreast.runner.engine.owner import OwnedRun, RunIsLive, available_sandbox, in_use
from abreast.runner.execution.host import Editables
from abreast.runner.state import events as ev
from abreast.runner.state import refusals, runs, seen
from abreast.runner.state.candidates import extend_to_candidates, is_swap, open_candidates
from abreast.runner.state.records import STUCK, RunState, UnitRecord
from abreast.runner.state.transitions import transition
from abreast.text import some


def labels_of(state: RunState, request: ev.Request) -> list[str]:
    match request:
        case ev.Decided():
            return request.named
        case ev.Halted(halt="drop"):
            return refusals.with_dependants(state, request.label)
        case ev.Halted() | ev.Revised() | ev.Picked():
            return [request.label]
    return []


def units_to_rewind(state: RunState, request: ev.Request) -> list[str]:
    """The units whose merged work must leave the run's branch."""
    if isinstance(request, ev.Picked):
        return [request.label] if is_swap(state.units[request.label], request.number) else []
    return labels_of(state, request) if isinstance(request, ev.Halted) and request.halt == "drop" else []


def conflicting_threads(state: RunState, request: ev.Request, busy: Set[str]) -> set[str]:
    """Of the labels and repositories that are `busy`, those that must end before the request can apply."""
    if isinstance(request, ev.Decided) and busy and _changes_commands(state, request):
        raise RunIsLive(
            "Gates, setup, scopes and reviewers can't change while units run. First run `abreast stop`."
        )
    found, is_drop = set(), bool(units_to_rewind(state, request))
    tasks = {state.plan.unit(label).task_label for label in labels_of(state, request)}
    # A unit and its candidates follow each other.
    for label in (unit.label for unit in state.plan.units if unit.task_label in tasks):
        unit, record = state.plan.unit(label), state.units[label]
        if not unit.in_place and (record.phase == "verifying" or (is_drop and record.commits)):
            found.add(unit.repo)
        elif record.phase in (*STUCK, "done"):
            found.add(label)  # Its thread is about to end.
    return found & busy


def check(state: RunState, request: ev.Request, as_seen: str = "", *, is_live: bool) -> None:
    """The pure refusals, and those that need git or a lock. Nothing is changed."""
    seen.require(state, request, labels_of(state, request), as_seen)
    refusals.check(state, request, is_live=is_live)
    labels, halt = labels_of(state, request), request.halt if isinstance(request, ev.Halted) else None
    labels = [*labels, *(each for label in labels for each in open_candidates(state, label))]
    if halt != "open" and (opened := [label for label in labels if runs.is_open(state.run, label)]):
        raise InvalidInput(f"{some(opened)} is open in a terminal. Leave that conversation first.")
    rewinds.planned(state, units_to_rewind(state, request))


def apply(
    run: OwnedRun, request: ev.Request, *also: ev.Event, request_id: str = "", as_seen: str = ""
) -> None:
    """The request must have passed `check`. Only a live run's requests have an id."""
    before = run.state
    events: list[ev.Event] = [request]
    match request:
        case ev.Decided():
            named, request = request.named, extend_to_candidates(before, request)
            events = [_with_edits_saved(run, request, is_live=bool(request_id))]
            # Again, since no page shows the edits that were still in a worktree.
            seen.require(run.state, request, named, as_seen)
            for record in (before.units[label] for label in request.named if label not in request.skip):
                if record.undone:
                    run.executor.squash(run.spec(record.label), record.undone)
            old, new = before.plan, request.plan or before.plan
            if _sandbox_settings(old) != _sandbox_settings(new):
                events.append(available_sandbox(new))
        case ev.Halted(halt="drop"):
            labels = labels_of(before, request)
            events = [*rewinds.prepare(run, labels), *(ev.Halted(label, "drop") for label in labels)]
        case ev.Picked() if units_to_rewind(before, request):
            events = [*rewinds.prepare(run, [request.label]), request]
            events += candidates.left_behind(before, request)
            candidates.set_work_aside(run, request.label)
        case ev.Halted(halt="open") | ev.Revised():
            if before.units[request.label].phase == "done" and not before.plan.unit(request.label).in_place:
                run.executor.clear(run.spec(request.label))
    run.record(*also, *events, ev.RequestApplied(request_id or before.run.last_request))
    if isinstance(request, ev.Decided) and _changes_commands(before, request):
        run.close_executors()
        run.use_plan(Editables(run.plan))
    elif run.plan is not before.plan:
        run.editables.follow(run.plan)
        run.update_executors()
    for rewound in events:
        if isinstance(rewound, ev.Rewound):
            merge_queue.restore_branch(run, rewound.repo)


def _refuse_if_still_unclear(before: UnitRecord, record: UnitRecord) -> None:
    """With no worktree and no new commit, its branch holds only older work, and not what was left."""
    failure, changeset = record.failure if record.phase in STUCK else None, record.changeset
    is_held = failure and failure.reason == "unclear" and not failure.resume_at
    if failure and is_held and not changeset.worktree and changeset.work == before.changeset.work:
        raise InvalidInput(
            f"{record.label} can't be verified yet: {failure.why}. Commit what should merge on"
            f" {changeset.branch}, and try again. If that has it all already, an empty commit will do."
        )


def _sandbox_settings(plan: Plan) -> object:
    return plan.sandbox, [plan.settings(base.repo).writable for base in plan.bases]


def _changes_commands(state: RunState, decided: ev.Decided) -> bool:
    return bool(decided.plan and decided.plan.check_settings != state.plan.check_settings)


def _with_edits_saved(run: OwnedRun, decided: ev.Decided, *, is_live: bool) -> ev.Decided:
    """The person may be halfway through editing a unit that they did not name, so a live run spares those."""
    state, named = run.state, set(decided.named)
    others = [label for label in state.units if label not in named]
    untouched = {
        label
        for label in others
        if (is_live and named) or (state.units[label].phase in STUCK and runs.is_open(state.run, label))
    }
    for label, record in state.units.items():
        if is_live:
            is_due = record.phase in STUCK and label in named
        else:
            is_due = record.phase in (*STUCK, "queued") or (record.phase == "saving" and label in named)
        if is_due and label not in untouched:
            try:
                run.executor.save(run.spec(label))
            except (GitError, OSError) as error:
                if label in named and label not in decided.skip:
                    raise
                faults.block_unit(run, label, error)
                run.record(ev.Warned(f"The worktree of {label} could not be saved: {faults.cause_of(error)}"))
                untouched.add(label)
    for label in decided.verify:
        _refuse_if_still_unclear(state.units[label], run.state.units[label])
    decided = decided._replace(untouched=tuple(untouched))
    # This is a second `abreast resume`, with nothing to say.
    if is_live and not named and transition(run.state, decided)[0] == run.state:
        raise in_use(run.id)
    return decided
