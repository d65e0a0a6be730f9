"""The ways to give `run` and `add` their tasks without a plan: -p, --from and --issue."""

import sys
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import click

from abreast.cli._running import Command
from abreast.errors import AbreastError, InvalidInput

if TYPE_CHECKING:
    from abreast.plan.model import Plan, Task

trust_option = click.option(
    "--trust",
    "trusted",
    multiple=True,
    metavar="LOGIN",
    help="Trust what this person wrote in issues and reviews, as if they had write access.",
)


def options(command: Command) -> Command:
    for option in (
        trust_option,
        click.option(
            "--issue", "issues", multiple=True, metavar="N", help="Use this issue as a task. Repeatable."
        ),
        click.option(
            "--from",
            "lists",
            multiple=True,
            metavar="FILE",
            type=click.Path(readable=False, allow_dash=True),
            help="Use each open item of this Markdown list as a task.",
        ),
        click.option(
            "-p",
            "--prompt",
            "prompts",
            multiple=True,
            metavar="TEXT",
            help="A task for one agent, instead of a plan. Repeatable.",
        ),
    ):
        command = option(command)
    return command


def quality_options(command: Command) -> Command:
    best_of = click.option(
        "--best-of",
        metavar="N|AGENTS",
        help="With -p: try each task several times, and merge the best. Give a number, or claude,codex.",
    )
    review = click.option(
        "--review", "reviewed", is_flag=True, help="With -p: a fresh agent reviews work that passes."
    )
    return review(best_of(command))


class Sources(NamedTuple):
    """The values of `options`."""

    prompts: tuple[str, ...]
    lists: tuple[str, ...]
    issues: tuple[str, ...]
    trusted: tuple[str, ...]

    @classmethod
    def pop_from(cls, values: dict[str, Any]) -> "Sources":
        return cls(*(values.pop(name) for name in cls._fields))

    def require_tasks_or_plan(self, plan: str | None, example: str) -> None:
        if bool(plan) == bool(self.prompts or self.lists or self.issues):
            raise click.UsageError(
                f'Give either a plan, as in `{example}`, or each task as -p "TEXT".'
                " --from FILE and --issue N give tasks too."
            )

    def read(self, run: "Plan | None" = None) -> list["str | Task"]:
        """All their tasks, except those that `run` has. It may wait for the user, so hold no lock."""
        tasks = _from_lists(self.lists) if self.lists else []
        if run and (known := len(tasks) - len(not_yet_in(run, tasks))):
            _say(f"The run has {known:,} of them already.")
        if self.issues:
            try:
                tasks += _from_issues(self.issues, self.trusted, run)
            except AbreastError as error:
                raise InvalidInput(error.message) from None  # Exit with 2, since 1 means a blocked run.
        return at_least_one([*self.prompts, *(not_yet_in(run, tasks) if run else tasks)])

    def limit_jobs(self, plan: "Plan", run: "Plan | None" = None) -> "Plan":
        """A list may hold hundreds of tasks, so unlike those of -p, they do not all start at once."""
        from msgspec.structs import replace

        from abreast.plan.model import Limits

        writers = max(Limits().writers, len(self.prompts) + (run.limits.writers if run else 0))
        if not (self.lists or self.issues) or not plan.starts_all or plan.limits.writers <= writers:
            return plan
        way = "start a run with" if run else "use"
        _say(f"At most {writers} tasks work at once. For another number, {way} --jobs N.")
        return replace(plan, starts_all=False, limits=replace(plan.limits, writers=writers))


def not_yet_in(run: "Plan", tasks: Sequence["str | Task"]) -> list["str | Task"]:
    """Without the items and issues that are units already. A typed task may be meant twice."""
    prompts, issues = {(unit.prompt or "").strip() for unit in run.units}, _issue_numbers(run)
    return [
        task
        for task in tasks
        if isinstance(task, str)
        or not (task.issue.number in issues if task.issue else task.prompt in prompts)
    ]


def at_least_one(tasks: list["str | Task"]) -> list["str | Task"]:
    if not tasks:
        raise InvalidInput("Every task was skipped, so nothing was started.")
    return tasks


def _from_lists(paths: Sequence[str]) -> list["Task"]:
    from abreast.plan.task_list import read_task_list

    tasks = []
    for path in dict.fromkeys(paths):
        found = read_task_list(path)
        _say(found.summary)
        tasks += found.tasks
    return list(dict.fromkeys(tasks))


def _from_issues(typed: Sequence[str], trusted: Sequence[str], run: "Plan | None") -> list["Task"]:
    from abreast.forge import connect
    from abreast.git import refs, remotes
    from abreast.pulls.issues import Reference, tasks_from_issues

    references = [Reference.parse(each) for each in typed]
    if not (repo := _repo(run)):
        raise InvalidInput(
            "--issue reads a repository's issues, and this folder is in none. Go to a checkout."
        )
    branches = {base.repo: base.branch for base in run.bases} if run else {}
    forge = connect(repo, remotes.of_branch(repo, branches.get(str(repo)) or refs.current_branch(repo)))
    can_ask = sys.stdin.isatty() and sys.stderr.isatty()
    return tasks_from_issues(
        forge,
        references,
        trusted=trusted,
        taken=_issue_numbers(run) if run else set(),
        say=_say,
        confirm=_confirm if can_ask else None,
    )


def _repo(run: "Plan | None") -> Path | None:
    """The one that the tasks will work in."""
    from abreast.git.command import top_level

    return Path(run.bases[0].repo) if run and len(run.bases) == 1 else top_level(Path.cwd())


def _issue_numbers(run: "Plan") -> set[int]:
    repo = str(_repo(run))
    return {unit.issue.number for unit in run.units if unit.issue and unit.repo == repo}


def _confirm(text: str) -> bool:
    _say(text)
    return click.confirm("Give this issue to an agent?", default=False, err=True)


def _say(text: str) -> None:
    click.echo(text, err=True)
