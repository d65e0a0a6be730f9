"""All that `abreast run` would check before it starts, and what it would then do."""

from abreast.plan.load import PlanRefused, Problem, load_plan
from abreast.plan.outline import Outline, outline
from abreast.runner.attempt import prompts
from abreast.runner.commands import start
from abreast.runner.engine.owner import available_sandbox
from abreast.runner.execution.host import Editables


def preview(path: str, *, with_prompts: bool) -> Outline:
    plan = load_plan(path)
    if problems := start.problems(plan, Editables(plan)):
        raise PlanRefused(Problem.from_sentences(path, None, problem) for problem in problems)
    shown = outline(plan)
    for unit, described in zip(plan.units, shown.units, strict=True):
        if with_prompts and unit.prompt:
            described.prompt = prompts.preview(plan, unit, available_sandbox(plan).sandbox)
    return shown
