"""A unit that works in the user's own folder. It is checked, but nothing is committed or held back."""

from pathlib import Path

from msgspec import json
from msgspec.structs import replace

from abreast.git.command import git_list
from abreast.globs import Scope
from abreast.plan.model import Unit
from abreast.runner.checks import static
from abreast.runner.checks.suites import own_gates, shared_gates
from abreast.runner.engine.owner import OwnedRun
from abreast.runner.execution import file_hashes
from abreast.runner.execution.commands import (
    NO_TESTS,
    Command,
    CommandResult,
    compared,
    fault,
    run_command,
    tests_lost,
)
from abreast.runner.state import transitions
from abreast.runner.state.records import Check, Failure, UnitRecord, first_names
from abreast.text import count


def prepare(run: OwnedRun, unit: Unit, port: int) -> Failure | None:
    """Note how the folder was before the unit first touched it."""
    before = run.unit_folder(unit.label) / "before.json"
    if not before.exists():
        for number, gate in enumerate(_gates(run, unit)):
            if gate.junit:
                ran = _run(run, unit, gate, port)
                (before.parent / f"gate-before-{number}.json").write_bytes(json.encode(ran))
        file_hashes.write(before, _look(run, unit))
    return None


def note_changes(run: OwnedRun, unit: Unit) -> None:
    changed = _changed(run, unit)
    run.ledger.update_unit(unit.label, changed=first_names(changed), changed_count=len(changed))


def verify(run: OwnedRun, unit: Unit, port: int) -> None:
    checks: list[Check] = []
    lost: list[str] = []
    excused = 0
    failure = static.of_claims(run.plan, unit, run.ledger.unit(unit.label), _changed(run, unit))
    gates = [] if failure else _gates(run, unit)
    # Setup is for new worktrees: this folder has what it needs, and `npm ci` would throw that away.
    builds = [Command(command, unit.item) for command in unit.build] if gates else []
    before_gates = _look(run, unit) if gates else {}
    for number, step in enumerate([*builds, *gates], start=-len(builds)):
        baseline = _baseline(run.unit_folder(unit.label), number) if step.junit else None
        ran = first = _run(run, unit, step, port)
        if fault(first, baseline):
            ran = _run(run, unit, step, port)
        checks.append(Check(ran.command, not fault(ran, baseline), ran.last_line, ran.log))
        if why := fault(ran, baseline):
            failure = Failure("gate", why, ran.log, ran.command)
        elif ran is not first and not step.flaky and "flaky" not in run.ledger.unit(unit.label).accepted:
            failure = Failure("flaky", f"{fault(first, baseline)}, but passes when it runs again", first.log)
        if failure:
            break
        lost += compared(ran, baseline).lost.values()
        excused += ran.failures
    if gates:
        _excuse(run, unit, before_gates)
    if lost and not failure and not _may_lose_tests(unit, run.ledger.unit(unit.label), _changed(run, unit)):
        failure = tests_lost(lost)
    with run.ledger.together():
        transitions.note_checks(run, unit.label, checks)
        if failure:
            transitions.reject(run, unit.label, failure)
        else:
            transitions.finish(run, unit.label)
            if excused:
                run.ledger.warn(
                    f"The gates of {unit.label} pass but for {count(excused, 'test')} that failed already."
                    " Another cause of failure can't be ruled out."
                )


def _may_lose_tests(unit: Unit, record: UnitRecord, changed: list[str]) -> bool:
    if unit.changes_tests is True or "tests_changed" in record.accepted:
        return True
    return any(map(Scope(unit.changes_tests or ()).covers, changed))


def _gates(run: OwnedRun, unit: Unit) -> list[Command]:
    return list(dict.fromkeys([*(shared_gates(run.plan) if unit.writes else ()), *own_gates(unit)]))


def _run(run: OwnedRun, unit: Unit, step: Command, port: int) -> CommandResult:
    return run_command(run, step, unit.repo, Path(unit.repo), port, unit.timeout)


def _baseline(folder: Path, number: int) -> CommandResult:
    if (file := folder / f"gate-before-{number}.json").exists():
        return json.decode(file.read_bytes(), type=CommandResult)
    # Version 0.1.0 kept only the tests, so the exit code is taken to be the usual one.
    return replace(NO_TESTS, code=1, tests=file_hashes.read(folder / f"tests-before-{number}.json"))


def _look(run: OwnedRun, unit: Unit) -> file_hashes.Hashes:
    folder = Path(unit.repo)
    if commit := run.base(unit.repo).commit:
        return file_hashes.of_checkout(folder, commit)
    return {path: file_hashes.hash_of(folder / path) for path in file_hashes.files_under(folder, "")}


def _changed(run: OwnedRun, unit: Unit) -> list[str]:
    """For a read-only unit, without the scratch files that it may add."""
    before = file_hashes.read(run.unit_folder(unit.label) / "before.json")
    changed = [
        path for path in file_hashes.differing(before, _look(run, unit)) if not run.plan.is_report(path)
    ]
    if unit.writes or not changed:
        return changed
    commit = run.base(unit.repo).commit
    tracked = (
        set(git_list(Path(unit.repo), "ls-tree", "-r", "-z", "--name-only", commit)) if commit else set()
    )
    return [path for path in changed if path in before or path in tracked]


def _excuse(run: OwnedRun, unit: Unit, before_gates: file_hashes.Hashes) -> None:
    """What the gates wrote must not count against a later attempt."""
    file, now = run.unit_folder(unit.label) / "before.json", _look(run, unit)
    before = file_hashes.read(file)
    made = [path for path in now if before_gates.get(path) == before.get(path) != now[path]]
    file_hashes.write(file, before | {path: now[path] for path in made})
