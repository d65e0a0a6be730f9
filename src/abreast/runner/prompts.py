"""Fills in what a unit's agent is told. The words are in conduct/."""

import json
from collections.abc import Mapping, Sequence
from pathlib import Path

from msgspec import to_builtins

from abreast import agents, conduct, process
from abreast.agents.result import Result
from abreast.git import merging
from abreast.plan.model import Plan, Unit
from abreast.runner.packet import state_packet
from abreast.runner.records import UnitRecord
from abreast.runner.verify.inspection import owed_commands, undecided
from abreast.text import clip, some

_SIBLINGS_SHOWN = 20
_ROOM_FOR_RESULTS = 60_000
_OUTPUT_BYTES = 100_000


def preview(plan: Plan, unit: Unit) -> str:
    """A unit's first prompt, without the results that it will have by then."""
    return unit_prompt(plan, unit, {unit.label: UnitRecord(label=unit.label)}) if unit.prompt else ""


def unit_prompt(plan: Plan, unit: Unit, records: Mapping[str, UnitRecord], claims: Sequence[str] = ()) -> str:
    record, owed = records[unit.label], owed_commands(plan, unit)
    results = {
        label: result for label in unit.needs if label in records and (result := records[label].result)
    }
    has_work = record.base and record.work and record.changed_count
    return conduct.render(
        "unit.md",
        plan=plan,
        unit=unit,
        errand=record.errand,
        packet=_packet(unit, record),
        history=_history(record),
        marked=merging.new_markers(Path(unit.repo), record.base or "", record.work or "") if has_work else [],
        sided=undecided(Path(unit.repo), record),
        guidance=record.guidance,
        claims=claims,
        siblings=_siblings(plan, unit),
        needed=quoted(results),
        owed=owed,
        others=[gate.run for gate in plan.gates if gate.run not in owed],
        hooked=agents.has_hooks(plan.agents[unit.agent]),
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


def _packet(unit: Unit, record: UnitRecord) -> str:
    if record.errand not in ("fix", "conflict") or not (record.trouble and record.base and record.work):
        return ""
    output = process.tail(Path(record.trouble.log), _OUTPUT_BYTES) if record.trouble.log else ""
    why = f"{record.trouble.reason}: {record.trouble.why}"
    return state_packet(
        Path(unit.repo), record.base, record.work, task=unit.prompt or "", why=why, output=output
    )


def _history(record: UnitRecord) -> str:
    """What happened before, where there is no packet to say it."""
    if not record.attempts or record.errand == "revise":
        return ""
    told = "An earlier agent began this task, and what it wrote is still here. Look at that first."
    if trouble := record.trouble:
        told += f" It ended so ({trouble.reason}): {trouble.why}"
        if record.errand == "fix" and trouble.log:
            output = json.dumps(process.tail(Path(trouble.log)), ensure_ascii=False)
            told += f"\n\nThe output ended with: {output}"
    return told


def _siblings(plan: Plan, unit: Unit) -> list[str]:
    others = [other for other in plan.units if other.repo == unit.repo and other.label != unit.label]
    lines = [
        f"{other.label}: {some(list(other.writes), 6) or 'read-only'}" for other in others[:_SIBLINGS_SHOWN]
    ]
    if len(others) > _SIBLINGS_SHOWN:
        lines.append(f"and {len(others) - _SIBLINGS_SHOWN} more")
    return lines
