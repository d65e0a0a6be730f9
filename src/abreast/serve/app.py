"""The web application: MCP, the HTTP routes and the dashboard, behind the same middleware."""

from starlette.applications import Starlette
from starlette.exceptions import HTTPException
from starlette.middleware import Middleware
from starlette.requests import ClientDisconnect, Request
from starlette.responses import Response
from starlette.routing import Route

from abreast.errors import AbreastError
from abreast.serve import dashboard, mcp_server, responses, rest
from abreast.serve.access import Access
from abreast.serve.mcp_http import McpEndpoint
from abreast.serve.rate_limit import RateLimit
from abreast.serve.workers import Workers


def build(
    workers: Workers, *, token: str | None = None, rate_limit: int | None = None, plain_names: bool = False
) -> Starlette:
    mcp = McpEndpoint(mcp_server.build(workers, plain_names=plain_names))
    middleware = [Middleware(Access, token)]
    if rate_limit:
        middleware.append(Middleware(RateLimit, rate_limit))

    async def refuse(request: Request, error: Exception) -> Response:
        refusal = _explained(error)
        answer = responses.refusal(request.scope["path"], refusal, getattr(error, "headers", None))
        is_for_a_page = "text/html" in request.headers.get("accept", "") and request.method == "GET"
        if is_for_a_page and answer.status_code in (404, 500):
            store = workers.toolbox.repository_store
            return dashboard.failure(store, request, answer.status_code, refusal.message)
        return answer

    return Starlette(
        routes=[
            Route(responses.MCP_PATH, mcp, methods=["POST"]),
            *rest.routes(workers, needs_token=token is not None),
            *dashboard.routes(workers.toolbox.repository_store),
        ],
        middleware=middleware,
        exception_handlers=dict.fromkeys((AbreastError, HTTPException, ClientDisconnect, Exception), refuse),
        lifespan=lambda _app: mcp.manager.run(),
    )


def _explained(error: Exception) -> AbreastError:
    match error:
        case AbreastError():
            return error
        case ClientDisconnect():
            return AbreastError("The body was cut short. Send it again.", code="INVALID_INPUT")
        case HTTPException(status_code=405):
            return AbreastError("Use a method that the Allow header lists.", code="METHOD_NOT_ALLOWED")
        case HTTPException(status_code=404):
            return AbreastError("Nothing is here. /v1/openapi.json lists the routes.", code="NO_MATCH")
        case HTTPException():
            return AbreastError(error.detail, code="INVALID_INPUT")
    return AbreastError("abreast has a bug. The server's log has its trace.", code="INTERNAL_ERROR")
