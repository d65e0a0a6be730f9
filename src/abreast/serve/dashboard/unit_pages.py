"""The pages of one unit."""

import os
from typing import Any

from starlette.responses import Response

from abreast.serve.dashboard import paging
from abreast.serve.dashboard.review import Review
from abreast.serve.dashboard.site import NotHere, Visit
from abreast.text import one_line
from abreast.views import changes, unit_detail
from abreast.views.logs import Log, key_of, of_unit


def overview(visit: Visit) -> Response:
    address = f"/runs/{visit.run.id}/units/{_label(visit)}/logs"
    return _page(visit, "unit_overview.html", log_link=lambda path: f"{address}?log={key_of(path)}#end")


def prompt(visit: Visit) -> Response:
    history = unit_detail.detail(visit.run.state, visit.run.report, _label(visit)).history
    prompts = [
        Log(path, attempt.title, attempt.number)
        for attempt in history
        if os.path.isfile(path := os.path.join(attempt.folder, "prompt.md"))
    ]
    chosen = _chosen(visit, prompts, prompts[-1:])
    text = chosen and paging.log_page(visit, chosen, from_the_start=True)
    return _page(visit, "unit_prompt.html", choices=prompts, log=chosen, text=text)


def diff(visit: Visit) -> Response:
    state, label, old = visit.run.state, _label(visit), visit.number("old")
    found, why_none = changes.of_unit(state, label), changes.why_none(state, label)
    if old is not None:
        rivals = state.plan.unit(state.plan.unit(label).task_label).candidates
        if not 1 <= old <= len(rivals):
            raise NotHere(f"There is no candidate {old} to compare {label} with.")
        if found:
            found = [changes.against(found[0], state.units[rivals[old - 1]].changeset)]
            why_none = f"{label} does not differ from what {rivals[old - 1]} has saved."
    return _page(visit, "review.html", review=Review(visit, found, label), why_none=why_none, old=old)


def logs(visit: Visit) -> Response:
    found = of_unit(visit.run.state, _label(visit))
    chosen = _chosen(visit, found, [log for log in found if log.path.endswith("output.log")] or found)
    text = chosen and paging.log_page(visit, chosen)
    return _page(
        visit, "unit_logs.html", choices=found, log=chosen, text=text, raw="raw" in visit.request.query_params
    )


def _label(visit: Visit) -> str:
    label: str = visit.request.path_params["label"]
    if label not in visit.run.state.units:
        raise NotHere(f"Run {visit.run.id} has no unit `{one_line(label)}`.")
    return label


def _chosen(visit: Visit, choices: list[Log], usual: list[Log]) -> Log | None:
    """The one that the address names, or else the last of the usual ones."""
    key = visit.request.query_params.get("log")
    matches = usual if key is None else [log for log in choices if log.key == key]
    if key is not None and not matches:
        raise NotHere("This unit has no such log, or its file is not on this machine.")
    return matches[-1] if matches else None


def _page(visit: Visit, template: str, **values: Any) -> Response:
    run = visit.run
    return visit.page(
        template, run=run, unit=unit_detail.detail(run.state, run.report, _label(visit)), **values
    )
