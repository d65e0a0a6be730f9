"""The eight tools, and how each describes itself."""

from functools import cache
from typing import Any

import msgspec

from abreast.primitives import fields
from abreast.primitives.barrier import BARRIER
from abreast.primitives.baton import BATON
from abreast.primitives.lock import LEASE, LOCK
from abreast.primitives.primitive import Json, Primitive
from abreast.primitives.rate_gate import RATE_GATE
from abreast.primitives.refusals import CODES, Refusal
from abreast.primitives.semaphore import SEMAPHORE
from abreast.primitives.stamp import STAMP
from abreast.primitives.ticket import TICKET
from abreast.text import one_line

_ALL: list[Primitive[Any]] = [LOCK, STAMP, BATON, TICKET, SEMAPHORE, RATE_GATE, BARRIER, LEASE]
TOOLS = {tool.slug: tool for tool in _ALL}


def find(slug: str) -> Primitive[Any]:
    if slug not in TOOLS:
        raise Refusal(
            "NO_MATCH", f"No tool is named {one_line(slug, 60)!r}. The tools are {', '.join(TOOLS)}."
        )
    return TOOLS[slug]


def _schema(struct_type: type) -> Json:
    """Without references, so that it can be put inside any other document."""
    return dict(msgspec.json.schema(struct_type)["$defs"][struct_type.__name__])


@cache
def input_schema(slug: str) -> Json:
    struct_type = TOOLS[slug].input
    schema = _schema(struct_type)
    rules = []
    for action_name, names in struct_type.required_fields.items():
        is_default = schema["properties"][struct_type.action_field].get("default") == action_name
        condition = {"properties": {struct_type.action_field: {"const": action_name}}}
        present = {name: {"not": {"type": "null"}} for name in names}
        rules.append(
            {
                "if": condition if is_default else {**condition, "required": [struct_type.action_field]},
                "then": {"required": list(names), "properties": present},
            }
        )
    return {**schema, "allOf": rules} if rules else schema


@cache
def output_schema(slug: str) -> Json:
    return _schema(TOOLS[slug].result)


def field_rule(slug: str, name: str) -> str | None:
    """What a field of the input means and may hold."""
    schema = input_schema(slug)["properties"].get(name)
    return schema and str(schema.get("anyOf", [schema])[0]["description"])


def describe(slug: str) -> Json:
    tool = find(slug)
    return {
        "slug": slug,
        "version": "1.0.0",
        "summary": tool.summary,
        "input_schema": input_schema(slug),
        "output_schema": output_schema(slug),
        "limits": {
            "max_input_bytes": fields.MAX_INPUT_BYTES,
            "max_identifier_characters": fields.MAX_IDENTIFIER,
            "max_ttl_seconds": fields.MAX_TTL_SECONDS,
            "max_wait_seconds": fields.MAX_WAIT_SECONDS if tool.is_done_waiting else 0,
        },
        "side_effects": tool.side_effects,
        "retention": tool.retention,
        "errors": [code for code in CODES if code != "NO_MATCH"],
        "idempotency_required": True,
        "example": {"namespace": "example:0b9f3c52-7a41-4e8d-9c16-2d5e8f7a6b30", **tool.example},
        "payment": {"kind": "free"},
    }
