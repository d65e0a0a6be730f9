"""What every page shares: the request, the templates, the headers and the way to fail."""

import hashlib
from collections.abc import Callable
from contextlib import AbstractContextManager, ExitStack
from functools import cache, cached_property
from importlib.resources import files
from typing import Any, TypeVar

from jinja2 import Environment
from starlette.requests import Request
from starlette.responses import HTMLResponse, Response

from abreast.errors import AbreastError, InvalidInput, StoreUnavailable
from abreast.runner.state import runs
from abreast.store import Store, open_store
from abreast.text import one_line
from abreast.views import html
from abreast.views.html.run_view import RunView

_HEADERS = {
    # Should escaping ever fail, an agent's text could still run no script and load nothing.
    "Content-Security-Policy": (
        "default-src 'none'; script-src 'self'; style-src 'self'; connect-src 'self'; img-src data:;"
        " base-uri 'none'; form-action 'none'; frame-ancestors 'none'"
    ),
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "no-referrer",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Cache-Control": "no-store",
}
_MOST_DIGITS = 15
_Kept = TypeVar("_Kept")


class NotHere(AbreastError):
    """The address names something that does not exist."""


class Visit:
    """One request for a page."""

    def __init__(self, store: Store, request: Request, cleanup: ExitStack) -> None:
        self.store = store
        self.request = request
        self._cleanup = cleanup

    def number(self, name: str) -> int | None:
        given = self.request.query_params.get(name)
        if given is not None and not (given.isascii() and given.isdigit() and len(given) <= _MOST_DIGITS):
            raise InvalidInput(
                f"`{name}` in the address must be a whole number, not `{one_line(given, 40)}`."
            )
        return None if given is None else int(given)

    def keep(self, resource: AbstractContextManager[_Kept]) -> _Kept:
        """Until the page has been rendered."""
        return self._cleanup.enter_context(resource)

    def store_at(self, location: str) -> Store:
        """An empty location is the repository's own store."""
        return self.keep(open_store(location)) if location else self.store

    @cached_property
    def run_store(self) -> Store:
        run_id = one_line(self.request.path_params["run"])
        if not (links := runs.links_in(self.store, run_id)):
            raise NotHere(f"There is no run `{run_id}` here.")
        return self.store_at(links[0].store)

    @cached_property
    def run(self) -> RunView:
        return RunView(self.run_store, one_line(self.request.path_params["run"]))

    def page(self, template: str, status: int = 200, **values: Any) -> Response:
        # `abreast ui` has macros that draw its buttons.
        controls = getattr(self.request.app.state, "controls", None)
        text = (
            _templates()
            .get_template(template)
            .render(path=self.request.url.path, controls=controls, **values)
        )
        return HTMLResponse(text, status)


def endpoint(store: Store, page: Callable[[Visit], Response]) -> Callable[[Request], Response]:
    """Starlette runs it in a thread, so a slow page holds up no tool call."""

    def answer(request: Request) -> Response:
        with ExitStack() as cleanup:
            visit = Visit(store, request, cleanup)
            try:
                response = page(visit)
            except AbreastError as error:
                statuses = {NotHere: 404, InvalidInput: 400, StoreUnavailable: 503}
                response = visit.page("error.html", statuses.get(type(error), 500), message=error.message)
        tag = f'"{hashlib.sha256(response.body).hexdigest()[:16]}"'
        if response.status_code == 200 and request.headers.get("if-none-match") == tag:
            response = Response(status_code=304)
        response.headers.update({**_HEADERS, "ETag": tag})
        return response

    return answer


def asset(visit: Visit) -> Response:
    own = files("abreast.serve.dashboard").joinpath("assets")
    name = visit.request.path_params["name"]
    if name == "style.css":
        sheet = html.style_sheet() + own.joinpath("dashboard.css").read_text(encoding="utf-8")
        return Response(sheet, media_type="text/css")
    for file in own.iterdir():
        if file.name == name:
            kind = "text/css" if name.endswith(".css") else "text/javascript"
            return Response(file.read_bytes(), media_type=kind)
    raise NotHere("There is no such file.")


@cache
def _templates() -> Environment:
    return html.environment("abreast.serve.dashboard")
