"""A run's report as a document to share."""

import json
from pathlib import Path

from msgspec import to_builtins

from abreast.errors import InvalidInput
from abreast.runner.report import report
from abreast.runner.state import runs
from abreast.runner.state.hidden_gates import disclosed_state
from abreast.store import Store
from abreast.views import commands
from abreast.views.html import report_page
from abreast.views.text import markdown
from abreast.views.text import report as text_report


def document(store: Store, run_id: str, form: str) -> str:
    """`form` is `text`, `markdown`, `html` or `json`."""
    if form == "html":
        return report_page(store, run_id)
    state = runs.load(store, run_id)
    if form == "markdown":
        state = disclosed_state(state)  # It is made for a pull request.
    # A document is read later, when its run may no longer be the latest.
    found = commands.naming_the_run(report(state))
    if form == "markdown":
        return markdown.render(state, found)
    if form == "json":
        return json.dumps(to_builtins(found), indent=2) + "\n"
    return text_report.render(found) + "\n"


def save(file: Path, text: str) -> None:
    try:
        file.write_text(text, encoding="utf-8", errors="replace")
    except OSError as error:
        raise InvalidInput(f"Cannot write {file}: {error.strerror}. Name another file with -o.") from None
