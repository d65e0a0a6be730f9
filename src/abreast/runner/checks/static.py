"""The checks that need no command to be run: scope, evidence, answers and conflict markers."""

import re
from collections.abc import Sequence
from pathlib import Path

from abreast.git import merging, trees
from abreast.globs import Scope
from abreast.plan.model import Plan, Unit
from abreast.runner import findings
from abreast.runner.checks import evidence
from abreast.runner.state.records import Failure, UnitRecord
from abreast.text import one_line, some


def evidence_commands(plan: Plan, unit: Unit) -> list[str]:
    """The commands whose last lines its agent must paste."""
    if not unit.writes:
        return []
    own = [*(gate.run for gate in unit.gates), *unit.proves]
    return list(dict.fromkeys(own or [gate.run for gate in plan.gates]))


def inspect(plan: Plan, unit: Unit, record: UnitRecord) -> Failure | None:
    """Of saved work."""
    assert record.base and record.work
    repo = Path(unit.repo)
    changes = trees.changes(repo, record.base, record.work) if record.changed_count else []
    # A read-only unit may leave scratch files.
    paths = [change.path for change in changes if unit.writes or change.old]
    if failure := of_claims(plan, unit, record, paths):
        return failure
    if paths and (marked := merging.new_markers(repo, record.base, record.work)):
        return Failure("conflict", f"it left conflict markers in {some(marked)}")
    said = f"{record.result.summary} {record.result.answer or ''}" if record.result else ""
    if not record.by_hand and (left := [path for path in unresolved(repo, record) if not names(said, path)]):
        return Failure("conflict", f"it did not settle the conflict in {some(left)}, where git took one side")
    return None


def names(text: str, path: str) -> bool:
    """As a whole path: `data.py`, `src/a.py` and `a.py.bak` do not name `a.py`."""
    return bool(re.search(rf"(?<![\w./-])(?:\./)?{re.escape(path)}(?![\w/-]|\.\w)", text))


def unresolved(repo: Path, record: UnitRecord) -> list[str]:
    """Conflicts without markers that are still as git left them."""
    edited = {
        tree: {change.path for change in trees.changes(repo, tree, record.work or tree)}
        for tree in set(record.unmarked_conflicts.values())
    }
    return [path for path, tree in record.unmarked_conflicts.items() if path not in edited[tree]]


def of_claims(plan: Plan, unit: Unit, record: UnitRecord, changed: Sequence[str]) -> Failure | None:
    scope = Scope([*unit.writes, *plan.regenerate] if unit.writes else [])
    if outside := [path for path in changed if not scope.covers(path)]:
        allowed = f"outside its scope ({some(list(unit.writes))})" if unit.writes else "but it is read-only"
        return Failure("scope", one_line(f"it changed {some(outside, 8)}, {allowed}", 1000))
    result = record.result
    if not (unit.prompt and result) or record.by_hand:
        return None
    if changed and (missing := evidence.missing(result.evidence, record.attempts[-1].owed, unit.item)):
        return Failure("no_evidence", f"it gave no last line of {some([f'`{name}`' for name in missing])}")
    if unanswered := findings.unanswered(plan.questions, result.findings):
        return Failure("unanswered", f"it has no finding on {some([f'“{name}”' for name in unanswered])}")
    return None
