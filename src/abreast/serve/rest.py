"""The `lab.*` operations as plain HTTP routes."""

from importlib.metadata import version

import anyio
from starlette.requests import Request
from starlette.responses import JSONResponse, Response
from starlette.routing import Route

from abreast.arguments import decode
from abreast.operations import Json
from abreast.primitives import admin
from abreast.primitives.tools import DESCRIBE, INVOKE, LIST, SEARCH
from abreast.serve import http_request, openapi
from abreast.serve.responses import rest_response
from abreast.serve.workers import Workers

_CLIENT_CLOSED_REQUEST = 499


def routes(workers: Workers, *, needs_token: bool) -> list[Route]:
    toolbox = workers.toolbox

    async def called(name: str, arguments: Json) -> Response:
        return rest_response((await workers.call(toolbox.find(name), arguments)).body)

    async def catalog(request: Request) -> Response:
        if intent := request.query_params.get("intent"):
            return await called(SEARCH.name, {"intent": intent})
        return await called(LIST.name, {})

    async def tool(request: Request) -> Response:
        slug = request.path_params["slug"]
        if request.method != "POST":
            return await called(DESCRIBE.name, {"slug": slug})
        given = decode(await http_request.read_body(request))
        arguments = {"slug": slug, "input": given, "idempotency_key": request.headers.get("idempotency-key")}
        answer = await http_request.while_connected(request, lambda: called(INVOKE.name, arguments))
        return answer or Response(status_code=_CLIENT_CLOSED_REQUEST)

    async def status(_request: Request) -> Response:
        paused = await anyio.to_thread.run_sync(admin.paused, toolbox.user_store)
        return rest_response({"ok": True, "version": version("abreast"), "paused": paused})

    async def document(_request: Request) -> Response:
        return JSONResponse(openapi.document(needs_token=needs_token))

    return [
        Route("/v1/catalog", catalog),
        Route("/v1/tools/{slug}", tool, methods=["GET", "POST"]),
        Route("/v1/status", status),
        Route("/v1/openapi.json", document),
    ]
