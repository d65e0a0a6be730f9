"""Builds the commits that may go on the run's branch: one for each unit, with its summary."""

import textwrap
from pathlib import Path

from abreast.git import editing, merging, trees
from abreast.globs import Scope
from abreast.plan.model import Unit
from abreast.runner.engine.owner import OwnedRun
from abreast.runner.execution.clean_room import CleanRoom
from abreast.runner.execution.commands import CommandResult, fault
from abreast.runner.state.records import Failure
from abreast.text import clip, one_line, plain, some

_LINE = 72


def merged(run: OwnedRun, unit: Unit, onto: str) -> merging.Merge:
    """The unit's change, from its base, merged into a later commit of the run."""
    record, repo = run.ledger.unit(unit.label), Path(unit.repo)
    assert record.base and record.work
    if onto == record.base:
        return merging.Merge(trees.tree_of(repo, record.work), [])
    return merge_around_regenerated(run, repo, record.base, onto, record.work)


def merge_around_regenerated(run: OwnedRun, repo: Path, base: str, ours: str, theirs: str) -> merging.Merge:
    """Where both sides changed a `regenerate` path, it is left to be rebuilt."""
    if run.plan.regenerate:
        rebuilt = Scope(list(run.plan.regenerate))
        changed = [change for change in trees.changes(repo, base, ours) if rebuilt.covers(change.path)]
        tree = editing.edited(repo, theirs, {change.path: change.old for change in changed})
        theirs = trees.commit(repo, tree, [base], "Without what is regenerated")
    return merging.merge(repo, base, ours, theirs)


def on_top(run: OwnedRun, room: CleanRoom, unit: Unit, onto: str) -> str | Failure:
    """A commit after `onto` that holds the unit's work, or `onto` itself if that adds nothing."""
    repo = Path(unit.repo)
    if not unit.writes or not run.ledger.unit(unit.label).changed_count:
        return onto
    tree, conflicts = merged(run, unit, onto)
    if conflicts:
        return Failure("conflict", f"it conflicts with merged work in {some(conflicts)}")
    message = _message(run, unit)
    commit = trees.commit(repo, tree, [onto], message)
    if run.plan.regenerate:
        rebuilt = room.regenerate(commit, unit.timeout)
        if isinstance(rebuilt, CommandResult):
            return Failure("gate", f"regenerating failed: {fault(rebuilt)}", rebuilt.log, rebuilt.command)
        tree, commit = rebuilt, trees.commit(repo, rebuilt, [onto], message)
    return onto if tree == trees.tree_of(repo, onto) else commit


def _message(run: OwnedRun, unit: Unit) -> str:
    record = run.ledger.unit(unit.label)
    summary, *later = [one_line(summary, 1000) for summary in record.summaries] or ["finished by hand"]
    subject = f"{unit.label}: {summary}"
    if record.commits and record.guidance:
        asked = f"Review: {record.guidance[-1]}"
    else:
        asked = f"Task: {unit.prompt}" if unit.prompt else f"Command: {unit.run}"
    paragraphs = [summary] if len(subject) > _LINE else []
    paragraphs += [f"Then: {fix}" for fix in later]
    paragraphs.append(clip(plain(asked).strip(), 1000))
    body = "\n".join(textwrap.fill(line, _LINE) for line in "\n\n".join(paragraphs).splitlines())
    return f"{clip(subject, _LINE)}\n\n{body}\n\nAbreast-Run: {run.id}\nAbreast-Unit: {unit.label}\n"
