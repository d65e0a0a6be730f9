"""From JSON values to a typed input, or an error that names the field and its bound."""

import re
from typing import NoReturn

import msgspec

from abreast.primitives import catalog
from abreast.primitives.fields import MAX_INPUT_BYTES
from abreast.primitives.primitive import InputT, Primitive
from abreast.primitives.refusals import Refusal
from abreast.text import one_line

_KEY = re.compile(r"[A-Za-z0-9_-]{16,128}")
_KEY_RULE = "`idempotency_key` (over HTTP, the Idempotency-Key header): 16 to 128 of A-Z, a-z, 0-9, _ and -."
_FIELD_IN_MESSAGE = re.compile(r"(?:at `\$\.|missing required field `)(\w+)`$")


def parse(tool: Primitive[InputT], raw: object) -> InputT:
    try:
        size = len(msgspec.json.encode(raw))
    except (TypeError, ValueError, RecursionError):
        _refuse("`input` must be a flat JSON object whose text is valid Unicode.")
    if size > MAX_INPUT_BYTES:
        _refuse(f"`input` has {size} bytes, and the limit is {MAX_INPUT_BYTES}.")
    try:
        args = msgspec.convert(raw, tool.input, strict=False)
    except msgspec.ValidationError as error:
        _refuse(_explain(tool, str(error)))
    for name in args.required_fields.get(args.action_name, ()):
        if args.get(name) is None:
            _refuse(f"`{name}` is required to {args.action_name}. {catalog.field_rule(tool.slug, name)}")
    return args


def check_key(key: str | None) -> str:
    if not key:
        raise Refusal("IDEMPOTENCY_KEY_REQUIRED", f"A call that changes state needs {_KEY_RULE}")
    if not _KEY.fullmatch(key):
        _refuse(f"This is not a valid {_KEY_RULE}")
    return key


def _explain(tool: Primitive[InputT], message: str) -> str:
    field = _FIELD_IN_MESSAGE.search(message)
    if field and (rule := catalog.field_rule(tool.slug, field[1])):
        return f"`{field[1]}` is {'required' if 'missing required' in field[0] else 'not valid'}. {rule}"
    names = ", ".join(tool.input.__struct_fields__)
    return f"{one_line(message)}. The `input` of {tool.slug} is an object with: {names}."


def _refuse(problem: str) -> NoReturn:
    raise Refusal("INVALID_INPUT", problem) from None
