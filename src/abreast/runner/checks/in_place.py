"""A unit that works in the user's own folder. It is checked, but nothing is committed or held back."""

from collections.abc import Callable
from pathlib import Path

from msgspec import json
from msgspec.structs import replace

from abreast.files import write_json
from abreast.git.command import git_list
from abreast.globs import Scope
from abreast.plan.model import Plan, Unit
from abreast.runner.checks.suites import Suite, own_gates, shared_gates
from abreast.runner.checks.verifier import Verifier
from abreast.runner.execution import file_hashes
from abreast.runner.execution.commands import NO_TESTS, Command, CommandResult, tests_lost
from abreast.runner.execution.executor import GateSpec
from abreast.runner.state.records import Verdict


class InPlace:
    def __init__(self, plan: Plan, unit: Unit, notes: Path) -> None:
        self._plan, self._unit, self._notes, self._before = plan, unit, notes, notes / "before.json"
        self._commit = plan.base(unit.repo).commit
        shared = shared_gates(plan, unit.repo) if unit.writes else ()
        self._gates = list(dict.fromkeys([*shared, *own_gates(unit)]))

    def note_start(self, run: Callable[[GateSpec], CommandResult]) -> None:
        """How the folder and its tests were before the unit first touched it."""
        if not self._before.exists():
            for number, gate in enumerate(self._gates):
                if gate.junit:
                    ran = run(
                        GateSpec(repo=self._unit.repo, commit=None, gate=gate, timeout=self._unit.timeout)
                    )
                    (self._notes / f"gate-before-{number}.json").write_bytes(json.encode(ran))
            write_json(self._before, self._hashes())

    def changed(self) -> list[str]:
        """For a read-only unit, without the scratch files that it may add."""
        before, folder = file_hashes.read(self._before), Path(self._unit.repo)
        changed = [
            path for path in file_hashes.differing(before, self._hashes()) if not self._plan.is_report(path)
        ]
        if self._unit.writes or not changed:
            return changed
        tracked = set(git_list(folder, "ls-tree", "-rz", "--name-only", self._commit) if self._commit else ())
        return [path for path in changed if path in before or path in tracked]

    def verify(self, verifier: Verifier, accepted: tuple[str, ...]) -> Verdict:
        if not self._gates:
            return Verdict()
        unit, before_gates = self._unit, self._hashes()
        # Setup is for new worktrees: this folder has what it needs, and `npm ci` would throw that away.
        suite = Suite(
            (), (*(Command(command, unit.item) for command in unit.build), *self._gates), unit.timeout
        )
        baselines = {gate: self._baseline(number) for number, gate in enumerate(self._gates) if gate.junit}
        verdict = verifier.run_in_place(suite, baselines, is_flaky_accepted="flaky" in accepted)

        # What the gates wrote must not count against a later attempt.
        before, now = file_hashes.read(self._before), self._hashes()
        made = [path for path in now if before_gates.get(path) == before.get(path) != now[path]]
        write_json(self._before, before | {path: now[path] for path in made})

        if not verdict.lost or unit.changes_tests is True or "tests_changed" in accepted:
            return verdict
        is_permitted = any(map(Scope(unit.changes_tests or ()).covers, self.changed()))
        return verdict if is_permitted else verdict._replace(failure=tests_lost([*verdict.lost.values()]))

    def _baseline(self, number: int) -> CommandResult:
        if (file := self._notes / f"gate-before-{number}.json").exists():
            return json.decode(file.read_bytes(), type=CommandResult)
        # Version 0.1.0 kept only the tests, so the exit code is taken to be the usual one.
        return replace(NO_TESTS, code=1, tests=file_hashes.read(self._notes / f"tests-before-{number}.json"))

    def _hashes(self) -> file_hashes.Hashes:
        folder = Path(self._unit.repo)
        if self._commit:
            return file_hashes.of_checkout(folder, self._commit)
        return {path: file_hashes.hash_of(folder / path) for path in file_hashes.files_under(folder, "")}
