from pathlib import Path

import click


@click.command("plan")
@click.argument("request")
@click.option(
    "-o",
    "--output",
    type=click.Path(dir_okay=False, allow_dash=True),
    help="A new file for the plan, or - for stdout. Default: plan.yaml, or the next free plan-N.yaml.",
)
@click.option(
    "--agent",
    metavar="NAME",
    help="claude, codex, gemini or opencode. Default: the one in abreast.yaml, or the first installed.",
)
@click.option("--agent-command", metavar="CMD", help="Your own agent, which reads its prompt on stdin.")
@click.option("--model", metavar="NAME", help="The model that plans. Default: the agent's own.")
def command(
    request: str, output: str | None, agent: str | None, agent_command: str | None, model: str | None
) -> None:
    """Have a read-only agent draft a plan for you to edit.

    The agent studies a scratch copy of the repository. abreast checks its draft, and sends it back
    once if it is refused. Nothing in the plan is run, and no file is overwritten.

    \b
    Example:
      abreast plan "add CSV and PDF export, and document both"
    """
    import shlex
    import signal

    from abreast.onboarding.planner import choose_planner, draft_plan, independence
    from abreast.plan.outline import outline
    from abreast.text import plain
    from abreast.views.text.outline import as_text

    def say(text: str) -> None:
        click.echo(plain(text), err=output == "-")

    planner = choose_planner(agent, agent_command)
    # However it is asked to end, the scratch worktree must go.
    for number in (signal.SIGTERM, signal.SIGHUP):
        signal.signal(number, signal.default_int_handler)
    try:
        plan, file = draft_plan(request, planner, model, Path(output) if output else None, say)
    except KeyboardInterrupt:
        raise SystemExit(130) from None
    say(f"\n{as_text(outline(plan))}\n{independence(plan)}")
    if output != "-":
        say(f"\nAn agent wrote {file}, commands and all. Read it, then: abreast run {shlex.quote(str(file))}")
