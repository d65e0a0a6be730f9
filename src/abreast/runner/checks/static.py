"""The checks that need no command to be run: scope, evidence, answers and conflict markers."""

import re
from collections.abc import Sequence
from pathlib import Path

from msgspec.structs import replace

from abreast.git import merging, trees
from abreast.globs import Scope
from abreast.plan.model import Plan, Unit
from abreast.runner import findings
from abreast.runner.checks import evidence
from abreast.runner.state.hidden_gates import is_hidden, visible
from abreast.runner.state.records import Changeset, Failure, UnitRecord, Verdict
from abreast.text import one_line, some

_DURATION = re.compile(r"\d[\d.]* ?(?:ms|s|seconds)\b")
"""It differs from run to run, so it is no sign that an agent misreported."""


def evidence_commands(plan: Plan, unit: Unit) -> list[str]:
    """The commands whose last lines its agent must paste."""
    if not unit.writes:
        return []
    own = replace(unit, gates=visible(unit.gates)).checks
    return list(dict.fromkeys(own or [gate.run for gate in visible(plan.settings(unit.repo).gates)]))


def check_saved_work(plan: Plan, unit: Unit, record: UnitRecord) -> Failure | None:
    repo, base, work = Path(unit.repo), record.changeset.base, record.changeset.work
    assert base and work
    changes = trees.changes(repo, base, work) if record.changeset.changed_count else []
    # A read-only unit may leave scratch files.
    paths = [change.path for change in changes if unit.writes or change.old]
    if failure := check_scope_and_result(plan, unit, record, paths):
        return failure
    if paths and (marked := merging.new_markers(repo, base, work)):
        return Failure("conflict", f"it left conflict markers in {some(marked)}")
    said = f"{record.result.summary} {record.result.answer or ''}" if record.result else ""
    left = [] if record.by_hand else unresolved(repo, record.changeset)
    if left := [path for path in left if not names(said, path)]:
        return Failure("conflict", f"it did not settle the conflict in {some(left)}, where git took one side")
    return None


def with_agent_claims(unit: Unit, record: UnitRecord, verdict: Verdict) -> Verdict:
    """With what the agent said of each command beside what abreast saw."""
    said = record.result.evidence if record.result else ()
    # A hidden gate may have the command of another, but no agent has run it.
    checks = [
        c if is_hidden(c.log) else replace(c, claim=evidence.claim_for(said, c.command, unit.item))
        for c in verdict.checks
    ]
    failure = verdict.failure
    if failure and failure.reason == "gate" and failure.command and not is_hidden(failure.log):
        claim = evidence.claim_for(said, failure.command, unit.item)
        if claim and _DURATION.sub("", one_line(claim)) not in _DURATION.sub("", failure.why):
            failure = replace(failure, why=f'says "{one_line(claim, 100)}", but {failure.why}')
    return verdict._replace(checks=tuple(checks), failure=failure)


def is_same_line(said: str, seen: str) -> bool:
    return _DURATION.sub("", one_line(said)) == _DURATION.sub("", one_line(seen))


def names(text: str, path: str) -> bool:
    """As a whole path: `data.py`, `src/a.py` and `a.py.bak` do not name `a.py`."""
    return bool(re.search(rf"(?<![\w./-])(?:\./)?{re.escape(path)}(?![\w/-]|\.\w)", text))


def unresolved(repo: Path, changeset: Changeset) -> list[str]:
    """Conflicts without markers that are still as git left them."""
    edited = {
        tree: trees.changed_paths(repo, tree, changeset.work or tree)
        for tree in set(changeset.unmarked_conflicts.values())
    }
    return [path for path, tree in changeset.unmarked_conflicts.items() if path not in edited[tree]]


def check_scope_and_result(
    plan: Plan, unit: Unit, record: UnitRecord, changed: Sequence[str]
) -> Failure | None:
    scope = Scope([*unit.writes, *plan.settings(unit.repo).regenerate] if unit.writes else [])
    if outside := [path for path in changed if not scope.covers(path)]:
        allowed = f"outside its scope ({some(list(unit.writes))})" if unit.writes else "but it is read-only"
        return Failure("scope", one_line(f"it changed {some(outside, 8)}, {allowed}", 1000))
    result = record.result
    if not (unit.prompt and result) or record.by_hand:
        return None
    if changed and (missing := evidence.missing(result.evidence, record.attempt.owed, unit.item)):
        return Failure("no_evidence", f"it gave no last line of {some([f'`{name}`' for name in missing])}")
    if unanswered := findings.unanswered(plan.questions, result.findings):
        return Failure("unanswered", f"it has no finding on {some([f'“{name}”' for name in unanswered])}")
    return None
