"""`negative-cache-ticket`: a shared, typed, temporary failure."""

from typing import Annotated, ClassVar, Literal

from msgspec import Meta, Struct

from abreast.primitives import records
from abreast.primitives.fields import Input, Key, Timestamp, Ttl, timestamp
from abreast.primitives.primitive import CallContext, Primitive, not_none
from abreast.primitives.refusals import Refusal

_CODE_RULE = "Such as NOT_FOUND: a capital, then up to 63 of A-Z, 0-9 and _."
FailureCode = Annotated[str, Meta(pattern="^[A-Z][A-Z0-9_]{0,63}$", description=_CODE_RULE)]


class TicketInput(Input, kw_only=True):
    action_field: ClassVar = "operation"
    required_fields: ClassVar = {"record": ("failure_code", "ttl_seconds")}

    operation: Annotated[Literal["record", "check"], Meta(description="One of record and check.")]
    key: Key
    failure_code: FailureCode | None = None
    ttl_seconds: Ttl | None = None

    def __post_init__(self) -> None:
        # Python's `$` lets a final line feed through.
        if self.failure_code and self.failure_code.endswith("\n"):
            raise Refusal("INVALID_INPUT", f"`failure_code` is not valid. {_CODE_RULE}")


class TicketResult(Struct):
    cached: bool
    failure_code: str | None
    expires_at: Timestamp | None


def _run(ctx: CallContext, args: TicketInput) -> TicketResult:
    if args.operation == "check":
        ticket = records.get(ctx.tx, ctx.resource, str)
    else:
        ticket = records.put(ctx.tx, ctx.resource, not_none(args.failure_code), ctx.after(args.ttl_seconds))
    if ticket is None:
        return TicketResult(False, None, None)
    return TicketResult(True, ticket.value, timestamp(ticket.expires_at))


TICKET = Primitive(
    slug="negative-cache-ticket",
    summary="Share a recent failure for a while, so that other workers do not repeat the attempt.",
    input=TicketInput,
    result=TicketResult,
    run=_run,
    side_effects="record stores the failure, in place of an earlier one. check changes nothing.",
    retention="`ttl_seconds` after the last record.",
    example={"operation": "record", "key": "mirror-3", "failure_code": "UNREACHABLE", "ttl_seconds": 120},
)
