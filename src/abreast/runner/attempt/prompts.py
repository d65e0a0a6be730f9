"""Fills in what a unit's agent is told. The words are in templates/."""

import json
import os
import shlex
from collections.abc import Mapping, Sequence
from pathlib import Path

from msgspec import to_builtins
from msgspec.structs import replace

from abreast import agents, process, templates
from abreast.agents.result import Result
from abreast.git import merging, trees
from abreast.plan.model import Plan, Sandbox, Unit
from abreast.runner.attempt.retry_context import diff_of, retry_context
from abreast.runner.checks.static import unresolved
from abreast.runner.state.hidden_gates import disclosed_plan, disclosed_record, is_hidden, visible
from abreast.runner.state.records import UnitRecord
from abreast.text import clip, one_line, some

_SIBLINGS_SHOWN = 20
_SIBLINGS_COMMANDS_SHOWN = 10
_ROOM_FOR_RESULTS = 60_000
_OUTPUT_BYTES = 100_000
_QUESTION_LENGTH = 4_000
_EVERYTHING = "**"


def preview(plan: Plan, unit: Unit, sandbox: Sandbox) -> str:
    """A unit's first prompt, without the results that it will have by then."""
    return unit_prompt(plan, unit, {unit.label: UnitRecord(label=unit.label)}, sandbox=sandbox)


def unit_prompt(
    plan: Plan,
    unit: Unit,
    records: Mapping[str, UnitRecord],
    claims: Sequence[str] = (),
    sandbox: Sandbox = "off",
) -> str:
    failed = records[unit.label].failure
    plan, unit, record = _disclosed(plan, unit, records)
    repo = Path(unit.repo)
    results = {
        label: result for label in unit.needs if label in records and (result := records[label].whole_result)
    }
    finished = [a.result for a in record.attempts if a.result and a.result.status == "done"]
    base, work = record.changeset.base, record.changeset.work
    is_revision = record.kind == "revise" and finished
    shares_files = plan.overlap in ("merge", "lock")
    cause, output = _cause(record)
    return templates.render(
        "unit.md",
        plan=plan,
        unit=unit,
        record=record,
        item_path=_item_path(unit),
        failure=record.failure,
        was_hidden=bool(failed and is_hidden(failed.log)),
        cause=cause,
        output=output,
        retry_context=_retry_context(unit, record, cause),
        marked=merging.new_markers(repo, base, work)
        if base and work and record.changeset.changed_count
        else [],
        unmarked_conflicts=unresolved(repo, record.changeset),
        earlier_result=quoted({unit.label: record.whole_result or finished[-1]})[0] if is_revision else "",
        merged_diff=diff_of(repo, record.commits) if is_revision else "",
        has_summary=bool(finished),
        guidance=_guidance(record),
        claims=claims,
        sandbox=sandbox,
        may_change_anything=_EVERYTHING in unit.writes,
        shares_files=shares_files,
        siblings=_siblings(plan, unit, with_tasks=shares_files),
        needed=quoted(results),
        commands=_commands(plan, unit, records),
        junit_gates=[gate.run for gate in (*plan.settings(unit.repo).gates, *unit.gates) if gate.junit],
        hooked=agents.has_hooks(plan.agents[unit.agent]),
    )


def follow_up_prompt(plan: Plan, unit: Unit, records: Mapping[str, UnitRecord]) -> str:
    """The next message in a conversation that has had its task already."""
    plan, unit, record = _disclosed(plan, unit, records)
    return templates.render(
        "follow-up.md",
        unit=unit,
        record=record,
        guidance=record.guidance[record.attempt.guidance_seen :],
        commands=_commands(plan, unit, records),
    )


def quoted(results: Mapping[str, Result]) -> list[str]:
    """Each as one line of JSON, so that no result can pass for a part of the prompt."""
    room = max(500, _ROOM_FOR_RESULTS // max(1, len(results)))
    lines = []
    for label, result in results.items():
        findings = [{k: v for k, v in finding.items() if v} for finding in to_builtins(result.findings)]
        parts = {"summary": result.summary, "findings": findings, "answer": result.answer}
        text = json.dumps({key: part for key, part in parts.items() if part}, ensure_ascii=False)
        lines.append(f"{label}: {clip(text, room)}")
    return lines


def _disclosed(plan: Plan, unit: Unit, records: Mapping[str, UnitRecord]) -> tuple[Plan, Unit, UnitRecord]:
    """Of other units' records, a prompt takes only results and commits."""
    own = replace(unit, gates=visible(unit.gates))
    return disclosed_plan(plan), own, disclosed_record(records[unit.label])


def _guidance(record: UnitRecord) -> list[tuple[str, str]]:
    """Each text of the user's, with any blocker that it followed: "the second" means nothing alone."""
    pairs = []
    for position, text in enumerate(record.guidance):
        results = [a.result for a in record.attempts if a.result and a.guidance_seen <= position]
        question = ""
        if results and (last := results[-1]).status == "blocked":
            claim = last.blocker.claim if last.blocker else last.summary
            question = json.dumps(clip(claim, _QUESTION_LENGTH), ensure_ascii=False)
        pairs.append((question, text))
    return pairs


def _cause(record: UnitRecord) -> tuple[str, str]:
    """What was wrong with the earlier work, and how its output ended. Nothing, if the cause lay elsewhere."""
    failure, is_fix = record.failure, record.kind in ("fix", "conflict")
    if not failure or failure.resume_at or not (is_fix or failure.rule.is_shown_to_agent):
        return "", ""
    output = process.tail(Path(failure.log)) if is_fix and failure.log else ""
    return "\n".join([failure.why, *failure.details]), output and json.dumps(output, ensure_ascii=False)


def _retry_context(unit: Unit, record: UnitRecord, cause: str) -> str:
    failure, base, work = record.failure, record.changeset.base, record.changeset.work
    if record.kind not in ("fix", "conflict") or not (cause and failure and base and work):
        return ""
    output = process.tail(Path(failure.log), _OUTPUT_BYTES) if failure.log else ""
    why = f"{failure.reason}: {cause}"
    return retry_context(Path(unit.repo), base, work, task=unit.prompt or "", why=why, output=output)


def _item_path(unit: Unit) -> str | None:
    """Where the item leads, if the task names it and it is a path that a worktree would take otherwise."""
    if not unit.item or unit.item not in (unit.prompt or "") or "\0" in unit.item:
        return None
    path = os.path.realpath(os.path.join(unit.repo, os.path.expanduser(unit.item)))
    if path == unit.repo:
        return path
    if os.path.exists(path):
        return path if unit.item.startswith("../") else None
    # An item that named the repository did so from the plan's folder, which a stored plan does not know.
    return unit.repo if os.path.basename(path) == os.path.basename(unit.repo) else None


def _commands(plan: Plan, unit: Unit, records: Mapping[str, UnitRecord]) -> list[str]:
    """All that will judge its work: its own commands, the plan's, and those of the work that it starts on."""
    commands = unit.checks
    if unit.writes:
        theirs = [
            command
            if other.item in (None, unit.item)
            else f"(export ABREAST_ITEM={shlex.quote(other.item or '')}; {command})"
            for other in _merged_before(plan, unit, records)
            for command in other.checks
        ]
        commands += [gate.run for gate in plan.settings(unit.repo).gates]
        commands += [*dict.fromkeys(theirs)][:_SIBLINGS_COMMANDS_SHOWN]
    return list(dict.fromkeys(commands))


def _merged_before(plan: Plan, unit: Unit, records: Mapping[str, UnitRecord]) -> list[Unit]:
    """The siblings with commands whose work is in its worktree. Those that it clashed with come first."""
    record = records[unit.label]
    merged = {
        records[other.label].commits[0]: other
        for other in plan.writers(unit.repo)
        if other.label != unit.label and other.checks
        if other.label in records and records[other.label].commits
    }
    if not merged or not record.changeset.base:
        return []
    commits = trees.commits_between(Path(unit.repo), plan.base(unit.repo).commit or "", record.changeset.base)
    present = [merged[commit] for commit in commits if commit in merged]
    return sorted(present, key=lambda other: other.label not in record.clashes_with)


def _task_of(unit: Unit) -> str:
    return unit.prompt or (f"merges the branch {unit.branch}" if unit.branch else f"runs `{unit.run}`")


def _siblings(plan: Plan, unit: Unit, *, with_tasks: bool) -> list[str]:
    """Where scopes may overlap they say little, so the tasks tell the units apart."""
    others = [o for o in plan.main_units if o.repo == unit.repo and o.label != unit.task_label and o.writes]
    if not unit.writes:
        return []
    lines = [
        f"{other.label}: {one_line(other.title or _task_of(other), 300)}"
        if with_tasks
        else f"{other.label}: {some(list(other.writes), 6)}"
        for other in others[:_SIBLINGS_SHOWN]
    ]
    if len(others) > _SIBLINGS_SHOWN:
        lines.append(f"and {len(others) - _SIBLINGS_SHOWN} more")
    return lines
