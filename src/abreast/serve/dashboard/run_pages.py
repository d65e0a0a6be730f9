"""The list of runs, and the pages of one run."""

from functools import cache

from starlette.responses import Response

from abreast.runner.state import runs
from abreast.serve.dashboard import paging
from abreast.serve.dashboard.review import Review
from abreast.serve.dashboard.site import NotHere, Visit
from abreast.views import changes, documents, logs, run_list

_RUNS = 25
_EVENTS = 200
_DOWNLOADS = {
    "html": ("html", "text/html"),
    "md": ("markdown", "text/markdown"),
    "json": ("json", "application/json"),
}


def listing(visit: Visit) -> Response:
    links = runs.links_in(visit.store)
    shown = paging.sliced(visit, links, _RUNS)
    store_at = cache(visit.store_at)
    in_need = run_list.in_need(links, store_at) if shown.page == 1 else []
    return visit.page("runs.html", runs=run_list.briefs(shown.items, store_at), in_need=in_need, shown=shown)


def overview(visit: Visit) -> Response:
    run = visit.run
    owners = {blocker.log: blocker.unit for blocker in run.report.blockers if blocker.unit}

    def log_link(path: str) -> str:
        where = f"units/{owners[path]}/logs?log=" if path in owners else "logs/"
        return f"/runs/{run.id}/{where}{logs.key_of(path)}#end"

    return visit.page("run_overview.html", run=run, log_link=log_link)


def diff(visit: Visit) -> Response:
    review = Review(visit, changes.of_run(visit.run.state))
    why_none = "Nothing has merged. Each unit's page has its own work."
    return visit.page("review.html", run=visit.run, review=review, why_none=why_none)


def events(visit: Visit) -> Response:
    told = [event for event in reversed(visit.run.events) if event.payload.get("text")]
    return visit.page("run_events.html", run=visit.run, shown=paging.sliced(visit, told, _EVENTS))


def log(visit: Visit) -> Response:
    for each in logs.of_run(visit.run.state):
        if each.key == visit.request.path_params["key"]:
            return visit.page("run_log.html", run=visit.run, log=each, text=paging.log_page(visit, each))
    raise NotHere("That log is gone, or the run has got past what it showed.")


def download(visit: Visit) -> Response:
    suffix = visit.request.path_params["suffix"]
    if suffix not in _DOWNLOADS:
        raise NotHere("A report is report.html, report.md or report.json.")
    form, media_type = _DOWNLOADS[suffix]
    text = documents.document(visit.run_store, visit.run.id, form)
    name = {"Content-Disposition": f'attachment; filename="abreast-{visit.run.id}.{suffix}"'}
    return Response(text, media_type=media_type, headers=name)
