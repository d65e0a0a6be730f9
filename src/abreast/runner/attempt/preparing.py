"""Gets a unit's worktree ready for its next attempt."""

from collections.abc import Sequence
from pathlib import Path

from abreast.git import merging, refs, trees, worktrees
from abreast.plan.model import Unit
from abreast.runner import merge
from abreast.runner.attempt import clearing, saving
from abreast.runner.checks import static
from abreast.runner.engine.owner import OwnedRun
from abreast.runner.execution import copying
from abreast.runner.execution.commands import Command, fault, run_command
from abreast.runner.state.records import Failure


def prepare(run: OwnedRun, unit: Unit, port: int) -> Failure | None:
    """Safe to repeat after a crash at any point. Setup only ever runs in a new worktree."""
    label, tip = unit.label, run.repo(unit.repo).tip
    if run.ledger.unit(label).base is None:
        branch = f"{run.repo(unit.repo).branch}-{label}"
        run.ledger.update_unit(label, branch=branch, base=tip, work=tip)
        refs.move(Path(unit.repo), branch, to=tip, expected=None)
        return _set_up(run, unit, port)

    held = saving.save(run, label).held
    record = run.ledger.unit(label)
    if record.phase == "blocked":
        return held
    if unit.run and record.attempts and not record.by_hand:
        start_afresh(run, unit)
    elif record.failure and record.failure.reason in ("conflict", "clash", "lock") and record.base != tip:
        _move_onto(run, unit, tip)
    elif not held and _is_ready(run, unit, port):
        return None
    else:
        clearing.vacate(run, label)
    return _set_up(run, unit, port)


def start_afresh(run: OwnedRun, unit: Unit) -> None:
    """From the run's result. What the unit did before stays in its branch's history."""
    tip = run.repo(unit.repo).tip
    clearing.vacate(run, unit.label)
    saving.commit_work(run, unit.label, trees.tree_of(Path(unit.repo), tip), [tip])


def set_up(run: OwnedRun, unit: Unit, worktree: Path, port: int, copies: Sequence[str]) -> Failure | None:
    copying.copy(Path(unit.repo), copies, worktree)
    for command in unit.setup:
        ran = run_command(
            run, Command(command, unit.item), unit.repo, worktree, port, unit.timeout, unit.label
        )
        if why := fault(ran):
            return Failure("agent_error", f"setup failed: {why}", ran.log, resume_at="waiting")
    return None


def _is_ready(run: OwnedRun, unit: Unit, port: int) -> bool:
    """Whether its worktree has all that a new one would get."""
    record = run.ledger.unit(unit.label)
    # Setup may have written the ports into it.
    if not (record.worktree and record.checked_out and record.is_set_up) or (
        unit.setup and port != record.port
    ):
        return False
    copies = copying.files_to_copy(Path(unit.repo), run.plan.copy)
    return not saving.workplace(run, unit.label, record.worktree).lacks_any(copies)


def _move_onto(run: OwnedRun, unit: Unit, tip: str) -> None:
    clearing.vacate(run, unit.label)
    record, repo = run.ledger.unit(unit.label), Path(unit.repo)
    tree, conflicts = merge.merged(run, unit, tip)
    marked = merging.new_markers(repo, tip, tree)
    # In a binary file, or one that a side deleted, git leaves no markers but simply takes a side.
    unmarked_conflicts = {
        path: tree for path in (*static.unresolved(repo, record), *conflicts) if path not in marked
    }
    run.ledger.update_unit(
        unit.label,
        unmarked_conflicts={path: tree for path, tree in unmarked_conflicts.items() if path.isprintable()},
    )
    saving.commit_work(run, unit.label, tree, [tip])


def _set_up(run: OwnedRun, unit: Unit, port: int) -> Failure | None:
    record, repo = run.ledger.unit(unit.label), Path(unit.repo)
    assert record.work
    place = saving.workplace(run, unit.label, str(worktrees.reserve(repo, unit.label)))
    run.ledger.update_unit(unit.label, worktree=str(place.path), port=port)
    worktrees.create(repo, place.path, f"refs/heads/{record.branch}", record.branch)
    copies = copying.files_to_copy(repo, run.plan.copy)
    place.begin(record.work, copies)
    run.ledger.update_unit(unit.label, checked_out=True)

    # Merging may have put a lock file out of step with what the unit added.
    regenerate = list(dict.fromkeys(run.plan.regenerate.values())) if record.changed_count else []
    for command in regenerate:
        run_command(run, Command(command), unit.repo, place.path, port, unit.timeout, unit.label)
    failure = set_up(run, unit, place.path, port, copies)
    place.note_setup_output(are_any=bool(copies or regenerate or unit.setup))
    # Setup can fail on the unit's own half-done work, and then an agent is what it needs.
    if failure and not (unit.prompt and record.changed_count):
        return failure
    run.ledger.update_unit(unit.label, is_set_up=True)
    return None
