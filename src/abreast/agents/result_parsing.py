"""Reads the result that an agent returns: leniently where the meaning is clear, else with the cause."""

import json
import os
import re
import stat
from itertools import islice
from pathlib import Path
from typing import Any

import msgspec

from abreast.agents.result import Outcome, Result
from abreast.text import one_line, plain

SIZE_LIMIT = 1024 * 1024
_TOO_LARGE = "is larger than 1 MiB"
_OBJECT_START = re.compile(r'\{\s*"')
_TRIES = 200
_BESIDE_THE_RESULT = ("usage", "session", "session_lost")
_LINES = re.compile(r"L?(\d+)(?: ?[-\u2013,] ?L?\d+)*")
"""A finding about several lines is placed at the first."""


class BadResult(Exception):
    """Its message completes a sentence that starts with "the result"."""


def load_file(path: Path) -> object:
    """The JSON in a result file. Raises FileNotFoundError if there is none."""
    try:
        # Opening a pipe would otherwise wait for a writer for ever.
        with open(path, "rb", opener=lambda name, flags: os.open(name, flags | os.O_NONBLOCK)) as file:
            if not stat.S_ISREG(os.fstat(file.fileno()).st_mode):
                raise BadResult("is not a regular file")
            data = file.read(SIZE_LIMIT + 1)
    except FileNotFoundError:
        raise
    except OSError as error:
        raise BadResult(f"cannot be read ({error.strerror})") from None
    if len(data) > SIZE_LIMIT:
        raise BadResult(_TOO_LARGE)
    if not data.strip():
        raise BadResult("is empty")
    try:
        return json.loads(data, strict=False, object_pairs_hook=_unambiguous)
    except RecursionError:
        raise BadResult("is nested too deeply") from None
    except ValueError as error:
        raise _not_json(error) from None


def find_in(message: str) -> object | None:
    """The last JSON object with a `status` in a message, whatever prose or fences are around it."""
    if len(message) > SIZE_LIMIT:
        raise BadResult(_TOO_LARGE)
    decoder = json.JSONDecoder(strict=False, object_pairs_hook=_unambiguous)
    found: object | None = None
    position = 0
    for _ in range(_TRIES):
        if not (start := _OBJECT_START.search(message, position)):
            if isinstance(found, BadResult):
                raise found
            return found
        try:
            value, position = decoder.raw_decode(message, start.start())
            found = value if "status" in value else found
        except RecursionError:
            raise BadResult("is nested too deeply") from None
        except ValueError as error:
            position = max(start.end(), getattr(error, "pos", 0))
            # A result that breaks off must not give way to another, such as a quoted example.
            if '"status"' in message[start.start() : position]:
                found = _not_json(error)
    raise BadResult(f"cannot be told from the more than {_TRIES} other JSON objects in the last message")


def to_outcome(value: object) -> Outcome:
    result = to_result(value)
    assert isinstance(value, dict)
    known = {*Result.__struct_fields__, *_BESIDE_THE_RESULT}
    unknown = (key for key, said in value.items() if key not in known and said not in (None, "", [], {}))
    return Outcome(result, unknown_keys=tuple(one_line(key, 50) for key in islice(unknown, 10)))


def to_result(value: object) -> Result:
    if not isinstance(value, dict):
        raise BadResult('is not a JSON object like {"status": "done", "summary": "…"}')
    fields = _tidy(value, depth=3)
    for key in ("evidence", "findings"):
        if isinstance(fields.get(key), dict):
            fields[key] = [fields[key]]
    try:
        result = msgspec.convert(fields, Result, strict=False)
    except msgspec.ValidationError as error:
        raise BadResult(f"has a wrong field ({one_line(str(error))}){_choices(str(error))}") from None
    # Structured output was never a file or a message. Nulls make this form longer than the one given.
    if len(msgspec.json.encode(result)) > 2 * SIZE_LIMIT:
        raise BadResult(_TOO_LARGE)
    return result


def schema(*, strict: bool) -> dict[str, Any]:
    """The result's JSON Schema, without references. If `strict`, every key is required and may be null."""
    definitions = msgspec.json.schema(Result)["$defs"]

    def spell_out(node: dict[str, Any]) -> dict[str, Any]:
        node = definitions[node["$ref"].rpartition("/")[2]] if "$ref" in node else node
        if "properties" in node:
            properties = {name: spell_out(child) for name, child in node["properties"].items()}
            if strict:
                closed = {"required": list(properties), "additionalProperties": False}
                return {"type": "object", "properties": properties, **closed}
            return {"type": "object", "properties": properties, "required": node["required"]}
        if "anyOf" in node:
            return {"anyOf": [spell_out(choice) for choice in node["anyOf"]]}
        if "items" in node:
            return {"type": "array", "items": spell_out(node["items"])}
        return {"type": "string", "enum": node["enum"]} if "enum" in node else {"type": node["type"]}

    return spell_out(definitions["Result"])


def _unambiguous(pairs: list[tuple[str, object]]) -> dict[str, object]:
    fields = dict(pairs)
    if any(key == "status" and value != fields[key] for key, value in pairs):
        raise BadResult("has `status` twice")
    return fields


def _not_json(error: ValueError) -> BadResult:
    return BadResult(f"is not valid JSON ({one_line(str(error))})")


def _tidy(value: Any, depth: int, key: str = "") -> Any:
    """Without nulls and terminal escapes, and with scalars as text: `line` is converted back."""
    if isinstance(value, dict | list) and depth == 0:
        return type(value)()
    match value:
        case dict():
            return {plain(k): _tidy(v, depth - 1, k) for k, v in value.items() if v is not None}
        case list():
            return [_tidy(item, depth - 1) for item in value if item is not None]
        case bool():
            return "yes" if value else "no"
        case _ if key in ("status", "kind"):
            return plain(str(value)).strip().lower()
        case str() if key == "line" and (lines := _LINES.fullmatch(value.strip())):
            return lines[1]
        case _:
            return plain(str(value))


def _choices(error: str) -> str:
    if error.endswith("`$.status`"):
        return ": `status` is done or blocked"
    if error.endswith(".kind`"):
        return ": `kind` is technical, access, decision or lock"
    return ""
