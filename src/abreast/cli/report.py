from pathlib import Path

import click

from abreast.cli._options import json_option, run_argument
from abreast.errors import InvalidInput

_BY_SUFFIX = {".md": "markdown", ".markdown": "markdown", ".html": "html", ".htm": "html", ".json": "json"}


@click.command("report")
@run_argument
@click.option(
    "--format",
    "form",
    type=click.Choice(["text", "markdown", "html", "json"], case_sensitive=False),
    help="The format. [default: from FILE's extension, or else text]",
)
@click.option(
    "-o",
    "--output",
    type=click.Path(dir_okay=False, path_type=Path),
    metavar="FILE",
    help="Write to this file instead of stdout.",
)
@json_option
def command(run: str | None, form: str | None, as_json: bool, output: Path | None) -> None:
    """Write a run's report to share, as Markdown, HTML or JSON.

    The Markdown is made for a pull request's body. The HTML is one file that loads nothing else.

    \b
    Examples:
      abreast report --format markdown | gh pr create --title "Split billing" --body-file -
      abreast report -o report.html
    """
    from abreast.runner.report import report
    from abreast.runner.state import runs
    from abreast.views import commands, documents
    from abreast.views.text import terminal
    from abreast.views.text.report import print_report

    if as_json and form not in (None, "json"):
        raise InvalidInput(f"--json and --format {form} ask for two formats. Leave one out.")
    file = output if output and str(output) != "-" else None
    form = "json" if as_json else form or _BY_SUFFIX.get(file.suffix.lower() if file else "", "text")
    with runs.opened(run) as (store, run_id):
        if file:
            documents.save(file, documents.document(store, run_id, form))
        elif form in ("text", "json"):
            found = report(runs.load(store, run_id))
            print_report(commands.naming_the_run(found) if run else found, as_json=form == "json")
        else:
            terminal.echo_document(documents.document(store, run_id, form))
