"""Divides a run's result into what its pull requests will hold, and verifies each part as it will stand."""

import dataclasses
from collections.abc import Iterator, Mapping, Sequence, Set
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

from msgspec.structs import replace

from abreast.git import merging, trees
from abreast.globs import Scope
from abreast.runner import merge, publishing
from abreast.runner.checks.suites import merged_units, suite_for
from abreast.runner.commands.readiness import NotLanded, ungated
from abreast.runner.engine.owner import OwnedRun
from abreast.runner.report import is_gated
from abreast.runner.state.events import Noticed
from abreast.runner.state.records import Failure, RunState
from abreast.text import some

_MAX_SINGLE_TRIES = 4


class Part(NamedTuple):
    """What one pull request will hold."""

    unit: str | None
    """None if it has the work of all units."""
    commits: dict[str, str]
    """The commits of the run's branch whose changes it adds, with their units' labels."""
    start: str
    """The commit of the target branch that it starts from. A stack has one for all its parts."""
    replayed: dict[str, str]
    """For each of `commits`, and those of the parts below: the same change, replayed on `start`."""
    below: str | None = None
    """The unit that it is stacked on."""

    @property
    def verified(self) -> str:
        return list(self.replayed.values())[-1]


class Splitter:
    """For one repository. `landed` are the run's commits whose changes have reached the `target` commit."""

    def __init__(self, run: OwnedRun, repo: str, target: str, landed: Set[str], *, unverified: bool) -> None:
        self._run, self._repo, self._path = run, repo, Path(repo)
        self._base, self._target = run.plan.base(repo).commit or "", target
        self._merges = publishing.merges(run.state, repo)
        self._landed, self._may_be_ungated = landed, unverified

    @cached_property
    def _paths(self) -> dict[str, set[str]]:
        return {commit: trees.changed_by(self._path, commit) for commit in self._merges}

    def whole(self) -> list[Part]:
        if not (commits := self._pending(set(self._merges.values()))):
            return []
        result, start = self._run.state.repos[self._repo], self._target if self._landed else self._base
        if result.checked and not self._landed:
            return [Part(None, commits, start, {commit: commit for commit in commits})]
        if isinstance(replayed := self._verified(set(result.merged), start), Failure):
            where = "On top of the part that has been merged" if self._landed else "On the result"
            raise _refusal(f"{where}, ", replayed, "Change that with `abreast revise`.")
        return [Part(None, commits, start, replayed)]

    def each(self) -> list[Part]:
        """Each comes after the one that it is stacked on."""
        order = list(dict.fromkeys(self._merges.values()))
        needs = {label: self._declared_needs(label) & set(order[:at]) for at, label in enumerate(order)}
        while True:
            parts: dict[str, Part] = {}
            for label, stack in stacks(order, needs).items():
                if not (commits := self._pending({label})):
                    continue
                below = next((parts[other] for other in reversed(stack) if other in parts), None)
                start = below.start if below else self._start_of({label, *stack})
                if isinstance(replayed := self._verified({label, *stack}, start), Failure):
                    needs[label] |= self._undeclared_needs(
                        label, set(stack), order[: order.index(label)], replayed
                    )
                    break
                parts[label] = Part(label, commits, start, replayed, below.unit if below else None)
            else:
                return list(parts.values())

    def _pending(self, labels: Set[str]) -> dict[str, str]:
        return {c: label for c, label in self._merges.items() if label in labels and c not in self._landed}

    def _start_of(self, labels: Set[str]) -> str:
        """The base, unless it builds on work that is in the target by now."""
        return self._target if any(self._merges[commit] in labels for commit in self._landed) else self._base

    def _declared_needs(self, label: str) -> set[str]:
        found, pending = set[str](), [label]
        while pending:
            unit = self._run.plan.unit(pending.pop())
            pending += (new := {*unit.needs, *self._run.state.units[unit.label].changeset.stacked_on} - found)
            found |= new
        return found

    def _undeclared_needs(
        self, label: str, stack: set[str], earlier: list[str], failure: Failure
    ) -> set[str]:
        """The siblings without which it does not pass, though the plan does not say that it needs them."""
        others = [other for other in earlier if other not in stack]
        if failure.reason != "flaky":
            for guess in self._guesses(label, others):
                labels = {label, *stack, *guess}
                if not isinstance(self._verified(labels, self._start_of(labels)), Failure):
                    self._run.record(
                        Noticed(f"is stacked on {some(guess)}, since without that {failure.why}", label)
                    )
                    return set(guess)
        where = f"stacked on {some(sorted(stack))}" if stack else "alone"
        way_out = "Leave out --each, to put all the work in one pull request."
        raise _refusal(f"{label} can't have a pull request of its own: {where}, ", failure, way_out)

    def _guesses(self, label: str, others: list[str]) -> Iterator[list[str]]:
        """Siblings to stack it on: those that changed the same files, each of the nearest, then all."""
        paths = self._paths_of(label)
        singles = [[other] for other in reversed(others[-_MAX_SINGLE_TRIES:])]
        guesses = [[other for other in others if paths & self._paths_of(other)], *singles, others]
        return map(list, filter(None, dict.fromkeys(map(tuple, guesses))))

    def _paths_of(self, label: str) -> set[str]:
        commits = self._run.state.units[label].commits
        return {path for commit in commits for path in self._paths[commit]}

    def _verified(self, labels: Set[str], start: str) -> dict[str, str] | Failure:
        """The work of these units, replayed after `start`, if that passes."""
        run, tip, replayed = self._run, start, {}
        left_out: set[str] = set()
        for commit, label in self._merges.items():
            if start != self._base and commit in self._landed:
                continue
            if label not in labels:
                left_out |= self._paths[commit]
                continue
            if isinstance(made := self._replay(commit, label, tip), Failure):
                return made
            if paths := self._shrunk(commit, made, left_out & self._paths[commit]):
                return Failure("conflict", f"it takes back other units' work in {some(paths)}")
            replayed[commit] = tip = made
        verifier = run.verifier(self._repo)
        verifier.state = state = _state_with_only(verifier.state, self._repo, labels, start, replayed)
        if not is_gated(state, state.repos[self._repo]) and not self._may_be_ungated:
            raise ungated(f"the work of {some(sorted(labels))} on its own", "push")
        suite = suite_for(state.plan, merged_units(state, self._repo))
        return verifier.verify(tip, suite, beside=start).failure or replayed

    def _shrunk(self, commit: str, replayed: str, paths: Set[str]) -> list[str]:
        """Where its change has become smaller. To undo what is not there merges without a conflict."""
        if not paths:
            return []
        rebuilt = Scope(list(self._run.plan.settings(self._repo).regenerate))
        before, now = (trees.lines_changed_by(self._path, each) for each in (commit, replayed))
        return sorted(path for path in paths if now.get(path, -1) < before[path] and not rebuilt.covers(path))

    def _replay(self, commit: str, label: str, onto: str) -> str | Failure:
        plan, (parent, *merged) = self._run.plan, trees.parents_of(self._path, commit)
        if parent == onto:
            return commit
        # A branch unit brings its whole history, so the tree must have any sibling's commits in that too.
        old, new = (merging.fork(self._path, onto, merged[0]), merged[0]) if merged else (parent, commit)
        assert old
        tree, conflicts = merge.around_regenerated(plan, self._path, old, onto, new)
        if conflicts:
            return Failure("conflict", f"it conflicts in {some(conflicts)}")
        message, timeout = str(publishing.message_of(self._path, commit)), plan.unit(label).timeout
        return merge.commit_regenerated(
            plan, self._run.executor, self._repo, tree, [onto, *merged], message, timeout
        )


def stacks(order: Sequence[str], needs: Mapping[str, Set[str]]) -> dict[str, list[str]]:
    """For each unit, those below it from the bottom up. Each needs only units before it in `order`.

    A pull request has one base, so where a unit needs two others, the later of those goes on the earlier.
    """
    below = {label: sorted(needs[label], key=order.index) for label in order}
    for label in reversed(order):
        if below[label]:
            *rest, top = below[label]
            below[top] = sorted({*below[top], *rest}, key=order.index)
    found: dict[str, list[str]] = {}
    for label in order:
        found[label] = [*found[below[label][-1]], below[label][-1]] if below[label] else []
    return found


def _state_with_only(
    state: RunState, repo: str, labels: Set[str], start: str, replayed: Mapping[str, str]
) -> RunState:
    """The run as it would be had it begun at `start`, and merged only these."""
    units = dict(state.units)
    for label in labels:
        record = units[label]
        units[label] = replace(
            record,
            commits=tuple(replayed[commit] for commit in record.commits if commit in replayed),
            merged_despite={replayed[c]: why for c, why in record.merged_despite.items() if c in replayed},
        )
    result = state.repos[repo]
    merged = tuple(label for label in result.merged if label in labels)
    result = replace(result, tip=[start, *replayed.values()][-1], merged=merged)
    bases = tuple(replace(base, commit=start) if base.repo == repo else base for base in state.plan.bases)
    plan = replace(state.plan, bases=bases)
    return dataclasses.replace(state, plan=plan, repos=state.repos | {repo: result}, units=units)


def _refusal(where: str, failure: Failure, way_out: str) -> NotLanded:
    log = f" (log: {failure.log})" if failure.log else ""
    return NotLanded(f"{where}{failure.why}{log}. Nothing was pushed. {way_out}")
