"""A tool's arguments, from the command line of `abreast call`."""

import os
import sys
from collections.abc import Sequence

from abreast.arguments import MAX_BYTES, decode
from abreast.errors import InvalidInput
from abreast.operations import Json
from abreast.text import one_line


def arguments_from(words: Sequence[str]) -> Json:
    """Each word is a JSON object, `-` for one on stdin, or NAME=VALUE, where dots in NAME nest."""
    arguments: Json = {}
    for word in words:
        if word == "-":
            arguments |= decode(sys.stdin.buffer.read(MAX_BYTES + 1))
        elif word.lstrip().startswith(("{", "[")):
            arguments |= decode(os.fsencode(word))
        else:
            _assign(arguments, word)
    return arguments


def _assign(arguments: Json, word: str) -> None:
    path, has_value, value = word.partition("=")
    *parents, name = names = path.split(".")
    if not has_value or not all(names):
        raise InvalidInput(f"{one_line(word, 60)!r} is not an argument. Write NAME=VALUE, or a JSON object.")
    for parent in parents:
        arguments = arguments.setdefault(parent, {})
        if not isinstance(arguments, dict):
            raise InvalidInput(
                f"`{one_line(parent, 60)}` has both a value and fields. Give one or the other."
            )
    arguments[name] = value
