"""The dashboard's pages with their controls, and the few routes that those call."""

import threading
from collections.abc import Awaitable, Callable
from concurrent.futures import Future
from functools import partial
from importlib.resources import files
from typing import TypeVar

import anyio
from msgspec import Struct
from starlette.applications import Starlette
from starlette.middleware import Middleware
from starlette.requests import ClientDisconnect, Request
from starlette.responses import JSONResponse, Response
from starlette.routing import Route

from abreast import arguments
from abreast.errors import AbreastError
from abreast.serve import dashboard, http_request
from abreast.serve.access import Access
from abreast.serve.ui import actions, comments, offers
from abreast.serve.ui.lock import Lock, Pass
from abreast.store import Store
from abreast.text import plain
from abreast.views import html

_Input = TypeVar("_Input")
_Handler = Callable[[Request], Awaitable[Response]]
_ASSETS = {"ui.css": "text/css", **dict.fromkeys(("ui.js", "server.js", "comments.js"), "text/javascript")}
_POLL_SECONDS = 0.03
_HEADERS = {"Cache-Control": "no-store", "X-Content-Type-Options": "nosniff"}


class _Unlock(Struct):
    code: str


class App:
    def __init__(self, store: Store, lock: Lock, on_unlock: Callable[[], None]) -> None:
        self._lock, self._on_unlock = lock, on_unlock
        self._is_closing = False
        calls: dict[str, _Handler] = {
            "unlock": self._unlock,
            "state": self._state,
            "act": self._only_unlocked(self._act),
            "author": self._author,
        }
        self.routed = Starlette(
            routes=[
                *(Route(f"/ui/{name}", _refusing(call), methods=["POST"]) for name, call in calls.items()),
                *(Route(f"/assets/{name}", _asset) for name in _ASSETS),
                *dashboard.routes(store),
            ],
            middleware=[Middleware(Access, None)],
            exception_handlers={
                404: lambda request, _: dashboard.failure(store, request, 404, "Nothing is here.")
            },
        )
        templates = html.environment("abreast.serve.ui")
        self.routed.state.controls = templates.get_template("controls.html").make_module({"offers": offers})

    def end_waits(self) -> None:
        """Answers the actions that are under way. Their commands are processes of their own, and go on."""
        self._is_closing = True

    async def _unlock(self, request: Request) -> Response:
        given = self._lock.unlock((await _input(request, _Unlock)).code)
        if not given:
            raise AbreastError(
                "That code is wrong, or has been used. Press Enter in the terminal for a new one."
            )
        self._on_unlock()
        response = _answer(key=given.key)
        response.set_cookie(_cookie(request), given.cookie, path="/ui/", httponly=True, samesite="strict")
        return response

    async def _state(self, request: Request) -> Response:
        return _answer(unlocked=self._admits(request))

    async def _act(self, request: Request) -> Response:
        action = await _input(request, actions.Action)
        said = _in_background(partial(actions.perform, action))
        while not said.done():
            if self._is_closing:
                raise AbreastError(
                    "`abreast ui` was closed, and this goes on without it. See `abreast status`."
                )
            await anyio.sleep(_POLL_SECONDS)
        return _answer(said=plain(said.result()))

    async def _author(self, request: Request) -> Response:
        return _answer(
            unit=await anyio.to_thread.run_sync(comments.author, await _input(request, comments.Line))
        )

    def _only_unlocked(self, handler: _Handler) -> _Handler:
        async def guarded(request: Request) -> Response:
            if not self._admits(request):
                return _answer(403, refusal="This browser is locked. Type the code from `abreast ui`.")
            return await handler(request)

        return guarded

    def _admits(self, request: Request) -> bool:
        key, cookie = request.headers.get("abreast-key", ""), request.cookies.get(_cookie(request), "")
        return self._lock.admits(Pass(key, cookie))


def _in_background(work: Callable[[], str]) -> Future[str]:
    """Python would wait for a pool's thread before it exits, and a landing may verify for many minutes."""
    future = Future[str]()

    def run() -> None:
        try:
            future.set_result(work())
        except Exception as error:
            future.set_exception(error)

    threading.Thread(target=run, daemon=True).start()
    return future


def _refusing(handler: _Handler) -> _Handler:
    """A refusal is an ordinary answer, since a browser would log an error status as a fault."""

    async def answer(request: Request) -> Response:
        try:
            return await handler(request)
        except (AbreastError, OSError, ClientDisconnect) as error:
            return _answer(
                refusal=plain(str(error)) or "The command failed, and gave no reason. See `abreast status`."
            )

    return answer


def _answer(status: int = 200, /, **body: object) -> Response:
    return JSONResponse(body, status, _HEADERS)


async def _input(request: Request, kind: type[_Input]) -> _Input:
    return arguments.parse(arguments.decode(await http_request.read_body(request)), kind)


def _cookie(request: Request) -> str:
    """Ports share their cookies, and each `ui` needs its own."""
    return f"abreast-ui-{request.scope['server'][1]}"


def _asset(request: Request) -> Response:
    name = request.url.path.rpartition("/")[2]
    return Response(
        files("abreast.serve.ui").joinpath("assets", name).read_bytes(), 200, _HEADERS, _ASSETS[name]
    )
