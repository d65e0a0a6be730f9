import shlex
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from abreast.cli import _options, _running, _tasks
from abreast.errors import AbreastError

if TYPE_CHECKING:
    from abreast.plan.model import Plan
    from abreast.runner.engine.owner import OwnedRun

_PLAN_KEYS = {
    "gates": ("--gate", "gates"),
    "setup": ("--setup", "setup"),
    "copy": ("--copy", "copy"),
    "agent": ("--agent", "agent"),
    "agent_command": ("--agent-command", "agents"),
    "model": ("--model", "model"),
    "allow_test_changes": ("--allow-test-changes", "changes_tests"),
    "reviewed": ("--review", "review"),
    "best_of": ("--best-of", "best_of"),
    "usd": ("--usd", "limits.usd"),
    "jobs": ("--jobs", "limits.writers"),
    "notify": ("--notify", "notify"),
}


@click.command("run")
@click.argument("path", metavar="[PLAN]", required=False, type=click.Path(readable=False, allow_dash=True))
@_tasks.options
@click.option(
    "--gate",
    "gates",
    multiple=True,
    metavar="CMD",
    help="With -p: a command that must pass, such as your tests. Repeatable.",
)
@click.option(
    "--setup",
    multiple=True,
    metavar="CMD",
    help="With -p: a command that prepares each new worktree. By default, a Node lock file's installer.",
)
@click.option(
    "--copy",
    multiple=True,
    metavar="PATH",
    help="With -p: copy this ignored file, such as .env, into each worktree.",
)
@click.option("--agent", metavar="NAME", help="With -p: claude (the default), codex, gemini or opencode.")
@click.option(
    "--agent-command",
    metavar="CMD",
    help="With -p: your own agent, which reads its prompt on stdin. Reports call it `mine`.",
)
@click.option("--model", metavar="NAME", help="With -p: the model that the agent uses.")
@click.option("--allow-test-changes", is_flag=True, help="With -p: the tasks may change tests and snapshots.")
@_tasks.quality_options
@click.option(
    "--usd", type=_options.Dollars(), help="With -p: the most that the run may cost, in US dollars."
)
@click.option(
    "--jobs",
    type=click.IntRange(1),
    metavar="N",
    help="With -p: the most tasks at once. [default: all, or 3 with --from or --issue]",
)
@click.option(
    "--notify",
    metavar="CMD",
    help="With -p: a command to run, with JSON on stdin, when you are needed and when the run ends.",
)
@_options.sandbox_option
@_options.workers_options
@_options.keep_going_option
@_options.wait_option
@click.option("--land", is_flag=True, help="If the run succeeds, bring its work into your branch.")
@click.option("--pr", is_flag=True, help="If the run succeeds, push it and open a pull request.")
@_options.landing_options
@_options.json_option
def command(
    path: str | None,
    keep_going: bool,
    wait: bool,
    land: bool,
    pr: bool,
    into: str | None,
    partial: bool,
    unverified: bool,
    as_json: bool,
    **options: Any,
) -> None:
    """Run tasks in parallel, and merge those that pass your tests.

    Each task becomes a unit, which works in its own git worktree. Work that passes your gates (commands such
    as your tests) is merged into a new branch. Your checkout is not touched until you land.

    -p, --from and --issue can be mixed, and options marked "With -p" apply to all three. With a PLAN file,
    put those settings in the file.

    Exits with 0 (ready), 1 (blocked), 2 (refused), 3 (needs review) or 130 (interrupted).

    \b
    Examples:
      abreast run -p "add CSV export" -p "fix the login timeout" --gate "npm test"
      abreast run --issue 12 --from TODO.md --pr
      abreast run plan.yaml --land
    """
    sources = _tasks.Sources.pop_from(options)
    sources.require_tasks_or_plan(path, "abreast run plan.yaml")
    for name, (option, key) in _PLAN_KEYS.items():
        if path and options[name]:
            raise click.UsageError(f"{option} goes with -p. In a plan, use the key `{key}`.")
    if options["agent"] and options["agent_command"]:
        raise click.UsageError("Give either --agent, for a built-in agent, or --agent-command, for your own.")
    if pr and (land or unverified):
        raise click.UsageError(
            "--pr opens a pull request for verified work. Leave out --land and --unverified."
        )
    final_step = None if pr else _running.landing(land, into, partial, unverified)

    from abreast.plan.from_tasks import plan_from_prompts
    from abreast.plan.load import load_plan
    from abreast.runner.commands.overrides import with_copies, with_sandbox, with_workers

    sandbox, workers, is_plain_allowed = map(options.pop, ("sandbox", "workers", "allow_plain_tcp"))
    if path:
        plan = load_plan(path, workers=workers)
    else:
        copy = options.pop("copy")
        plan = plan_from_prompts(
            sources.read(), lists=sources.lists, folder=Path.cwd(), workers=workers, **options
        )
        plan = sources.limit_jobs(with_copies(plan, copy))
    plan = with_workers(plan, workers, is_plain_allowed)
    if pr:
        final_step = _pushing(plan, into, partial)
    _running.run_and_exit(
        with_sandbox(plan, sandbox),
        final_step,
        as_json,
        keep_going=keep_going,
        wait=wait,
        pr_into=(into or "") if pr else None,
    )


def _pushing(plan: "Plan", into: str | None, partial: bool) -> _running.FinalStep:
    from abreast.pulls.pushing import Options
    from abreast.pulls.target import preflight
    from abreast.runner.report import report

    def push(run: "OwnedRun") -> AbreastError | None:
        refusal = _running.try_to_push(run, Options(into=into, partial=partial))
        if refusal and not partial and report(run.state).outcome != "ready":
            refusal.message = "No pull request was opened, as the run is not ready. Take the step above."
            if any(repo.merged for repo in run.state.repos.values()):
                refusal.message += " Or push only what has merged: abreast pr --partial"
                refusal.message += f" --into {shlex.quote(into)}" if into else ""
        elif refusal:
            refusal.message += "\nThe work is kept. Push it with `abreast pr`, and don't start a new run."
        return refusal

    preflight(plan, into)
    return push
