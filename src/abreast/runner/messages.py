"""Commit messages."""

import textwrap

from abreast.plan.model import Unit
from abreast.runner.state.records import RunState
from abreast.text import clip, one_line, plain

_LINE = 72


def of_unit(state: RunState, unit: Unit) -> str:
    record = state.units[unit.label]
    summary, *later = [one_line(summary, 1000) for summary in record.summaries] or ["finished by hand"]
    # A label that was made from the task's first words is long, and the trailer has it too.
    subject = labelled if len(labelled := f"{unit.label}: {summary}") <= _LINE else summary
    if record.commits and record.guidance:
        asked = f"Review: {record.guidance[-1]}"
    else:
        asked = f"Task: {unit.prompt}" if unit.prompt else f"Command: {unit.run}"
    paragraphs = [summary] if len(subject) > _LINE else []
    paragraphs += [f"Then: {fix}" for fix in later]
    paragraphs.append(clip(plain(asked).strip(), 1000))
    body = "\n".join(textwrap.fill(line, _LINE) for line in "\n\n".join(paragraphs).splitlines())
    return f"{clip(subject, _LINE)}\n\n{body}\n\nAbreast-Run: {state.run.id}\nAbreast-Unit: {unit.label}\n"
