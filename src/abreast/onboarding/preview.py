"""All that `abreast run` would check before it starts, and what it would then do."""

from msgspec.structs import replace

from abreast.plan.load import (
    PlanRefused,
    Problem,
    holds_settings,
    plan_from_settings,
    plan_from_text,
    read_plan,
)
from abreast.plan.outline import Outline, outline
from abreast.runner.attempt import prompts
from abreast.runner.commands import start
from abreast.runner.engine.owner import available_sandbox
from abreast.runner.execution.host import Editables
from abreast.runner.execution.isolation import UNADVERTISED


def preview(path: str, *, with_prompts: bool) -> Outline:
    file = read_plan(path)
    is_settings = holds_settings(file)
    plan = plan_from_settings(file) if is_settings else plan_from_text(*file)
    if problems := start.problems(plan, Editables(plan)):
        raise PlanRefused(Problem.from_sentences(path, None, problem) for problem in problems)
    shown, sandbox = outline(plan), available_sandbox(plan).sandbox
    if plan.hidden_gates and sandbox == "off":
        shown.notes += (UNADVERTISED,)
    if is_settings:
        return replace(shown, units=[], waves=[])
    for unit, described in zip(plan.main_units, shown.units, strict=True):
        if with_prompts and unit.prompt:
            described.prompt = prompts.preview(plan, unit, sandbox)
    return shown
