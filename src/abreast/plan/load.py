"""The ways to get a checked plan. Each creates nothing, and raises PlanRefused with every problem at once."""

import sys
from collections.abc import Sequence
from pathlib import Path

from msgspec.structs import replace

from abreast.git.command import GitError, git_list
from abreast.plan import labels
from abreast.plan.check import check
from abreast.plan.model import Plan
from abreast.plan.parse import MAX_BYTES, parse, parse_object
from abreast.plan.problems import PlanRefused, Problem, Review
from abreast.plan.project import node_install

__all__ = ["PlanRefused", "Problem", "load_plan", "plan_from_object", "plan_from_prompts", "plan_from_text"]


def load_plan(path: str) -> Plan:
    """From a YAML or JSON file, or from stdin if `path` is `-`."""
    if path == "-":
        return plan_from_text(sys.stdin.buffer.read(MAX_BYTES + 1), "<stdin>", Path.cwd())
    try:
        with open(path, "rb") as file:
            data = file.read(MAX_BYTES + 1)
    except OSError as error:
        way_out = "Check the path. `abreast init` writes a starter plan."
        if " " in path.strip() and not path.endswith((".yaml", ".yml", ".json")):
            way_out = 'If this is a task and no file, use `abreast run -p "TASK"`, or `abreast plan "TASK"`.'
        raise Review(path).fatal(None, f"The plan cannot be read: {error.strerror}.", way_out) from None
    # A pipe, as in `<(make-plan)`, has no folder of its own.
    return plan_from_text(data, path, Path(path).absolute().parent if Path(path).is_file() else Path.cwd())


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
    folder: Path,
) -> Plan:
    """A unit for each prompt. Each may write anywhere, and git merges them."""
    review = Review()
    typed = {"-p": prompts, "--gate": gates, "--setup": setup}
    single = {"--agent": agent, "--agent-command": agent_command, "--model": model}
    typed |= {option: [text] for option, text in single.items() if text is not None}
    for option, given in typed.items():
        if not all(text.strip() for text in given):
            review.problem(
                None, f"A `{option}` is empty.", "If it is a shell variable, check that it is set."
            )
    review.refuse_if_any()
    if len(prompts) > 1:
        review.note(
            "The independence of these prompts was not checked: each may write anywhere, and git merges them."
        )
    if not setup and (found := node_install(_committed_at_root(folder))):
        setup = [found[1]]
        review.note(f"Setup is `{found[1]}`, because of {found[0]}. Use --setup for another command.")
    units = [
        {
            "label": label,
            "prompt": prompt,
            "writes": "**",
            "model": model,
            "changes_tests": allow_test_changes,
        }
        for label, prompt in zip(labels.for_prompts(prompts), prompts, strict=True)
    ]
    tasks = max(len(prompts), 1)
    limits = {"units": tasks, "writers": min(jobs or tasks, tasks), "usd": usd and f"{usd:.20f}"}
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
        "units": units,
    }
    return replace(_from_object(plan, folder, review), finds_copies=bool(gates))


def _from_object(data: object, folder: Path, review: Review) -> Plan:
    return check(parse_object(data, review), review, folder=folder, current=folder)


def _committed_at_root(folder: Path) -> list[str]:
    try:
        return git_list(folder, "ls-tree", "-z", "--name-only", "--full-tree", "HEAD")
    except GitError:
        return []  # The check says why.
