"""Whether a commit passes the tests as they were before units changed them without permission.

The run's branch has one commit for each merge. A merge that tampers with protected files would hide a fault
of any later one, so it is taken out again, with all that followed it, each time a commit is judged.
"""

from collections.abc import Iterator, Sequence
from functools import lru_cache
from pathlib import Path
from typing import NamedTuple, Protocol

from abreast.git import trees
from abreast.git.command import git, git_bytes
from abreast.plan.model import Unit
from abreast.protect import Protection, restored
from abreast.runner.checks.suites import Suite, own_gates, shared_gates
from abreast.runner.execution.commands import Command
from abreast.runner.state.records import Failure, RunState, Verdict
from abreast.text import clip, one_line, plain, some

_FILES_SHOWN, _LINES_SHOWN = 4, 8


class Rechecker(Protocol):
    """The part of `Verifier` that runs gates on older and on restored trees."""

    def passed_at(self, commit: str, suite: Suite, gate: Command) -> bool: ...
    def recheck(self, commit: str, suite: Suite, beside: str) -> Verdict: ...


class Merge(NamedTuple):
    """A unit's commit on the run's branch, or on its way there."""

    unit: Unit
    parent: str
    commit: str
    verified: str
    """The run's last verified commit before it. In a batch, that is not always its parent."""
    commands: tuple[str, ...]
    accepted: bool

    @property
    def changes(self) -> Protection:
        return _protection(self.unit, self.parent, self.commit, self.commands, False)

    @property
    def unpermitted(self) -> Protection:
        permission = ("**",) if self.accepted else self.unit.changes_tests
        return _protection(self.unit, self.parent, self.commit, self.commands, permission)


def history(state: RunState, repo: str) -> list[Merge]:
    """What has merged, oldest first."""
    plan, result = state.plan, state.repos[repo]
    if not (labels := {commit: label for label in result.merged for commit in state.units[label].commits}):
        return []
    merges, commands = [], dict.fromkeys(gate.run for gate in plan.settings(repo).gates)
    span = f"{plan.base(repo).commit}..{result.tip}"
    for line in git(Path(repo), "rev-list", "--reverse", "--first-parent", "--parents", span).splitlines():
        commit, parent, *_ = line.split()
        unit, record = plan.unit(labels[commit]), state.units[labels[commit]]
        commands |= dict.fromkeys(gate.command for gate in own_gates(unit))
        accepted = record.merged_despite.get(commit, ())
        merges.append(Merge(unit, parent, commit, parent, tuple(commands), "tests_changed" in accepted))
    return merges


class OldTests:
    """`merged` is the run's history, and `new` is what would follow it.

    `beside` is a commit of the user's that was merged in, whose own red tests are no unit's fault.
    """

    def __init__(
        self,
        state: RunState,
        verifier: Rechecker,
        suite: Suite,
        merged: Sequence[Merge],
        new: Sequence[Merge] = (),
        beside: str | None = None,
    ) -> None:
        self._plan, self._verifier, self._suite, self._beside = state.plan, verifier, suite, beside
        self._merges, self._first_new = [*merged, *new], len(merged)
        self._forgiven: set[Merge] = set()

    def failure(self, commit: str) -> Failure | None:
        """With the reason `tests_changed`."""
        self._forgive()
        for merges, subjects in self._spans_to_restore():
            if (verdict := self._verdict(merges, commit, self._suite.gates, subjects)).failure:
                return self._explained(merges, verdict.failure, verdict.failing)
        return None

    def without_new(self, commit: str) -> Verdict:
        """With only the new merges' changes put back."""
        new = self._merges[self._first_new :]
        gates = [gate for gate in self._suite.gates if self._passed_before(new[0], gate)]
        return self._run(new[0], [merge.unpermitted for merge in new], commit, gates)

    def _forgive(self) -> None:
        """A person who accepts a unit also accepts those earlier changes to tests that it rests on."""
        accepted = [index for index, merge in enumerate(self._merges[: self._first_new]) if merge.accepted]
        for index in reversed(range(max(accepted, default=0))):
            merges = self._merges[index : accepted[-1] + 1]
            if merges[0].unpermitted.alters_tests:
                commit = merges[-1].commit
                gates = [
                    gate for gate in self._suite.gates if self._verifier.passed_at(commit, self._suite, gate)
                ]
                if self._verdict(merges, commit, gates).failure:
                    self._forgiven.add(merges[0])

    def _spans_to_restore(self) -> Iterator[tuple[list[Merge], bool]]:
        """The merges from some point on, and whether code that a gate runs goes back too."""
        has_old = has_new = False
        for index, merge in enumerate(self._merges):
            changes, is_new = merge.unpermitted, index >= self._first_new
            if changes.alters_tests and merge not in self._forgiven:
                # Added tests hide nothing. The first are taken out all the same, in case one of them was
                # misread, unless a permitted change may have built on them.
                is_first = not has_new if is_new else not (has_old or self._is_built_on(index))
                if is_first or not changes.only_adds_tests:
                    yield self._merges[index:], False
                    has_old, has_new = True, is_new
            elif changes.tampered and is_new:
                yield self._merges[index:], True

    def _is_built_on(self, index: int) -> bool:
        paths = self._merges[index].changes.paths
        later = self._merges[index + 1 :]
        return any(paths & (merge.changes.paths - self._unpermitted(merge).paths) for merge in later)

    def _verdict(
        self, merges: list[Merge], commit: str, gates: Sequence[Command], subjects: bool = False
    ) -> Verdict:
        first = merges[0]
        old_gates = [gate for gate in gates if self._passed_before(first, gate)]
        verdicts = (
            self._run(first, changes, commit, old_gates, subjects) for changes in self._restorations(merges)
        )
        verdict = next(verdicts)
        if verdict.failure and all(other.failure for other in verdicts):
            return verdict
        # A gate that was red may need later units' new tests, but not the lines that were cut from it.
        cut = [g for g in gates if g not in old_gates and first.unpermitted.harness_changed(g.command)]
        return self._run(first, [first.unpermitted], commit, cut) if cut else Verdict()

    def _restorations(self, merges: list[Merge]) -> Iterator[list[Protection]]:
        """A permitted test may need what is put back, such as a new fixture. It then goes too.

        Each restoration takes out more: the unpermitted changes; then also permitted ones that only add
        tests or came with such a fixture; then all.
        """
        unpermitted = [self._unpermitted(merge) for merge in merges]
        yield unpermitted
        yield [
            merge.changes if changes.tampered or merge.changes.only_adds_tests else changes
            for merge, changes in zip(merges, unpermitted, strict=True)
        ]
        yield [merge.changes for merge in merges]

    def _run(
        self,
        first: Merge,
        changes: Sequence[Protection],
        commit: str,
        gates: Sequence[Command],
        subjects: bool = False,
    ) -> Verdict:
        tree = restored(changes, commit, subjects=subjects)
        put_back = trees.commit(Path(first.unit.repo), tree, [commit], "With the tests put back")
        return self._verifier.recheck(
            put_back, self._suite.allowing_flaky(gates), self._beside or first.verified
        )

    def _unpermitted(self, merge: Merge) -> Protection:
        return (merge._replace(accepted=True) if merge in self._forgiven else merge).unpermitted

    def _passed_before(self, merge: Merge, gate: Command) -> bool:
        """Any other gate may need the very tests that are left out."""
        repo = merge.unit.repo
        base = self._plan.base(repo).commit if gate in shared_gates(self._plan, repo) else None
        # A branch may join a red base. Deleting the red tests must not pass for mending them.
        if base and (merge.unit.branch or merge in self._merges[self._first_new :]):
            return True
        commits = dict.fromkeys([base or merge.verified, merge.verified, merge.parent])
        return any(self._verifier.passed_at(commit, self._suite, gate) for commit in commits)

    def _explained(self, merges: list[Merge], failure: Failure, failing: Sequence[str]) -> Failure:
        new = self._merges[self._first_new :]
        tampering = [merge for merge in reversed(merges) if self._unpermitted(merge).tampered]
        whose = [
            ("its" if [merge] == new else f"{merge.unit.label}'s")
            + f" changes to {some(merge.unpermitted.tampered)}"
            for merge in tampering
        ]
        why = f"it passes only with {some(whose)}; with those put back, {failure.why}"
        details = (*failing, *changed_lines(tampering, failing))
        return Failure("tests_changed", why, failure.log, failure.command, details=details)


def changed_lines(merges: Sequence[Merge], failing: Sequence[str]) -> list[str]:
    """The start of each unpermitted change, beginning with the files that the failing tests name."""
    said = " ".join(failing)
    files = [(merge, path) for merge in merges for path in merge.unpermitted.tampered]
    files.sort(key=lambda file: Path(file[1]).stem not in said)
    shown = []
    for merge, path in files[:_FILES_SHOWN]:
        options = ("-r", "-p", "-U0", "--no-renames", merge.parent, merge.commit, "--", path)
        patch = git_bytes(Path(merge.unit.repo), "diff-tree", *options).decode(errors="replace")
        lines = [line for line in patch.partition("\n@@")[2].split("\n") if line.startswith(("+", "-"))]
        shown.append(f"{merge.unit.label} changed {one_line(path)}" + (":" if lines else ""))
        shown += [clip(plain(line).expandtabs(4), 160) for line in lines[:_LINES_SHOWN]]
        if len(lines) > _LINES_SHOWN:
            shown.append(f"… and {len(lines) - _LINES_SHOWN:,} more")
    if len(files) > _FILES_SHOWN:
        shown.append(f"Also changed: {one_line(some([path for _, path in files[_FILES_SHOWN:]]))}")
    return shown


@lru_cache(maxsize=2048)  # Each merge asks again about all those before it.
def _protection(
    unit: Unit, parent: str, commit: str, commands: tuple[str, ...], permission: bool | tuple[str, ...]
) -> Protection:
    if permission:
        return _protection(unit, parent, commit, commands, False).less(permission)
    return Protection(Path(unit.repo), parent, commit, unit.protect, commands)
