"""The OpenAPI description of the HTTP routes, made from the operations and the catalog of primitives."""

from collections.abc import Iterable
from functools import cache
from importlib.metadata import version

from abreast.operations import Json
from abreast.primitives import catalog
from abreast.primitives.tools import DESCRIBE, FAMILY, INVOKE, SEARCH
from abreast.serve.responses import STATUSES
from abreast.serve.schemas import schema_of

_ACCESS_ERRORS = ("UNAUTHORIZED", "FORBIDDEN")
_SEARCH_ERRORS = ("INVALID_INPUT", "NO_MATCH", "RATE_LIMITED")
_TEXT = {"type": "string"}


@cache
def document(*, needs_token: bool) -> Json:
    paths = {
        "/v1/catalog": {"get": _catalog()},
        **{f"/v1/tools/{slug}": {"get": _describe(slug), "post": _invoke(slug)} for slug in catalog.TOOLS},
        "/v1/status": {"get": _status()},
    }
    return {
        "openapi": "3.1.0",
        "info": {"title": "abreast", "version": version("abreast"), "description": FAMILY.instructions},
        "paths": paths,
        "components": {
            "schemas": {"Description": _with_meta(schema_of(DESCRIBE.result))},
            "securitySchemes": {"token": {"type": "http", "scheme": "bearer"}},
        },
        "security": [{"token": []}] if needs_token else [],
    }


def _catalog() -> Json:
    # A blank intent is no intent.
    intent = schema_of(SEARCH.input)["properties"]["intent"] | {"minLength": 0}
    return {
        "operationId": "catalog",
        "summary": f"{SEARCH.summary} Without an intent, list them all.",
        "parameters": [{"name": "intent", "in": "query", "schema": intent}],
        "responses": _responses(_with_meta(schema_of(SEARCH.result)), _SEARCH_ERRORS),
    }


def _describe(slug: str) -> Json:
    return {
        "operationId": f"describe-{slug}",
        "summary": DESCRIBE.summary,
        "responses": _responses({"$ref": "#/components/schemas/Description"}, ["RATE_LIMITED"]),
    }


def _invoke(slug: str) -> Json:
    tool = catalog.describe(slug)
    invoked = schema_of(INVOKE.result)
    invoked["properties"]["result"] = tool["output_schema"]
    key = {
        "name": "Idempotency-Key",
        "in": "header",
        "description": "Required for a call that changes state. Repeat it only to recover that same call.",
        "schema": {"type": "string", "pattern": "^[A-Za-z0-9_-]{16,128}$"},
    }
    body = {"schema": tool["input_schema"], "example": tool["example"]}
    return {
        "operationId": slug,
        "summary": tool["summary"],
        "description": tool["side_effects"],
        "parameters": [key],
        "requestBody": {"required": True, "content": {"application/json": body}},
        "responses": _responses(_with_meta(invoked), tool["errors"]),
    }


def _status() -> Json:
    fields = _object(ok={"const": True}, version=_TEXT, paused={"type": "array", "items": _TEXT})
    return {
        "operationId": "status",
        "summary": "Check that the server can reach its store, and list the paused tools.",
        "responses": _responses(_with_meta(fields), ["DEPENDENCY_UNAVAILABLE"]),
    }


def _responses(success: Json, codes: Iterable[str]) -> Json:
    by_status: dict[int, list[str]] = {}
    for code in (*_ACCESS_ERRORS, *codes):
        by_status.setdefault(STATUSES[code], []).append(code)
    responses = {"200": _response("The result.", success)}
    for status, its_codes in sorted(by_status.items()):
        refusal = _object(ok={"const": False}, error=_object(code={"enum": its_codes}, message=_TEXT))
        responses[str(status)] = _response(" or ".join(its_codes), _with_meta(refusal))
    if limited := responses.get(str(STATUSES["RATE_LIMITED"])):
        limited["headers"] = {"Retry-After": {"required": True, "schema": {"type": "integer", "minimum": 1}}}
    return responses


def _response(description: str, schema: Json) -> Json:
    return {"description": description, "content": {"application/json": {"schema": schema}}}


def _object(**fields: Json) -> Json:
    return {"type": "object", "properties": fields, "required": list(fields)}


def _with_meta(schema: Json) -> Json:
    properties = {**schema["properties"], "meta": _object(request_id=_TEXT)}
    return {**schema, "properties": properties, "required": [*schema["required"], "meta"]}
