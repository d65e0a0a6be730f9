"""Which of a run's commits have reached a branch, be it by a merge, a squash or a rebase."""

from collections.abc import Collection, Iterable, Sequence
from functools import cached_property
from pathlib import Path

from abreast.git import containing, merging, refs, trees
from abreast.git.command import ask, git
from abreast.runner import merge, publishing
from abreast.runner.state.records import PullRecord, RunState


def local_targets(state: RunState, repo: str, *, tracked: bool = True) -> dict[str, str]:
    """The commits in which work counts as landed, with their branches' names. No remote is asked."""
    path, result, found = Path(repo), state.repos[repo], dict[str, str]()
    for branch in filter(None, (state.plan.base(repo).branch, result.landed_on)):
        ref = f"refs/heads/{branch}"
        upstream = ask(path, "for-each-ref", "--format=%(upstream)", ref) if tracked else None
        found |= dict.fromkeys(filter(None, refs.commits(path, *filter(None, (ref, upstream)))), branch)
    for into in {pull.into for pull in result.pulls.values() if pull.head and tracked}:
        listed = git(path, "for-each-ref", "--format=%(objectname)", f"refs/remotes/*/{into}")
        found |= dict.fromkeys(listed.split(), into)
    return found


def landed_commits(state: RunState, repo: str, targets: Iterable[str], into: str | None = None) -> set[str]:
    """The commits of the run's branch that one of the commits `targets` contains.

    With `into`, only pull requests into that branch count. A doubtful commit counts as not landed.
    """
    result = _RunBranch(state, repo)
    landed = {commit for tip in set(targets) - {result.base} for commit in result.landed_in(tip)}
    for pull in state.repos[repo].pulls.values():
        # A forge keeps what it has merged. A bare remote loses it with a force-push.
        if pull.url and pull.merged_into == pull.into and into in (None, pull.into):
            landed.update(pull.commits)
    return landed & result.merges.keys()


def merge_base(state: RunState, repo: str, fork: str, tip: str) -> str:
    """The base for merging the result into `tip`: git's own, `fork`, plus what was squashed or rebased.

    With `fork` alone, squashed lines that a later commit removes would stay.
    """
    path, result = Path(repo), _RunBranch(state, repo)
    if not result.overlaps(list(result.merges)):
        return fork
    landed, shared = result.landed_in(tip), state.repos[repo].published.get(fork, fork)
    copied = [c for c in result.merges if c in landed and not refs.is_ancestor(path, c, shared)]
    if result.paths_of(copied) & result.paths_of(result.merges.keys() - landed):
        for commit in copied:
            tree = merging.merge(path, trees.parent_of(path, commit), fork, commit).tree
            fork = trees.commit(path, tree, [fork], "What has landed in other commits")
    return fork


class _RunBranch:
    """The commits of a run's branch in one repository."""

    def __init__(self, state: RunState, repo: str) -> None:
        self._state, self._record, self._path = state, state.repos[repo], Path(repo)
        self.base, self.merges = state.plan.base(repo).commit or "", publishing.merges(state, repo)

    @cached_property
    def _paths(self) -> dict[str, set[str]]:
        return {commit: trees.changed_by(self._path, commit) for commit in self.merges}

    def paths_of(self, commits: Iterable[str]) -> set[str]:
        return {path for commit in commits for path in self._paths[commit]}

    def overlaps(self, commits: Sequence[str]) -> bool:
        """Whether any two of them change the same file."""
        return len(self.paths_of(commits)) < sum(len(self._paths[commit]) for commit in commits)

    def landed_in(self, tip: str) -> set[str]:
        """Looks for the run as a whole, and failing that for each pull request and each unit."""
        if refs.is_ancestor(self._path, self._record.tip, tip):
            return set(self.merges)
        if self._has_change(tip, self.base, self._record.tip, list(self.merges), since=self.base):
            return set(self.merges)
        landed = {commit for commit in self.merges if refs.is_ancestor(self._path, commit, tip)}
        for commit, label in self.merges.items():
            for pull in self._record.pulls.values():
                if pull.head and pull.commits[-1:] == (commit,) and self._has_pull(tip, pull, landed):
                    landed.update(pull.commits)
            # With the unit's earlier commits, since a revision may undo lines of those.
            commits = self._state.units[label].commits
            own = commits[: commits.index(commit) + 1]
            if commit not in landed and self._has_unit(tip, own, landed):
                landed.update(own)
        return landed

    def _has_unit(self, tip: str, commits: Sequence[str], landed: set[str]) -> bool:
        if not (earlier := self._earlier_in_same_files(commits)) <= landed:
            return False
        old, new, conflicts = merge.as_one_change(self._state.plan, self._path, commits, settle=False)
        since = None if earlier else self.base
        return not conflicts and self._has_change(tip, old, new, commits, since=since)

    def _has_pull(self, tip: str, pull: PullRecord, landed: set[str]) -> bool:
        if None in refs.commits(self._path, pull.start, pull.head):
            return False  # Git may have pruned what was only pushed.
        commits = [commit for commit in pull.commits if commit in self.merges]
        if refs.is_ancestor(self._path, pull.start, tip):
            return self._has_change(tip, pull.start, pull.head, commits, since=pull.start)
        earlier = self._earlier_in_same_files(commits)
        since = None if earlier else self.base
        return earlier <= landed and self._has_change(tip, pull.start, pull.head, commits, since=since)

    def _earlier_in_same_files(self, commits: Collection[str]) -> set[str]:
        """The run's earlier commits that change files which these change too.

        A change that undoes one of those would seem to be in any commit that has neither. So if there are
        any, callers look only at the target's tip, and not at its history.
        """
        found, paths = set[str](), set[str]()
        for commit in reversed(self.merges):
            if commit in commits:
                paths |= self._paths[commit]
            elif paths & self._paths[commit]:
                found.add(commit)
        return found

    def _has_change(self, tip: str, old: str, new: str, commits: Sequence[str], *, since: str | None) -> bool:
        """Whether `tip` has the change from `old` to `new`, which these commits make."""
        via = self._intermediate_states(new, commits) if self.overlaps(commits) else []
        return containing.has_received(self._path, tip, old, new, since=since, via=via)

    def _intermediate_states(self, new: str, commits: Sequence[str]) -> list[str]:
        """Reverts the commits from `new`, last first, and keeps each state whose files change again later."""
        path, states, state = self._path, [], new
        for at, commit in reversed(list(enumerate(commits))[1:]):
            parent = trees.parent_of(path, commit)
            if trees.tree_of(path, state) == trees.tree_of(path, commit):
                state = parent
            else:
                tree = merging.merge(path, commit, state, parent).tree
                state = trees.commit(path, tree, [state], "Before a later commit")
            if self.paths_of(commits[:at]) & self.paths_of(commits[at:]):
                states.append(state)
        return states
