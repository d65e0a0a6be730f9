"""The two sides of the diff of a run, of a unit, or between two candidates."""

from functools import lru_cache
from pathlib import Path
from typing import NamedTuple

from abreast.git import editing, reverting, trees
from abreast.git.command import top_level
from abreast.runner.state.records import Changeset, RunState


class Change(NamedTuple):
    repo: str
    base: str
    """A commit or a tree."""
    commit: str | None
    """None while the work is only in `worktree`."""
    worktree: str | None = None


def of_run(state: RunState) -> list[Change]:
    return [
        Change(base.repo, base.commit, state.repos[base.repo].tip)
        for base in state.plan.bases
        if base.commit and base.repo in state.repos
    ]


def of_unit(state: RunState, label: str) -> list[Change]:
    """With what merged before a revision. Empty for a unit that has not started, or that works in place."""
    repo = state.plan.unit(label).repo
    record, changeset = state.units[label], state.units[label].changeset
    if record.has_work_aside:
        return [
            Change(repo, reverting.without(Path(repo), last, record.commits), last)
            for last in record.commits[-1:]
        ]
    if not (changeset.base and changeset.work):
        return []
    base = reverting.without(Path(repo), changeset.base, (*record.commits, *record.undone))
    is_unsaved = record.phase in ("working", "saving") and changeset.checked_out and changeset.worktree
    # An agent may have broken its worktree, and git would then look in some repository above it.
    if is_unsaved and top_level(Path(is_unsaved)) == Path(is_unsaved):
        return [Change(repo, base, None, changeset.worktree)]
    return [Change(repo, base, changeset.work)]


def against(change: Change, rival: Changeset) -> Change:
    """From a rival's saved work. If that has another base, what merged between the two stays out."""
    if not (rival.base and rival.work):
        return change
    return change._replace(base=_carried(Path(change.repo), rival.base, rival.work, change.base))


@lru_cache(maxsize=64)
def _carried(repo: Path, base: str, work: str, onto: str) -> str:
    if base == onto:
        return work
    return editing.edited(repo, onto, {each.path: each.new for each in trees.changes(repo, base, work)})


def why_none(state: RunState, label: str | None) -> str:
    in_place = [unit for unit in state.plan.units if unit.in_place and label in (None, unit.label)]
    if in_place and in_place[0].writes:
        return f"{in_place[0].label} works in place, so its changes are in {in_place[0].repo} itself."
    if label is None:
        return "Nothing has merged. `abreast diff LABEL` shows a unit's own work."
    if state.is_undecided(label):
        return f"{label} has no work until it takes a candidate's. Each of those has its own diff."
    return f"{label} has changed nothing."
