"""The ways to give `run` and `add` their tasks without a plan: -p, --from and --issue."""

import sys
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

import click

from abreast.cli._options import Command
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
        from abreast.plan.from_tasks import not_yet_in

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
        from abreast.plan.from_tasks import with_few_writers

        limited = with_few_writers(plan, len(self.prompts), run) if self.lists or self.issues else plan
        if limited is not plan:
            way = "start a run with" if run else "use"
            _say(f"At most {limited.limits.writers} tasks work at once. For another number, {way} --jobs N.")
        return limited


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
    from abreast.plan.from_tasks import issue_numbers
    from abreast.pulls.issues import Reference, tasks_from_issues, tracker_of

    references = [Reference.parse(each) for each in typed]
    can_ask = sys.stdin.isatty() and sys.stderr.isatty()
    return tasks_from_issues(
        tracker_of(run),
        references,
        trusted=trusted,
        taken=issue_numbers(run) if run else set(),
        say=_say,
        confirm=_confirm if can_ask else None,
    )


def _confirm(text: str) -> bool:
    _say(text)
    return click.confirm("Give this issue to an agent?", default=False, err=True)


def _say(text: str) -> None:
    click.echo(text, err=True)
