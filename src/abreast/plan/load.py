"""The ways to get a checked plan. Each creates nothing, and raises PlanRefused with every problem at once."""

import sys
from collections.abc import Mapping, Sequence, Set
from pathlib import Path
from typing import NamedTuple

from msgspec.structs import replace

from abreast.git.command import GitError, git_list
from abreast.plan import labels
from abreast.plan.adding import extended
from abreast.plan.check import check
from abreast.plan.model import Plan
from abreast.plan.parse import MAX_BYTES, parse, parse_object
from abreast.plan.problems import PlanRefused, Problem, Review
from abreast.plan.project import node_install

__all__ = ["PlanRefused", "Problem", "load_plan", "plan_from_object", "plan_from_prompts", "plan_from_text"]


class PlanFile(NamedTuple):
    data: bytes
    name: str
    folder: Path


def load_plan(path: str) -> Plan:
    return plan_from_text(*read_plan(path))


def read_plan(path: str) -> PlanFile:
    """A YAML or JSON file, or stdin if `path` is `-`."""
    if path == "-":
        return PlanFile(sys.stdin.buffer.read(MAX_BYTES + 1), "<stdin>", Path.cwd())
    try:
        with open(path, "rb") as file:
            data = file.read(MAX_BYTES + 1)
    except OSError as error:
        way_out = "Check the path. `abreast init` writes a starter plan."
        if " " in path.strip() and not path.endswith((".yaml", ".yml", ".json")):
            way_out = 'If this is a task and no file, use `abreast run -p "TASK"`, or `abreast plan "TASK"`.'
        raise Review(path).fatal(None, f"The plan cannot be read: {error.strerror}.", way_out) from None
    # A pipe, as in `<(make-plan)`, has no folder of its own.
    return PlanFile(data, path, Path(path).absolute().parent if Path(path).is_file() else Path.cwd())


def plan_from_text(data: bytes, file: str, folder: Path) -> Plan:
    """As if `data` were saved in `folder`, under the name `file`."""
    review = Review(file)
    return check(parse(data, review), review, folder=folder, current=Path.cwd())


def plan_from_object(data: object, folder: Path) -> Plan:
    """From decoded JSON. `folder` stands for both the current folder and the plan's."""
    return _from_object(data, folder, Review())


def plan_from_prompts(
    prompts: Sequence[str],
    *,
    gates: Sequence[str] = (),
    setup: Sequence[str] = (),
    agent: str | None = None,
    agent_command: str | None = None,
    model: str | None = None,
    allow_test_changes: bool = False,
    usd: float | None = None,
    jobs: int | None = None,
    notify: str | None = None,
    folder: Path,
) -> Plan:
    """A unit for each prompt. Each may write anywhere, and git merges them."""
    review = Review()
    single = {
        "--agent": [agent],
        "--agent-command": [agent_command],
        "--model": [model],
        "--notify": [notify],
    }
    _refuse_empty({"-p": prompts, "--gate": gates, "--setup": setup, **single}, review)
    if len(prompts) > 1:
        review.note(
            "The independence of these prompts was not checked: each may write anywhere, and git merges them."
        )
    if not setup and (found := node_install(_committed_at_root(folder))):
        setup = [found[1]]
        review.note(f"Setup is `{found[1]}`, because of {found[0]}. Use --setup for another command.")
    tasks = max(len(prompts), 1)
    limits = {"units": tasks, "writers": jobs or tasks, "usd": usd and f"{usd:.20f}"}
    plan = {
        "agent": "mine" if agent_command else agent,
        "agents": {"mine": {"command": agent_command}} if agent_command else None,
        "setup": setup,
        "gates": gates,
        "overlap": "merge",
        # No task needs another, so neither a slow one nor a failed one holds back the rest.
        "schedule": "rolling",
        "keep_going": True,
        "limits": limits,
        "notify": notify,
        "units": _tasks(prompts, model, allow_test_changes),
    }
    return replace(_from_object(plan, folder, review), finds_copies=bool(gates), starts_all=not jobs)


def add_plan(run: Plan, file: PlanFile, finished: Set[str]) -> Plan:
    """A run's plan, with the units of this one at its end. They may overlap those that are `finished`."""
    review = Review(file.name)
    return extended(run, parse(file.data, review), review, folder=file.folder, may_overlap=finished)


def add_prompts(
    run: Plan, prompts: Sequence[str], *, agent: str | None, model: str | None, allow_test_changes: bool
) -> Plan:
    """The same with a unit for each prompt. Where scopes must not overlap, it waits for its turn."""
    review = Review()
    _refuse_empty({"-p": prompts, "--agent": [agent], "--model": [model]}, review)
    # `run -p --model` is kept only with each unit.
    models = {unit.model for unit in run.units if unit.prompt and unit.agent == (agent or run.agent)}
    model = model or (models.pop() if len(models) == 1 else None)
    taken = [unit.label for unit in run.units]
    tasks = _tasks(prompts, model, allow_test_changes, taken)
    tree = parse_object({"agent": agent, "units": tasks}, review)
    everyone = {*taken, *(str(task["label"]) for task in tasks)}
    return extended(run, tree, review, folder=Path.cwd(), may_overlap=everyone)


def _tasks(
    prompts: Sequence[str], model: str | None, changes_tests: bool, taken: Sequence[str] = ()
) -> list[dict[str, object]]:
    return [
        {"label": label, "prompt": prompt, "writes": "**", "model": model, "changes_tests": changes_tests}
        for label, prompt in zip(labels.for_prompts(prompts, taken), prompts, strict=True)
    ]


def _refuse_empty(typed: Mapping[str, Sequence[str | None]], review: Review) -> None:
    for option, given in typed.items():
        if not all(text is None or text.strip() for text in given):
            review.problem(
                None, f"A `{option}` is empty.", "If it is a shell variable, check that it is set."
            )
    review.refuse_if_any()


def _from_object(data: object, folder: Path, review: Review) -> Plan:
    return check(parse_object(data, review), review, folder=folder, current=folder)


def _committed_at_root(folder: Path) -> list[str]:
    try:
        return git_list(folder, "ls-tree", "-z", "--name-only", "--full-tree", "HEAD")
    except GitError:
        return []  # The check says why.
