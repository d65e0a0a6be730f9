"""Builds the commits that may go on the run's branch: one for each unit, with its summary."""

from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from msgspec.structs import replace

from abreast.git import editing, merging, refs, reverting, trees
from abreast.git.command import GitError
from abreast.globs import Scope
from abreast.plan.model import Plan, Unit
from abreast.runner import messages
from abreast.runner.execution.commands import Command, CommandResult, fault
from abreast.runner.execution.executor import Gates, GateSpec
from abreast.runner.state.records import Changeset, Failure, RunState, printable_paths
from abreast.text import some


def merged(plan: Plan, repo: Path, changeset: Changeset, onto: str) -> merging.Merge:
    """The changeset, measured from its base, merged into a later commit of the run."""
    assert changeset.base and changeset.work
    if onto == changeset.base:
        return merging.Merge(trees.tree_of(repo, changeset.work), [])
    return around_regenerated(plan, repo, changeset.base, onto, changeset.work)


def around_regenerated(plan: Plan, repo: Path, base: str, ours: str, theirs: str) -> merging.Merge:
    """Where both sides changed a `regenerate` path, it is left to be rebuilt."""
    if regenerate := plan.settings(str(repo)).regenerate:
        rebuilt = Scope(list(regenerate))
        changed = [change for change in trees.changes(repo, base, ours) if rebuilt.covers(change.path)]
        tree = editing.edited(repo, theirs, {change.path: change.old for change in changed})
        theirs = trees.commit(repo, tree, [base], "Without what is regenerated")
    return merging.merge(repo, base, ours, theirs)


def commit_regenerated(
    plan: Plan, executor: Gates, repo: str, tree: str, parents: list[str], message: str, timeout: float
) -> str | Failure:
    """A commit of the tree, with its `regenerate` paths rebuilt. The first parent is without the work."""
    path = Path(repo)
    commit = trees.commit(path, tree, parents, message)
    if not (regenerate := plan.settings(repo).regenerate):
        return commit
    *others, last = map(Command, dict.fromkeys(regenerate.values()))
    spec = GateSpec(repo=repo, commit=commit, before=tuple(others), gate=last, timeout=timeout)
    if isinstance(rebuilt := executor.regenerate(spec), CommandResult):
        return Failure("gate", f"regenerating failed: {fault(rebuilt)}", rebuilt.log, rebuilt.command)

    # A stale lock file changes on every rebuild. Leave it alone if it changes the same way without the work.
    rewritten = trees.changes(path, commit, rebuilt)
    if rewritten and not any(map(Scope(list(regenerate)).covers, _edited_by_work(path, commit, parents))):
        without_work = executor.regenerate(replace(spec, commit=parents[0]))
        if isinstance(without_work, str) and trees.changes(path, parents[0], without_work) == rewritten:
            return commit
    return trees.commit(path, rebuilt, parents, message)


def _edited_by_work(repo: Path, commit: str, parents: Sequence[str]) -> set[str]:
    """This includes edits on a merged branch that the merge left out."""
    onto, *branches = parents
    edited = trees.changed_paths(repo, onto, commit)
    for branch in branches:
        edited |= trees.changed_paths(repo, merging.fork(repo, onto, branch) or onto, branch)
    return edited


def measured(repo: Path, changeset: Changeset, onto: str) -> Changeset:
    """The change of a branch that was made elsewhere is all that its history would bring to `onto`."""
    assert changeset.work
    base = merging.fork(repo, onto, changeset.work)
    assert base
    return counted(repo, replace(changeset, base=base))


def counted(repo: Path, changeset: Changeset, commits: tuple[str, ...] = ()) -> Changeset:
    """With the files that it changes. `commits` are those that its unit has merged."""
    assert changeset.base and changeset.work
    whole = paths = [change.path for change in trees.changes(repo, changeset.base, changeset.work)]
    with suppress(GitError):  # This is only shown, so it must not keep work from being saved.
        whole = trees.files_changed(repo, reverting.without(repo, changeset.base, commits), changeset.work)
    return replace(
        changeset, changed=printable_paths(whole), changed_count=len(paths), whole_count=len(whole)
    )


def on_top(state: RunState, executor: Gates, unit: Unit, onto: str) -> str | Failure:
    """A commit after `onto` that holds the unit's work, or `onto` itself if that adds nothing."""
    plan, repo, changeset = state.plan, Path(unit.repo), state.units[unit.label].changeset
    parents = [onto]
    if unit.branch and unit.writes and changeset.work and not refs.is_ancestor(repo, changeset.work, onto):
        # A merge commit, so that it lands with its own commits and authors.
        parents.append(changeset.work)
        changeset = measured(repo, changeset, onto)
    elif unit.branch or not unit.writes or not changeset.changed_count:
        return onto
    tree, conflicts = merged(plan, repo, changeset, onto)
    if conflicts:
        why = f"it conflicts with merged work in {some(conflicts)}"
        return Failure("conflict", why, conflicts=printable_paths(conflicts))
    message = messages.of_unit(state, unit)
    commit = commit_regenerated(plan, executor, unit.repo, tree, parents, message, unit.timeout)
    if unit.branch:
        return commit
    if isinstance(commit, str) and plan.settings(unit.repo).regenerate:
        tree = trees.tree_of(repo, commit)
    return onto if isinstance(commit, str) and tree == trees.tree_of(repo, onto) else commit


def as_one_change(
    plan: Plan, repo: Path, commits: Sequence[str], *, settle: bool
) -> tuple[str, str, list[str]]:
    """Two commits that differ by these, without the siblings' commits between them, and the conflicts.

    To `settle` one is to take the latest file, siblings' lines and all. That is fit only for reading.
    """
    parents = [trees.parent_of(repo, commit) for commit in commits]
    whole, entangled = commits[0], list[str]()
    for parent, commit in zip(parents[1:], commits[1:], strict=True):
        ours = trees.as_child(repo, whole, parent)
        tree, conflicts = around_regenerated(plan, repo, parent, ours, commit)
        latest = {path: trees.entry_at(repo, commit, path) for path in conflicts if settle and path != "."}
        whole = trees.commit(repo, editing.edited(repo, tree, latest), [parents[0]], "All of a unit's work")
        entangled += [path for path in conflicts if path not in entangled]
    return parents[0], whole, entangled
