"""HTML: the report in one file, and the templates that the dashboard builds on."""

from datetime import datetime
from functools import cache
from importlib.resources import files

from jinja2 import ChoiceLoader, Environment, PackageLoader, StrictUndefined
from markupsafe import Markup

from abreast import text
from abreast.store import Store
from abreast.views import audit, patch, questions, timeline, unit_detail, words
from abreast.views.html.run_view import RunView


def environment(*packages: str) -> Environment:
    """With the templates of these packages too. Every value is escaped, and loses its control characters."""
    templates = Environment(
        loader=ChoiceLoader([PackageLoader(package) for package in (*packages, __name__)]),
        autoescape=True,
        finalize=lambda value: text.plain(value) if type(value) is str else "" if value is None else value,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        auto_reload=False,
    )
    templates.filters.update(
        ago=words.ago,
        bytes=words.size,
        clock=lambda time: _local(time).strftime("%H:%M:%S"),
        cost=words.cost,
        counted=text.count,
        date=lambda time: _local(time).strftime("%Y-%m-%d %H:%M %Z"),
        duration=words.duration,
        severity_level=audit.severity_level,
        line=text.one_line,
        long_question=questions.long,
        money=words.money,
        place=words.place,
        some=text.some,
        spending=words.spending,
        sandbox=words.sandbox,
        verification=words.verification,
        visible=patch.visible,
        whole_cause=words.whole_cause,
    )
    templates.tests["urgent"] = timeline.needs_a_person
    return templates


@cache
def style_sheet() -> str:
    sheets = sorted(files(__name__).joinpath("style").iterdir(), key=lambda sheet: sheet.name)
    return "\n".join(sheet.read_text(encoding="utf-8") for sheet in sheets)


def report_page(store: Store, run_id: str) -> str:
    run = RunView(store, run_id)
    units = [unit_detail.detail(run.state, run.report, label) for label in run.state.units]
    return environment().get_template("report.html").render(run=run, units=units, style=Markup(style_sheet()))


def _local(milliseconds: int) -> datetime:
    return datetime.fromtimestamp(milliseconds / 1000).astimezone()
