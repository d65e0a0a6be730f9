"""Which of a run's commits have reached a branch, be it by a merge, a squash or a rebase."""

from collections.abc import Sequence
from pathlib import Path

from abreast.git import containing, refs, trees
from abreast.runner import merge, publishing
from abreast.runner.state.records import RunState


def landed_commits(state: RunState, repo: str, targets: Sequence[str]) -> set[str]:
    """Of the run's branch. `targets` are commits. A doubt counts as not landed."""
    path, result, base = Path(repo), state.repos[repo], state.plan.base(repo).commit
    assert base
    merges = publishing.merges(state, repo)

    def has(old: str, new: str) -> bool:
        is_there = None not in refs.commits(path, old, new)  # Git may have pruned what was only pushed.
        return is_there and any(containing.has_had(path, tip, old, new, since=base) for tip in targets)

    if has(base, result.tip):
        return set(merges)
    landed = {commit for commit in merges if any(refs.is_ancestor(path, commit, tip) for tip in targets)}
    for pull in result.pulls.values():
        if pull.head and (pull.merged_into == pull.into or has(pull.start, pull.head)):
            landed.update(pull.commits)
    paths = {commit: trees.changed_by(path, commit) for commit in merges}
    for number, (commit, label) in enumerate(merges.items()):
        # With the unit's earlier commits, since a revision may undo lines of those.
        own = state.units[label].commits[: state.units[label].commits.index(commit) + 1]
        # A change that undoes a sibling's would seem to be in a branch that has neither.
        pending = (other for other in list(merges)[:number] if other not in landed and other not in own)
        if commit not in landed and not any(paths[other] & paths[commit] for other in pending):
            old, new, conflicts = merge.as_one_change(state.plan, path, own, settle=False)
            if not conflicts and has(old, new):
                landed.update(own)
    return landed & merges.keys()
