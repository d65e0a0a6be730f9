"""The six `lab.*` operations."""

from importlib.resources import files
from typing import Annotated, Any, Literal

from msgspec import Meta, Struct

from abreast.operations import Context, Family, Operation
from abreast.primitives import admin, catalog, refusals
from abreast.primitives.invoke import invoke
from abreast.primitives.refusals import Refusal
from abreast.primitives.search import search

Slug = Annotated[str, Meta(max_length=256, description="A tool's slug, such as penny-lock.")]


def _free_text(meaning: str) -> Meta:
    return Meta(min_length=1, max_length=2_000, description=f"{meaning} At most 2,000 characters.")


class SearchInput(Struct):
    intent: Annotated[str, _free_text("What you need, in everyday words.")]


class NoInput(Struct):
    pass


class DescribeInput(Struct):
    slug: Slug


class InvokeInput(Struct):
    slug: Slug
    input: Annotated[dict[str, Any], Meta(description="As the tool's input_schema describes it.")]
    idempotency_key: Annotated[
        str | None,
        Meta(description="16 to 128 of A-Z, a-z, 0-9, _ and -. Required for a call that changes state."),
    ] = None


class RequestInput(Struct):
    problem: Annotated[str, _free_text("The need that no tool meets, with nothing sensitive in it.")]


class FindRequestInput(Struct):
    request_id: Annotated[str, Meta(max_length=256)]


class Success(Struct):
    ok: Annotated[bool, Meta(extra_json_schema={"const": True})]


class ToolSummary(Struct):
    slug: str
    summary: str


class ToolList(Success):
    tools: list[ToolSummary]


class Payment(Struct):
    kind: Literal["free"]


class ToolDescription(ToolSummary):
    version: str
    input_schema: dict[str, Any]
    output_schema: dict[str, Any]
    limits: dict[str, int]
    side_effects: str
    retention: str
    errors: list[str]
    idempotency_required: bool
    example: dict[str, Any]
    payment: Payment


class Described(Success):
    tool: ToolDescription


class Invoked(Success):
    result: dict[str, Any]
    idempotency_replayed: bool


class RequestFiled(Success):
    request_id: str


class RequestFound(Success):
    request: admin.CapabilityRequest


def _tool_list(slugs: list[str]) -> ToolList:
    return ToolList(True, [ToolSummary(slug, catalog.TOOLS[slug].summary) for slug in slugs])


def _search(_: Context, args: SearchInput) -> ToolList:
    if slugs := search(args.intent):
        return _tool_list(slugs)
    raise Refusal(
        "NO_MATCH",
        "No tool fits those words. The tools only coordinate parallel workers, and forget within a week."
        " If that is what you need, choose from lab.list_tools.",
    )


def _describe(_: Context, args: DescribeInput) -> Described:
    return Described(True, ToolDescription(**catalog.describe(args.slug)))


def _invoke(context: Context, args: InvokeInput) -> Invoked:
    return Invoked(
        True, *invoke(context.store, args.slug, args.input, args.idempotency_key, context.cancelled)
    )


SEARCH = Operation(
    "lab.search_tools",
    "Find the coordination tool for a need, best first. NO_MATCH means that none fits.",
    SearchInput,
    ToolList,
    _search,
    read_only=True,
)
LIST = Operation(
    "lab.list_tools",
    "List every coordination tool.",
    NoInput,
    ToolList,
    lambda _context, _given: _tool_list(list(catalog.TOOLS)),
    read_only=True,
)
DESCRIBE = Operation(
    "lab.describe_tool",
    "Get a tool's input and output schemas, limits, side effects and an example. Read it before invoking.",
    DescribeInput,
    Described,
    _describe,
    read_only=True,
)
INVOKE = Operation(
    "lab.invoke_tool",
    "Run a coordination tool. Losing a race is a result, not an error.",
    InvokeInput,
    Invoked,
    _invoke,
)
REQUEST = Operation(
    "lab.request_capability",
    "Tell this server's operator of a need that no tool meets.",
    RequestInput,
    RequestFiled,
    lambda context, args: RequestFiled(True, admin.file_request(context.store, args.problem)),
)
FIND_REQUEST = Operation(
    "lab.get_capability_request",
    "Read back a capability request.",
    FindRequestInput,
    RequestFound,
    lambda context, args: RequestFound(True, admin.find_request(context.store, args.request_id)),
    read_only=True,
)

FAMILY = Family(
    name="lab",
    instructions=files("abreast").joinpath("templates/coordination-rules.md").read_text(encoding="utf-8"),
    operations=[SEARCH, LIST, DESCRIBE, INVOKE, REQUEST, FIND_REQUEST],
    refusal=refusals.envelope,
)
