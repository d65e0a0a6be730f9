"""Takes merged work off the run's branch, for `drop` and `pick`. The other units then merge again."""

from pathlib import Path

from abreast.errors import InvalidInput
from abreast.git import refs, trees, worktrees
from abreast.git.command import git
from abreast.runner import landed
from abreast.runner.engine.owner import OwnedRun
from abreast.runner.state import events as ev
from abreast.runner.state.records import RunState, UnitRecord
from abreast.text import some


def prepare(run: OwnedRun, dropped: list[str]) -> list[ev.Rewound]:
    """Does the work in git that must come before these events are recorded."""
    return [each._replace(entangled=_squash_undone(run, each)) for each in planned(run.state, dropped)]


def planned(state: RunState, dropped: list[str]) -> list[ev.Rewound]:
    """Each goes back to the base, or to the last commit that has landed. Raises InvalidInput if it can't."""
    repos = dict.fromkeys(state.plan.unit(label).repo for label in dropped if state.units[label].commits)
    return [_rewind(state, repo, dropped) for repo in repos]


def _squash_undone(run: OwnedRun, rewind: ev.Rewound) -> dict[str, list[str]]:
    """So that each unit's changeset holds all of its change that must merge again. Returns the conflicts."""
    conflicts = {}
    for record in run.state.units_in(rewind.repo, "done"):
        undone = tuple(commit for commit in record.commits if commit in rewind.undone)
        if undone and (len(undone) > 1 or record.changeset.work != record.merged_work):
            conflicts[record.label] = run.executor.squash(run.spec(record.label), undone)
    return conflicts


def _rewind(state: RunState, repo: str, dropped: list[str]) -> ev.Rewound:
    path, base, result = Path(repo), state.plan.base(repo), state.repos[repo]
    worktrees.require_not_checked_out(path, result.branch)
    # The person may also have merged the run's branch with git, or a branch that the run verified.
    targets = (refs.tip(path, branch) for branch in (base.branch, result.landed_on) if branch)
    span = (result.tip, "--not", *filter(None, [base.commit, result.landed, *targets]))
    unlanded = set(git(path, "rev-list", *span).split())
    line = git(path, "rev-list", "--first-parent", f"{base.commit}..{result.tip}").split()
    undone = [commit for commit in line if commit in unlanded]
    floor = trees.parent_of(path, undone[-1]) if undone else result.tip
    theirs = [label for label in dropped if label in result.merged]
    copied = landed.landed_commits(state, repo, landed.local_targets(state, repo))

    def has_landed(record: UnitRecord) -> bool:
        own = [record.merged_work] if state.plan.unit(record.label).branch and record.commits else []
        return not (unlanded - copied).issuperset([*record.commits, *own])

    if gone := [label for label in theirs if has_landed(state.units[label])]:
        raise InvalidInput(f"{some(gone)} has landed, so it can't be taken out. Undo it with `git revert`.")
    others = [
        r for label, r in state.units.items() if state.plan.unit(label).repo == repo and label not in dropped
    ]
    if revising := [r.label for r in others if r.phase != "done" and unlanded.intersection(r.commits)]:
        raise InvalidInput(
            f"{some(revising)} must merge again then, but is being revised. Wait until that is done,"
            f" or give it up with `abreast resume --skip {revising[0]}`."
        )
    firsts = [commit for label in theirs for commit in state.units[label].commits[:1]]
    built_on = [
        record.label
        for record in others
        if record.phase != "done" and (start := record.changeset.base)
        if any(refs.is_ancestor(path, commit, start) for commit in firsts)
    ]
    return ev.Rewound(repo, floor, tuple(undone), tuple(dropped), tuple(built_on))
