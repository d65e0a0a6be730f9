"""`global-seen-stamp`: check and mark in one step."""

from typing import Annotated, ClassVar

from msgspec import Meta, Struct

from abreast.primitives import records
from abreast.primitives.fields import Input, Timestamp, Ttl, timestamp
from abreast.primitives.primitive import CallContext, Primitive


class StampInput(Input, kw_only=True):
    action_field: ClassVar = None

    content_sha256: Annotated[
        str,
        Meta(pattern="^[0-9a-fA-F]{64}$", max_length=64, description="The content's SHA-256: 64 hex digits."),
    ]
    ttl_seconds: Ttl

    def __post_init__(self) -> None:
        self.content_sha256 = self.content_sha256.lower()

    @property
    def resource(self) -> str:
        return self.content_sha256


class StampResult(Struct):
    seen_before: bool
    expires_at: Timestamp


def _run(ctx: CallContext, args: StampInput) -> StampResult:
    seen = records.get(ctx.tx, ctx.resource, bool)
    stamp = seen or records.put(ctx.tx, ctx.resource, True, ctx.after(args.ttl_seconds))
    return StampResult(seen is not None, timestamp(stamp.expires_at))


STAMP = Primitive(
    slug="global-seen-stamp",
    summary="Tell whether any worker has already seen this content, and mark it as seen.",
    input=StampInput,
    result=StampResult,
    run=_run,
    side_effects="The first call marks the digest. Later calls do not extend the mark.",
    retention="`ttl_seconds` after the first call.",
    example={"content_sha256": "5f" * 32, "ttl_seconds": 3600},
)
