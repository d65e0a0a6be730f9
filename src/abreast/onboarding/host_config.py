"""Adds one entry to an agent CLI's config file, and leaves the rest as it was typed, comments included.

Each `add_` function returns None if the entry is there already, and raises ValueError for a broken file.
"""

import json
import re
from collections.abc import Mapping

import tomlkit
from tomlkit.exceptions import TOMLKitError
from tomlkit.items import InlineTable

_STRING = r'"(?:[^"\\\n]|\\.)*+"?'
_STRING_OR_COMMENT = re.compile(rf"{_STRING}|//[^\n]*|/\*(?s:.*?)(?:\*/|\Z)")
_STRING_OR_LAST_COMMA = re.compile(rf"{_STRING}|,(?=\s*[\]}}])")
_TOKEN = re.compile(rf"{_STRING}|[][{{}}:]")


def add_to_toml(text: str, section: str, name: str, entry: Mapping[str, object]) -> str | None:
    try:
        document = tomlkit.parse(text)
        table = document.get(section, {})
        if not isinstance(table, dict):
            raise ValueError(f"`{section}` is not a table")
        if name in table:
            return None
        if not isinstance(table, InlineTable):
            return f"{text.rstrip()}\n\n{tomlkit.dumps({section: {name: entry}})}".lstrip("\n")
        table[name] = entry
        return tomlkit.dumps(document)
    except TOMLKitError as error:
        raise ValueError(str(error)) from None


def with_toml_default(text: str, key: str, value: int) -> str:
    document = tomlkit.parse(text)
    document.setdefault(key, value)
    return tomlkit.dumps(document)


def add_to_json(text: str, section: str, name: str, entry: Mapping[str, object]) -> str | None:
    """Comments and trailing commas are accepted, as Gemini CLI and opencode accept them."""
    if not _blank(_STRING_OR_COMMENT, text).strip():
        text = f"{text.rstrip()}\n{{}}\n".lstrip()
    uncommented = _blank(_STRING_OR_COMMENT, text)
    settings = json.loads(_blank(_STRING_OR_LAST_COMMA, uncommented))
    if not isinstance(settings, dict) or not isinstance(settings.get(section, {}), dict):
        raise ValueError(f"it must be an object, and so must `{section}` in it")
    if section not in settings:
        return _append(text, uncommented, uncommented.rindex("}"), 1, section, {name: entry})
    if name in settings[section]:
        return None
    return _append(text, uncommented, _end_of(section, uncommented), 2, name, entry)


def _blank(pattern: re.Pattern[str], text: str) -> str:
    """Replaces each match except strings with spaces, which keeps offsets and line numbers."""
    return pattern.sub(lambda found: found[0] if found[0][0] == '"' else re.sub(".", " ", found[0]), text)


def _end_of(section: str, uncommented: str) -> int:
    """Where the top-level object of that name closes."""
    depth, key, previous, end = 0, "", "", 0
    for token in _TOKEN.finditer(uncommented):
        if token[0] in "{[":
            depth += 1
        elif token[0] in "}]":
            depth -= 1
            end = token.start() if depth == 1 and key == section else end
        elif token[0] == ":" and depth == 1:
            key = json.loads(previous)
        previous = token[0]
    return end


def _append(text: str, uncommented: str, closing: int, depth: int, key: str, value: object) -> str:
    indented = re.search(r'^([ \t]+)"', uncommented, re.MULTILINE)
    step = indented[1] if indented else "  "
    member = f"\n{json.dumps(key)}: {json.dumps(value, indent=step, ensure_ascii=False)}"
    last_value, last_comment = len(uncommented[:closing].rstrip()), len(text[:closing].rstrip())
    comma = "" if uncommented[last_value - 1] in "{," else ","
    before = text[:last_value] + comma + text[last_value:last_comment]
    return before + member.replace("\n", "\n" + step * depth) + "\n" + step * (depth - 1) + text[closing:]
