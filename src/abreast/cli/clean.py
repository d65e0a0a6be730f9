import click


@click.command("clean")
@click.option("--json", "as_json", is_flag=True, help="Print one JSON object.")
def command(as_json: bool) -> None:
    """Remove finished runs' worktrees, and the branches that have landed.

    Whatever a worktree holds is saved to its branch first, and a branch with work that has not landed stays.
    Work that was squashed or rebased into your branch counts as landed.

    \b
    Example:
      abreast clean
    """
    from msgspec import json

    from abreast.runner.commands.clean import clean
    from abreast.text import count, plain

    cleaned = clean()
    if as_json:
        click.echo(json.encode(cleaned))
        return
    branches = f"{len(cleaned.branches)} {'branch' if len(cleaned.branches) == 1 else 'branches'}"
    click.echo(f"Removed {count(len(cleaned.worktrees), 'worktree')} and {branches}.")
    for sentence in cleaned.kept:
        click.echo(f"Kept: {plain(sentence)}")
