import signal
import sys

import click

from abreast.cli.mcp import agent_option


@click.command("call")
@click.argument("tool", required=False)
@click.argument("words", metavar="[NAME=VALUE | JSON | -]...", nargs=-1)
@agent_option
def command(tool: str | None, words: tuple[str, ...], agent_id: str | None) -> None:
    """Call one tool from the shell, and print its JSON.

    Without TOOL, list the tools. A NAME such as input.key sets a nested field, and - reads a JSON object
    from stdin. The exit code is 1 if the tool refuses, and 2 if there is no such tool or the arguments
    cannot be read.

    \b
    Examples:
      abreast call lab.search_tools intent="let one worker own a task"
      abreast call manta.claim_work --clone docs item=readme timeout_ms=600000
      abreast call lab.describe_tool '{"slug": "penny-lock"}'
    """
    import json
    import threading

    from abreast.serve.call_arguments import arguments_from
    from abreast.serve.toolbox import Toolbox

    # As on Ctrl-C, a wait gives up its place in the queue.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with Toolbox(agent_id=agent_id) as toolbox:
        if tool is None:
            table = click.HelpFormatter()
            table.write_dl([(each.operation.name, each.operation.summary) for each in toolbox.listed()])
            click.echo(table.getvalue(), nl=False)
            return
        reply = toolbox.call(toolbox.find(tool), arguments_from(words), threading.Event())
    click.echo(json.dumps(reply.body, indent=2 if sys.stdout.isatty() else None))
    sys.exit(1 if reply.failed else 0)
