"""The dashboard: pages that only read, rendered on the server and kept up to date by one small script."""

from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route

from abreast.serve.dashboard import bus_pages, run_pages, unit_pages
from abreast.serve.dashboard.site import asset, endpoint
from abreast.store import Store

_PAGES = {
    "/": run_pages.listing,
    "/runs": run_pages.listing,
    "/runs/{run}": run_pages.overview,
    "/runs/{run}/diff": run_pages.diff,
    "/runs/{run}/events": run_pages.events,
    "/runs/{run}/bus": bus_pages.of_run,
    "/runs/{run}/logs/{key}": run_pages.log,
    "/runs/{run}/report.{suffix}": run_pages.download,
    "/runs/{run}/units/{label}": unit_pages.overview,
    "/runs/{run}/units/{label}/prompt": unit_pages.prompt,
    "/runs/{run}/units/{label}/diff": unit_pages.diff,
    "/runs/{run}/units/{label}/logs": unit_pages.logs,
    "/bus": bus_pages.whole,
    "/assets/{name}": asset,
}


def routes(store: Store) -> list[Route]:
    """`store` is the repository's. A run that it only links to is read from the store that holds it."""
    return [Route(path, endpoint(store, page), methods=["GET"]) for path, page in _PAGES.items()]


def failure(store: Store, request: Request, status: int, message: str) -> Response:
    """For a browser, where no page has answered."""
    return endpoint(store, lambda visit: visit.page("error.html", status, message=message))(request)
