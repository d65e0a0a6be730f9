"""Plans for tasks that come without one: from -p, a task list or issues."""

from collections.abc import Sequence
from pathlib import Path

from msgspec.structs import replace

from abreast.git.command import top_level
from abreast.plan import labels, settings_file
from abreast.plan.adding import extended
from abreast.plan.check import check_object
from abreast.plan.model import Limits, Plan, Task
from abreast.plan.options import NONE, command_keys, given, refuse_empty
from abreast.plan.parse import parse_object
from abreast.plan.problems import Diagnostics
from abreast.plan.project import detected_setup
from abreast.plan.repos import root_around
from abreast.plan.shapes import Fields
from abreast.plan.units import refuse_too_many


def plan_from_prompts(
    prompts: Sequence[str | Task],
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
    reviewed: bool = False,
    best_of: str | None = None,
    workers: str | None = None,
    lists: Sequence[str] = (),
    folder: Path,
) -> Plan:
    """A unit for each prompt. Arguments beat abreast.yaml, which beats the defaults here."""
    diagnostics, tasks = Diagnostics(), _as_tasks(prompts)
    diagnostics.task_lists = lists
    refuse_too_many(len(tasks), diagnostics)
    single = {
        "--agent": [agent],
        "--agent-command": [agent_command],
        "--model": [model],
        "--notify": [notify],
        "--best-of": [best_of],
    }
    refuse_empty({"-p": [task.prompt for task in tasks], **single}, diagnostics)
    flags = command_keys(gates, setup)
    root = root_around(folder)
    source = settings_file.in_checkout(root, diagnostics) if root else None
    settings = settings_file.read(root, source, diagnostics) if root else Fields()
    limits = settings.get("limits", Fields())
    # No task needs another, so neither a slow one nor a failed one holds back the rest.
    defaults: dict[str, object] = {"schedule": "rolling", "keep_going": True}
    plan = {key: value for key, value in defaults.items() if not settings.has(key)} | flags
    # `refuse` and `limits.units` are about how a plan is written. Here they would only forbid the tasks.
    if settings.get("overlap", "refuse") == "refuse":
        plan["overlap"] = "merge"
        if len(tasks) > 1:
            diagnostics.note(
                "The independence of these prompts was not checked: each may write anywhere,"
                " and git merges them."
            )
    count = max(len(tasks), 1)
    writers = jobs or (None if limits.has("writers") else count)
    plan["limits"] = given(units=count, writers=writers, usd=usd)
    plan |= given(
        workers=workers,
        agent="mine" if agent_command else agent,
        agents={"mine": {"command": agent_command}} if agent_command else None,
        units=_units(tasks, model, allow_test_changes, reviewed, best_of),
    )
    if notify:
        plan["notify"] = None if notify == NONE else notify
    if root and "setup" not in plan and "setup" not in settings.nodes:
        plan |= detected_setup(root, settings.get("base", "HEAD"), diagnostics)
    checked = check_object(plan, folder, diagnostics, {str(root): source} if source else {})
    starts_all = not (jobs or limits.has("writers"))
    if starts_all:
        checked = replace(checked, limits=replace(checked.limits, writers=checked.most_writers))
    return replace(_with_issues(checked, tasks), finds_copies=bool(checked.gates), starts_all=starts_all)


def add_prompts(
    run: Plan,
    prompts: Sequence[str | Task],
    *,
    agent: str | None,
    model: str | None,
    allow_test_changes: bool,
    reviewed: bool = False,
    best_of: str | None = None,
) -> Plan:
    """A run's plan, with a unit for each prompt at its end.

    Where scopes must not overlap, it waits for its turn.
    """
    diagnostics, tasks = Diagnostics(), _as_tasks(prompts)
    refuse_empty({"-p": [task.prompt for task in tasks], "--agent": [agent], "--model": [model]}, diagnostics)
    refuse_too_many(len(run.units) + len(tasks), diagnostics)
    # `run -p --model` is kept only with each unit.
    models = {unit.model for unit in run.units if unit.prompt and unit.agent == (agent or run.agent)}
    model = model or (models.pop() if len(models) == 1 else None)
    taken = [unit.label for unit in run.units]
    units = _units(tasks, model, allow_test_changes, reviewed, best_of, taken)
    tree = parse_object({"agent": agent, "units": units}, diagnostics)
    everyone = {*taken, *(str(unit["label"]) for unit in units)}
    return _with_issues(extended(run, tree, diagnostics, folder=Path.cwd(), may_overlap=everyone), tasks)


def with_few_writers(plan: Plan, typed: int, run: Plan | None) -> Plan:
    """A list may hold hundreds of tasks, so unlike the `typed` ones of -p, they do not all start at once."""
    writers = max(Limits().writers, typed + (run.limits.writers if run else 0))
    if not plan.starts_all or plan.limits.writers <= writers:
        return plan
    return replace(plan, starts_all=False, limits=replace(plan.limits, writers=writers))


def not_yet_in(run: Plan, tasks: Sequence[str | Task]) -> list[str | Task]:
    """Without the items and issues that are units already. A typed task may be meant twice."""
    prompts, issues = {(unit.prompt or "").strip() for unit in run.units}, issue_numbers(run)
    return [
        task
        for task in tasks
        if isinstance(task, str)
        or not (task.issue.number in issues if task.issue else task.prompt in prompts)
    ]


def repo_for_tasks(run: Plan | None) -> Path | None:
    return Path(run.bases[0].repo) if run and len(run.bases) == 1 else top_level(Path.cwd())


def issue_numbers(run: Plan) -> set[int]:
    repo = str(repo_for_tasks(run))
    return {unit.issue.number for unit in run.units if unit.issue and unit.repo == repo}


def _as_tasks(prompts: Sequence[str | Task]) -> list[Task]:
    return [Task(prompt) if isinstance(prompt, str) else prompt for prompt in prompts]


def _units(
    tasks: Sequence[Task],
    model: str | None,
    changes_tests: bool,
    reviewed: bool,
    best_of: str | None,
    taken: Sequence[str] = (),
) -> list[dict[str, object]]:
    names = [task.title or task.prompt for task in tasks]
    named = labels.for_prompts(names, taken, [task.issue.number if task.issue else None for task in tasks])
    # A blank `each` says that `{item}` is meant as text.
    shared: dict[str, object] = {"writes": "**", "model": model, "changes_tests": changes_tests, "each": None}
    shared |= given(
        review=reviewed or None, best_of=best_of and [name.strip() for name in best_of.split(",")]
    )
    return [
        {"label": label, "prompt": task.prompt, **shared} for label, task in zip(named, tasks, strict=True)
    ]


def _with_issues(plan: Plan, tasks: Sequence[Task]) -> Plan:
    """The tasks are the plan's last units."""
    made = {
        unit.label: replace(unit, issue=task.issue, title=task.title)
        for unit, task in zip(plan.main_units[::-1], tasks[::-1], strict=False)
    }
    units = (made.get(unit.label, unit) for unit in plan.units)
    return replace(plan, units=tuple(units))
