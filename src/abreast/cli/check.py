import click


@click.command("check")
@click.argument("path", metavar="PLAN", type=click.Path(readable=False, allow_dash=True))
@click.option("--prompts", is_flag=True, help="Also print each agent's full prompt.")
@click.option("--json", "as_json", is_flag=True, help="Print one JSON object.")
def command(path: str, prompts: bool, as_json: bool) -> None:
    """Check a plan and show what it would do, changing nothing.

    Prints the order of the units, each one's worktree, and how many files its scope covers today. Says
    when `schedule: rolling` would be faster than waves. Exits with 2, and lists every problem, if the
    plan cannot run. PLAN is a YAML or JSON file, or - for stdin. Given abreast.yaml, it checks those
    settings alone.

    \b
    Example:
      abreast check plan.yaml --prompts
    """
    import json

    from msgspec import to_builtins

    from abreast.onboarding.preview import preview
    from abreast.plan.load import PlanRefused
    from abreast.views.text.outline import as_text

    try:
        shown = preview(path, with_prompts=prompts)
    except PlanRefused as refusal:
        if not as_json:
            raise
        click.echo(json.dumps({"ok": False, **refusal.details}, indent=2))
        raise SystemExit(refusal.exit_code) from None
    click.echo(json.dumps(to_builtins(shown), indent=2) if as_json else as_text(shown))
