"""From a caller's JSON to an operation's typed input, within limits of size and depth."""

import codecs
import re
from collections.abc import Hashable
from functools import cache
from itertools import accumulate
from typing import Any, TypeVar, cast

import msgspec
from msgspec import inspect

from abreast.errors import InvalidInput
from abreast.text import one_line

Input = TypeVar("Input")

MAX_BYTES = 1024 * 1024
MAX_DEPTH = 64

_DEPTH_CHANGE = {ord("{"): 1, ord("["): 1, ord("}"): -1, ord("]"): -1}
_ALL_BUT_BRACKETS = bytes(byte for byte in range(256) if byte not in _DEPTH_CHANGE)
_TOO_DEEP = f"The input is nested more than {MAX_DEPTH} levels deep. Flatten it."
_NESTED = (inspect.DictType, inspect.StructType, inspect.CollectionType)
_FIELD_PATH = re.compile(r" - at `\$\.([\w.]+)[^`]*`$")


def check_size(size: int) -> None:
    if size > MAX_BYTES:
        raise InvalidInput(f"The input is larger than the limit of {MAX_BYTES:,} bytes. Send less.")


def check_limits(text: bytes) -> None:
    """Refuse JSON text that is too large or too deep, without parsing it."""
    check_size(len(text))
    if text.count(b"{") + text.count(b"[") <= MAX_DEPTH:
        return
    outside_strings = b"".join(text.replace(b"\\\\", b"").replace(b'\\"', b"").split(b'"')[::2])
    steps = map(_DEPTH_CHANGE.__getitem__, outside_strings.translate(None, _ALL_BUT_BRACKETS))
    if any(depth > MAX_DEPTH for depth in accumulate(steps)):
        raise InvalidInput(_TOO_DEEP)


def decode(text: bytes) -> dict[str, Any]:
    """A JSON object from its text."""
    check_limits(text)
    try:
        return msgspec.json.decode(text.removeprefix(codecs.BOM_UTF8), type=dict[str, Any])
    except (msgspec.DecodeError, UnicodeError) as error:
        raise InvalidInput(f"The input must be a JSON object, in UTF-8: {error}.") from None


def parse(raw: object, struct_type: type[Input]) -> Input:
    """Typed input from JSON values. Hosts send numbers and objects as strings, so those are accepted."""
    try:
        check_limits(msgspec.json.encode(raw))
        return msgspec.convert(_decode_json_fields(raw, struct_type), struct_type, strict=False)
    except RecursionError:
        raise InvalidInput(_TOO_DEEP) from None
    except UnicodeError:
        raise InvalidInput("The input holds text that is not valid Unicode. Send UTF-8.") from None
    except msgspec.ValidationError as error:
        raise InvalidInput(one_line(str(error), 500) + _allowed_values(str(error), struct_type)) from None


def _decode_json_fields(raw: object, struct_type: type) -> object:
    if not isinstance(raw, dict):
        return raw
    decoded = dict(raw)
    for name, kind in _fields(cast(Hashable, struct_type)).items():
        if name in raw and isinstance(kind, _NESTED):
            value = _decode_json_string(name, raw[name])
            decoded[name] = (
                _decode_json_fields(value, kind.cls) if isinstance(kind, inspect.StructType) else value
            )
    return decoded


def _decode_json_string(name: str, value: object) -> object:
    """Decode a string that holds JSON. Any other value is returned as it is."""
    if not isinstance(value, str):
        return value
    check_limits(text := value.encode())
    try:
        return msgspec.json.decode(text.removeprefix(codecs.BOM_UTF8))
    except msgspec.DecodeError as error:
        raise InvalidInput(
            f"`{name}` takes an object or a list, and is text that is not JSON: {error}."
        ) from None


def _allowed_values(problem: str, struct_type: type) -> str:
    """What msgspec leaves out of its message: the values or the fields that it would have taken."""
    kind: inspect.Type | None = inspect.type_info(struct_type)
    for name in path[1].split(".") if (path := _FIELD_PATH.search(problem)) else ():
        kind = _fields(cast(Hashable, kind.cls)).get(name) if isinstance(kind, inspect.StructType) else None
    if isinstance(kind, inspect.LiteralType):
        return f". Use one of: {', '.join(map(str, kind.values))}."
    if isinstance(kind, inspect.StructType):
        return f". The fields are: {', '.join(field.encode_name for field in kind.fields)}."
    return ""


@cache
def _fields(struct_type: Any) -> dict[str, inspect.Type]:
    described = cast(inspect.StructType, inspect.type_info(struct_type))
    return {field.encode_name: _unwrap(field.type) for field in described.fields}


def _unwrap(kind: inspect.Type) -> inspect.Type:
    """Without its description, and without None where that is the only other choice."""
    if isinstance(kind, inspect.Metadata):
        return _unwrap(kind.type)
    if isinstance(kind, inspect.UnionType):
        members = [member for member in kind.types if not isinstance(member, inspect.NoneType)]
        return _unwrap(members[0]) if len(members) == 1 else kind
    return kind
