import signal

import click

agent_option = click.option(
    "--clone",
    "agent_id",
    metavar="ID",
    envvar="ABREAST_CLONE",
    show_envvar=True,
    help="Make every call as the agent with this name. (The tools call an agent a clone.)",
)
plain_names_option = click.option(
    "--plain-names",
    is_flag=True,
    help="List tool names with _ instead of a dot, for MCP clients that refuse dots.",
)


@click.command("mcp")
@agent_option
@plain_names_option
def command(agent_id: str | None, plain_names: bool) -> None:
    """Serve the tools to one agent, over MCP on stdin and stdout.

    The agent starts this command itself, in the repository that it works on.

    \b
    Example:
      claude mcp add abreast -- abreast mcp
    """
    from abreast.serve.stdio import serve_stdio
    from abreast.serve.toolbox import Toolbox

    # A thread is always reading stdin, and would keep an interrupted process alive.
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    with Toolbox(agent_id=agent_id) as toolbox:
        serve_stdio(toolbox, plain_names=plain_names)
