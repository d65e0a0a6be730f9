import os

import click

from abreast.errors import InvalidInput

_SHELLS = ("bash", "zsh", "fish")


@click.command("completion")
@click.argument("shell", type=click.Choice(_SHELLS), required=False)
@click.pass_context
def command(context: click.Context, shell: str | None) -> None:
    """Print a shell script for tab completion of commands, labels and runs.

    Without a shell's name, it is for the one in $SHELL. Bash must be 4.4 or later.

    \b
    Examples, each for that shell's start-up file:
      eval "$(abreast completion bash)"
      eval "$(abreast completion zsh)"
      abreast completion fish | source
    """
    from click.shell_completion import get_completion_class

    shell = shell or os.path.basename(os.environ.get("SHELL", ""))
    completer = get_completion_class(shell) if shell in _SHELLS else None
    if completer is None:
        raise InvalidInput("Name your shell: `abreast completion bash`, or zsh, or fish.")
    click.echo(completer(context.find_root().command, {}, "abreast", "_ABREAST_COMPLETE").source())
