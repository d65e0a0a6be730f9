import click

from abreast.cli import _options, _running, _tasks


@click.command("add")
@click.argument("path", metavar="[PLAN]", required=False, type=click.Path(readable=False, allow_dash=True))
@_tasks.options
@click.option("--agent", metavar="NAME", help="With -p: use this agent instead of the run's.")
@click.option("--model", metavar="NAME", help="With -p: the model that the agent uses.")
@click.option("--allow-test-changes", is_flag=True, help="With -p: the tasks may change tests and snapshots.")
@_tasks.quality_options
@_options.run_option
@_options.json_option
def command(
    path: str | None,
    agent: str | None,
    model: str | None,
    allow_test_changes: bool,
    reviewed: bool,
    best_of: str | None,
    run: str | None,
    as_json: bool,
    **options: tuple[str, ...],
) -> None:
    """Add units to a run, while it works or after it has ended.

    They get the run's gates, setup and agent, and start on top of what has merged. Units from a PLAN may
    name the run's units under `needs`. Options marked "With -p" also apply to --from and --issue.

    \b
    Examples:
      abreast add -p "document the CSV export"
      abreast add --issue 14
      abreast add more.yaml
    """
    sources = _tasks.Sources.pop_from(options)
    sources.require_tasks_or_plan(path, "abreast add more.yaml")
    if path and (agent or model or allow_test_changes or reviewed or best_of):
        raise click.UsageError(
            "--agent, --model, --allow-test-changes, --review and --best-of go with -p."
            " In a plan, use the keys `agent`, `model`, `changes_tests`, `review` and `best_of`."
        )

    from abreast.plan.from_tasks import add_prompts, not_yet_in
    from abreast.plan.load import add_plan, read_plan
    from abreast.runner.commands import steer
    from abreast.runner.state import runs
    from abreast.runner.state.events import Added
    from abreast.runner.state.records import RunState
    from abreast.text import some

    said: list[str] = []

    def addition(state: RunState) -> Added:
        if file:
            finished = {label for label, record in state.units.items() if record.phase in ("done", "skipped")}
            plan = add_plan(state.plan, file, finished)
        else:
            # Another `add` may have come first.
            new = _tasks.at_least_one(not_yet_in(state.plan, tasks))
            plan = add_prompts(
                state.plan,
                new,
                agent=agent,
                model=model,
                allow_test_changes=allow_test_changes,
                reviewed=reviewed,
                best_of=best_of,
            )
            plan = sources.limit_jobs(plan, state.plan)
        labels = [unit.label for unit in plan.main_units if unit.label not in state.units]
        said.append(f"Added {some(labels, 12)}.")
        if not file and plan.overlap in ("refuse", "serialize"):
            said.append("A task may write anywhere, so it waits until no other unit of this run is writing.")
        return Added(plan)

    file = read_plan(path) if path else None
    with runs.opened(run) as (store, run_id):
        steer.refuse_inside(run_id)
        before = runs.load(store, run_id).plan
    tasks = [] if file else sources.read(before)
    # By its id, since a later run may have begun while the user read an issue.
    _running.send_request(run_id, addition, as_json)
    click.echo(" ".join(said), err=as_json)
