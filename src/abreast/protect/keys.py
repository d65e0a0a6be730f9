"""Files that mix the settings of tests and linters with dependencies and all else."""

import configparser
import io
import json
import posixpath
import re
import tomllib
from collections.abc import Callable
from fnmatch import fnmatchcase
from typing import Any, NamedTuple

Document = dict[str, Any]
Key = tuple[str, ...]
_MAX_DEPTH = 100
"""Python 3.14 reads JSON that is tens of thousands deep. Written back with indents, that takes gigabytes."""


class Format(NamedTuple):
    load: Callable[[str], Any]
    dump: Callable[[Document, str], str]
    """From the document, and the text whose layout it should keep."""
    patterns: tuple[str, ...]
    """The protected keys, with `/` between the names of nested ones."""

    def parse(self, data: bytes) -> Document | None:
        try:
            document = self.load(data.decode("utf-8-sig"))
        except (ValueError, RecursionError):
            return None
        return document if isinstance(document, dict) and not _is_too_deep(document) else None

    def differing(self, one: Document, other: Document) -> list[Key]:
        """The protected keys whose values are not the same in both."""
        keys = [
            key
            for pattern in self.patterns
            for document in (one, other)
            for key in _matching(document, pattern.split("/"))
        ]
        return [key for key in dict.fromkeys(keys) if value_at(one, key) != value_at(other, key)]


def format_of(path: str) -> Format | None:
    return FORMATS.get(posixpath.basename(path).lower())


def grafted(target: Document, source: Document, key: Key) -> Document:
    """A copy of `target` in which `key` is as in `source`, or absent if it is absent there."""
    name, result = key[0], dict(target)
    if len(key) > 1:
        result[name] = grafted(_table(target, name), _table(source, name), key[1:])
    elif name in source:
        result[name] = source[name]
    if name not in source and (len(key) == 1 or not result[name]):
        result.pop(name, None)
    return result


def _is_too_deep(document: Document) -> bool:
    level: list[Any] = [document]
    for _ in range(_MAX_DEPTH):
        inner = (value for each in level for value in (each.values() if isinstance(each, dict) else each))
        level = [value for value in inner if isinstance(value, dict | list)]
    return bool(level)


def _table(document: Document, name: str) -> Document:
    value = document.get(name)
    return value if isinstance(value, dict) else {}


def value_at(document: Document, key: Key) -> object:
    return value_at(_table(document, key[0]), key[1:]) if len(key) > 1 else document.get(key[0], ...)


def _matching(document: Document, patterns: list[str]) -> list[Key]:
    names = [name for name in document if fnmatchcase(name, patterns[0])]
    if len(patterns) == 1:
        return [(name,) for name in names]
    return [(name, *rest) for name in names for rest in _matching(_table(document, name), patterns[1:])]


def _dump_json(document: Document, like: str) -> str:
    # A formatter among the gates would object to any other indent.
    indent = re.search(r"^[ \t]+", like, re.MULTILINE)
    return json.dumps(document, indent=indent[0] if indent else 2, ensure_ascii=False) + "\n"


def _ini_parser() -> configparser.RawConfigParser:
    # No header can hold a line feed, so [DEFAULT] stays a section like any other.
    parser = configparser.RawConfigParser(default_section="\n")
    parser.optionxform = str  # type: ignore[assignment, method-assign]
    return parser


def _dump_toml(document: Document, _: str) -> str:
    import tomlkit  # It takes tens of milliseconds to load, and few runs need it.

    return tomlkit.dumps(document)


def _load_ini(text: str) -> Document:
    parser = _ini_parser()
    try:
        parser.read_string(text)
    except configparser.Error as error:
        raise ValueError(error) from None
    return {section: dict(parser[section]) for section in parser.sections()}


def _dump_ini(document: Document, _: str) -> str:
    parser, text = _ini_parser(), io.StringIO()
    parser.read_dict(document)
    parser.write(text)
    return text.getvalue()


_NODE_KEYS = """scripts wireit jest jest-junit mocha ava tap jasmine nyc c8 eslintConfig eslintIgnore prettier
    standard xo stylelint tsd"""
_PYTHON_TOOLS = """pytest* coverage tox nox ruff black isort flake8 pylint bandit importlinter mypy pyright
    basedpyright pyrefly ty poe taskipy pdm/scripts rye/scripts pixi/tasks hatch/envs
    poetry/plugins/pytest11"""
_SETUP_SECTIONS = """DEFAULT tool:pytest pytest nosetests aliases coverage:* tox:* testenv* flake8*
    pycodestyle pydocstyle isort tool:isort pylint* mypy mypy-* importlinter* options.entry_points/pytest11"""

_CARGO_KEYS = "test package/autotests lib/test lib/doctest lib/harness lints workspace/lints"

FORMATS = {
    **dict.fromkeys(
        ("deno.json", "deno.jsonc"),
        Format(json.loads, _dump_json, ("tasks", "test", "lint", "fmt", "exclude", "compilerOptions")),
    ),
    "composer.json": Format(json.loads, _dump_json, ("scripts",)),
    "cargo.toml": Format(tomllib.loads, _dump_toml, tuple(_CARGO_KEYS.split())),
    "package.json": Format(json.loads, _dump_json, tuple(_NODE_KEYS.split())),
    "pyproject.toml": Format(
        tomllib.loads,
        _dump_toml,
        (*(f"tool/{tool}" for tool in _PYTHON_TOOLS.split()), "project/entry-points/pytest11"),
    ),
    "setup.cfg": Format(_load_ini, _dump_ini, tuple(_SETUP_SECTIONS.split())),
}
