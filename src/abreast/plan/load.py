"""The ways to get a checked plan. Each creates nothing, and raises PlanRefused with every problem at once."""

from collections.abc import Mapping, Sequence, Set
from pathlib import Path
from typing import NamedTuple

from msgspec.structs import replace

from abreast.git.command import GitError, ask, top_level
from abreast.git.names import resolve
from abreast.placeholders import refuse_placeholder
from abreast.plan import branches, labels, settings_file
from abreast.plan.adding import extended
from abreast.plan.check import check
from abreast.plan.files import read_bytes
from abreast.plan.model import SETTINGS_FILE, Plan, Task
from abreast.plan.parse import MAX_BYTES, parse, parse_object
from abreast.plan.problems import Diagnostics, PlanRefused, Problem, quoted
from abreast.plan.project import node_install
from abreast.plan.settings_file import Source
from abreast.plan.shapes import Fields

__all__ = [
    "PlanRefused",
    "Problem",
    "load_plan",
    "plan_from_branches",
    "plan_from_object",
    "plan_from_prompts",
    "plan_from_text",
]

NONE = "none"
"""As the value of an option, it clears the key."""
_FILLED_IN = {"-p": "your task", **dict.fromkeys(("--gate", "--setup", "--notify"), "your command")}


class PlanFile(NamedTuple):
    data: bytes
    name: str
    folder: Path


def load_plan(path: str, *, correcting: Plan | None = None, workers: str | None = None) -> Plan:
    """The plan that corrects a run's gets the abreast.yaml which that run began with, and its workers."""
    sources = settings_file.as_stored(correcting.settings_files) if correcting else None
    if correcting and workers is None:
        workers = correcting.workers or NONE
    plan = plan_from_text(*read_plan(path), sources=sources, workers=workers)
    return replace(plan, allows_plain_tcp=correcting.allows_plain_tcp) if correcting else plan


def read_plan(path: str) -> PlanFile:
    """A YAML or JSON file, or stdin if `path` is `-`."""
    try:
        data = read_bytes(path, MAX_BYTES)
    except OSError as error:
        way_out = "Check the path. `abreast init` writes a starter plan."
        if " " in path.strip() and not path.endswith((".yaml", ".yml", ".json")):
            way_out = 'If this is a task and no file, use `abreast run -p "TASK"`, or `abreast plan "TASK"`.'
        raise Diagnostics(path).fatal(None, f"The plan cannot be read: {error.strerror}.", way_out) from None
    if path == "-":
        return PlanFile(data, "<stdin>", Path.cwd())
    # A pipe, as in `<(make-plan)`, has no folder of its own.
    return PlanFile(data, path, Path(path).absolute().parent if Path(path).is_file() else Path.cwd())


def plan_from_text(
    data: bytes,
    file: str,
    folder: Path,
    *,
    sources: Mapping[str, Source] | None = None,
    workers: str | None = None,
) -> Plan:
    """As if `data` were saved in `folder`, under the name `file`."""
    diagnostics = Diagnostics(file)
    if holds_settings(PlanFile(data, file, folder)):
        way_out = 'It applies by itself. Give a task, as in `abreast run -p "TASK"`, or a plan with `units`.'
        raise diagnostics.fatal(None, "This file holds settings, and has no `units`.", way_out)
    return check(
        parse(data, diagnostics),
        diagnostics,
        folder=folder,
        current=Path.cwd(),
        sources=sources,
        workers=workers,
    )


def holds_settings(file: PlanFile) -> bool:
    is_named = Path(file.name).name == SETTINGS_FILE
    return is_named and not settings_file.is_plan(parse(file.data, Diagnostics(file.name)))


def plan_from_settings(file: PlanFile) -> Plan:
    """With one unit that does nothing, so that an abreast.yaml can be checked by itself."""
    diagnostics, root = Diagnostics(), _root_around(file.folder)
    if root and root != file.folder.resolve():
        diagnostics.note(f"{file.name} is not read where it is. Move it to {root}.")
    plan = {"units": [{"label": "any", "run": "true", "writes": "**"}]}
    return _from_object(plan, root or file.folder, diagnostics, {str(root): Source(file.name, file.data)})


def plan_from_object(data: object, folder: Path) -> Plan:
    """From decoded JSON. `folder` stands for both the current folder and the plan's."""
    return _from_object(data, folder, Diagnostics())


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
    folder: Path,
) -> Plan:
    """A unit for each prompt. Arguments beat abreast.yaml, which beats the defaults here."""
    diagnostics, tasks = Diagnostics(), _as_tasks(prompts)
    single = {
        "--agent": [agent],
        "--agent-command": [agent_command],
        "--model": [model],
        "--notify": [notify],
        "--best-of": [best_of],
    }
    _refuse_empty({"-p": [task.prompt for task in tasks], **single}, diagnostics)
    flags = _commands(gates, setup)
    root = _root_around(folder)
    source = settings_file.in_checkout(root, diagnostics) if root else None
    standing = settings_file.read(root, source, diagnostics) if root else Fields()
    limits = standing.get("limits", Fields())
    # No task needs another, so neither a slow one nor a failed one holds back the rest.
    defaults: dict[str, object] = {"schedule": "rolling", "keep_going": True}
    plan = {key: value for key, value in defaults.items() if not standing.has(key)} | flags
    # `refuse` and `limits.units` are about how a plan is written. Here they would only forbid the tasks.
    if standing.get("overlap", "refuse") == "refuse":
        plan["overlap"] = "merge"
        if len(tasks) > 1:
            diagnostics.note(
                "The independence of these prompts was not checked: each may write anywhere,"
                " and git merges them."
            )
    count = max(len(tasks), 1)
    writers = jobs or (None if limits.has("writers") else count)
    plan["limits"] = _given(units=count, writers=writers, usd=usd and f"{usd:.20f}")
    plan |= _given(
        workers=workers,
        agent="mine" if agent_command else agent,
        agents={"mine": {"command": agent_command}} if agent_command else None,
        units=_units(tasks, model, allow_test_changes, reviewed, best_of),
    )
    if notify:
        plan["notify"] = None if notify == NONE else notify
    if root and "setup" not in plan and "setup" not in standing.nodes:
        plan |= _usual_setup(root, standing.get("base", "HEAD"), diagnostics)
    checked = _from_object(plan, folder, diagnostics, {str(root): source} if source else {})
    starts_all = not (jobs or limits.has("writers"))
    if starts_all:
        checked = replace(checked, limits=replace(checked.limits, writers=checked.most_writers))
    return replace(_with_issues(checked, tasks), finds_copies=bool(checked.gates), starts_all=starts_all)


def plan_from_branches(
    refs: Sequence[str],
    *,
    base: str | None,
    gates: Sequence[str] = (),
    setup: Sequence[str] = (),
    allow_test_changes: bool = False,
    folder: Path,
) -> Plan:
    """A unit for each ref, under the base's rules, since the checkout may be a stranger's work."""
    diagnostics, names = Diagnostics(), list(dict.fromkeys(refs))
    _refuse_empty({"REF": names, "--base": [base]}, diagnostics)
    flags = _commands(gates, setup)
    source, current = None, None
    if root := _root_around(folder):
        if not (base := base or branches.default_base(root, names)):
            message = (
                "What is checked out is the work to verify, and no main branch was found to verify it on."
            )
            raise diagnostics.fatal(None, message, "Name the branch that it is to merge into, with `--base`.")
        current = ask(root, "symbolic-ref", "--quiet", "--short", "HEAD")
        if commit := resolve(root, base):
            source = settings_file.in_commit(root, commit, base)
            if "setup" not in flags and "setup" not in settings_file.read(root, source, diagnostics).nodes:
                flags |= _usual_setup(root, commit, diagnostics)
    named = labels.for_branches(
        [(current or "checkout") if name in ("HEAD", "@") else name for name in names]
    )
    plan = {
        # No agent starts and nobody is to be told, so these are cleared.
        **dict.fromkeys(("goal", "agent", "agents", "notify", "questions", "judge", "review")),
        **flags,
        "base": base,
        "overlap": "merge",
        "schedule": "rolling",
        "keep_going": True,
        "limits": {"units": len(names) or 1, "writers": len(names) or 1, "usd": None},
        "units": [
            {"label": label, "branch": name, "changes_tests": allow_test_changes}
            for label, name in zip(named, names, strict=True)
        ],
    }
    checked = _from_object(plan, folder, diagnostics, {str(root): source} if source else {})
    if not checked.gates:
        raise diagnostics.fatal(
            None,
            "There are no gates, so nothing would be verified.",
            f"Give one with `--gate CMD`, or commit `gates` in {SETTINGS_FILE} on the base,"
            f" {quoted(base or '')}. Only the base's copy counts. `abreast init` writes that file.",
        )
    return checked


def add_plan(run: Plan, file: PlanFile, finished: Set[str]) -> Plan:
    """A run's plan, with the units of this one at its end. They may overlap those that are `finished`."""
    diagnostics = Diagnostics(file.name)
    return extended(run, parse(file.data, diagnostics), diagnostics, folder=file.folder, may_overlap=finished)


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
    """The same with a unit for each prompt. Where scopes must not overlap, it waits for its turn."""
    diagnostics, tasks = Diagnostics(), _as_tasks(prompts)
    _refuse_empty(
        {"-p": [task.prompt for task in tasks], "--agent": [agent], "--model": [model]}, diagnostics
    )
    # `run -p --model` is kept only with each unit.
    models = {unit.model for unit in run.units if unit.prompt and unit.agent == (agent or run.agent)}
    model = model or (models.pop() if len(models) == 1 else None)
    taken = [unit.label for unit in run.units]
    units = _units(tasks, model, allow_test_changes, reviewed, best_of, taken)
    tree = parse_object({"agent": agent, "units": units}, diagnostics)
    everyone = {*taken, *(str(unit["label"]) for unit in units)}
    return _with_issues(extended(run, tree, diagnostics, folder=Path.cwd(), may_overlap=everyone), tasks)


def listed(option: str, values: Sequence[str]) -> tuple[str, ...] | None:
    """What a repeated option puts in place of a key: None if it is not given, and nothing for `none`."""
    diagnostics = Diagnostics()
    _refuse_empty({option: values}, diagnostics)
    if NONE in values and len(values) > 1:
        message = f"`{option} {NONE}` clears the list, but there is another `{option}`."
        raise diagnostics.fatal(None, message, "Give one or the other.")
    return () if NONE in values else tuple(values) or None


def _commands(gates: Sequence[str], setup: Sequence[str]) -> dict[str, object]:
    return _given(gates=listed("--gate", gates), setup=listed("--setup", setup))


def _given(**keys: object) -> dict[str, object]:
    """A key that is None would clear the one in abreast.yaml."""
    return {key: value for key, value in keys.items() if value is not None}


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
    shared |= _given(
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


def _refuse_empty(typed: Mapping[str, Sequence[str | None]], diagnostics: Diagnostics) -> None:
    for option, given in typed.items():
        for text in filter(None, given if option in _FILLED_IN else ()):
            refuse_placeholder(text, _FILLED_IN[option])
        if not all(text is None or text.strip() for text in given):
            way_out = "If it is a shell variable, check that it is set."
            if option in ("--gate", "--setup", "--notify"):
                way_out += f" To have none, write `{option} {NONE}`."
            diagnostics.problem(None, f"A `{option}` is empty.", way_out)
    diagnostics.refuse_if_any()


def _from_object(
    data: object, folder: Path, diagnostics: Diagnostics, sources: Mapping[str, Source] | None = None
) -> Plan:
    return check(parse_object(data, diagnostics), diagnostics, folder=folder, current=folder, sources=sources)


def _root_around(folder: Path) -> Path | None:
    try:
        return top_level(folder)
    except GitError:
        return None  # The check says why.


def _usual_setup(root: Path, commit: str, diagnostics: Diagnostics) -> dict[str, object]:
    files = ask(root, "ls-tree", "-z", "--name-only", "--end-of-options", commit) or ""
    if not (found := node_install(files.split("\0"))):
        return {}
    diagnostics.note(f"Setup is `{found[1]}`, because of {found[0]}. Use --setup for another command.")
    return {"setup": found[1]}
