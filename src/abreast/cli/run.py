from pathlib import Path

import click

from abreast.cli import _running


@click.command("run")
@click.argument("path", metavar="[PLAN]", required=False, type=click.Path(readable=False, allow_dash=True))
@click.option("-p", "--prompt", "prompts", multiple=True, metavar="TEXT", help="A task, in place of a plan.")
@click.option("--gate", "gates", multiple=True, metavar="CMD", help="With -p: a command that must pass.")
@click.option("--setup", multiple=True, metavar="CMD", help="With -p: a command for each new worktree.")
@click.option("--agent", metavar="NAME", help="With -p: claude (the default), codex, gemini or opencode.")
@click.option("--model", metavar="NAME", help="With -p: the model that the agent uses.")
@click.option("--allow-test-changes", is_flag=True, help="With -p: the tasks may change tests and snapshots.")
@_running.keep_going_option
@click.option("--land", is_flag=True, help="If the run ends ready, move your branch to its result.")
@_running.landing_options
@_running.json_option
def command(
    path: str | None,
    prompts: tuple[str, ...],
    gates: tuple[str, ...],
    setup: tuple[str, ...],
    agent: str | None,
    model: str | None,
    allow_test_changes: bool,
    keep_going: bool,
    land: bool,
    into: str | None,
    partial: bool,
    unverified: bool,
    as_json: bool,
) -> None:
    """Run units in parallel, and merge those that pass your gates.

    Each unit works in its own worktree, and what passes ends up on a new branch. Your checkout is not
    touched until you land. Exits with 0 (ready), 1 (blocked), 2 (refused), 3 (review) or 130 (interrupted).

    \b
    Examples:
      abreast run -p "add CSV export" -p "fix the login timeout" --gate "npm test"
      abreast run plan.yaml --land
    """
    if bool(path) == bool(prompts):
        raise click.UsageError(
            'Give either a plan, as in `abreast run plan.yaml`, or each task as -p "TEXT".'
        )
    if path and (gates or setup or agent or model):
        raise click.UsageError("--gate, --setup, --agent and --model go with -p. A plan has keys for them.")
    if path and allow_test_changes:
        raise click.UsageError("--allow-test-changes goes with -p. In a plan, give a unit `changes_tests`.")
    if (into or partial or unverified) and not land:
        raise click.UsageError("--into, --partial and --unverified go with --land.")

    from abreast import process
    from abreast.plan.load import load_plan, plan_from_prompts
    from abreast.runner import engine, starting

    with _running.refusals_as_json(as_json):
        process.warm_up()
        if path:
            plan = load_plan(path)
        else:
            plan = plan_from_prompts(
                prompts,
                gates=gates,
                setup=setup,
                agent=agent,
                model=model,
                changes_tests=allow_test_changes,
                folder=Path.cwd(),
            )
        with starting.new_run(plan, keep_going=keep_going) as run:
            with _running.shown(run, from_start=True):
                engine.drive(run)
                is_landing = land and not run.stopping.is_set()
                refusal = _running.try_to_land(run, into, partial, unverified) if is_landing else None
            _running.report_and_exit(run, as_json, refusal)
