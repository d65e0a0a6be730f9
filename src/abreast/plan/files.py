"""Reads the files that users write: plans, abreast.yaml, task lists and a reviewer's rules."""

import json
import sys
from pathlib import Path

SAVE_AS_UTF8 = "Save it as UTF-8."


class NotText(ValueError):
    def __init__(self, line: int):
        self.line = line


def read_bytes(path: str | Path, limit: int) -> bytes:
    """At most one byte past the limit, for the caller to refuse. The string `-` is stdin."""
    if path == "-":
        return sys.stdin.buffer.read(limit + 1)
    with open(path, "rb") as file:
        return file.read(limit + 1)


def decode(data: bytes, errors: str = "strict") -> str:
    """UTF-8, UTF-16 or UTF-32, as YAML and JSON allow, without the byte order mark. Raises NotText."""
    try:
        return data.decode(json.detect_encoding(data), errors)
    except UnicodeDecodeError as error:
        raise NotText(decode(data[: error.start - len(error.object)], "replace").count("\n") + 1) from None
