"""Tests that no name gives away: those that a runner finds through its options or the project's settings.

Only plain data is read. A setting in a program, such as `jest.config.js`, is not seen.
"""

import posixpath
import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from functools import cache
from itertools import takewhile

from abreast.globs import BadPattern, Scope
from abreast.protect import defaults, programs
from abreast.protect.keys import FORMATS, Document, value_at
from abreast.protect.programs import values
from abreast.protect.shell import Invocation

_PYTEST_TABLES = {
    **dict.fromkeys(("pytest.toml", ".pytest.toml", "pytest.ini", ".pytest.ini"), ("pytest",)),
    "pyproject.toml": ("tool/pytest/ini_options", "tool/pytest"),
    "tox.ini": ("pytest",),
    "setup.cfg": ("tool:pytest",),
}
"""In the order in which pytest looks for them."""
_MAY_RUN_PYTEST = {"pytest", "py.test", "tox", "nox", "hatch", "just", "task", "poe", "make"}
_NODE_PATTERNS = {
    "package.json": ("jest/testMatch", "mocha/spec", "ava/files"),
    "jest.config.json": ("testMatch",),
    ".mocharc.json": ("spec",),
}
_PACKAGE_DEPTH = 2
"""How far below the root a workspace's packages are looked for, as in `crates/parser`."""
_TEST_FOLDER = re.compile(
    r"(?:\w+[_-])?(?:tests?|testing|testsuite|specs?|qa)|t|unit|functional|acceptance", re.IGNORECASE
)
_UNITTEST_CASE = re.compile(r"def (?:test\w*|runTest)\(\s*self|def load_tests\(")


class Discovery:
    def __init__(
        self, steps: Sequence[Invocation], read: Callable[[str], str], exists: Callable[[str], bool]
    ):
        self._steps, self._read, self._exists = steps, read, exists
        self._folders = {step.folder for step in steps}
        self._scopes = cache(self._load_scopes)
        self._of_commands = cache(lambda: list(self._command_scopes()))

    def finds(self, path: str) -> bool:
        folder, name = posixpath.split(path)
        ending = posixpath.splitext(name)[1]
        if any(scope.covers(path) for scope in self._of_commands()):
            return True
        # unittest and Django load every `test*.py`, but `testimonials.py` is no test.
        if ending == ".py" and name.startswith("test"):
            return bool(_UNITTEST_CASE.search(self._read(path)))
        if ending == ".rs" and "test" in name and self._is_test_module(path):
            return True
        if ending != ".rs" and not re.fullmatch(r"\.[cm]?[jt]sx?", ending):
            return False
        names = folder.split("/")[:_PACKAGE_DEPTH]
        packages = {"/".join(names[:depth]) or "." for depth in range(len(names) + 1)}
        packages |= {each for each in self._folders if path.startswith(f"{each}/")}
        return any(scope.covers(path) for each in packages for scope in self._scopes(each, ending == ".rs"))

    def _command_scopes(self) -> Iterator[Scope]:
        for step in self._steps:
            if programs.tool_of(step) == "unittest" or "manage.py test" in " ".join(step.words[:3]):
                yield from self._selective(_unittest_patterns(step))
        pytests = (step for step in self._steps if programs.tool_of(step) in _MAY_RUN_PYTEST)
        for step in {(step.folder, *step.words): step for step in pytests}.values():
            yield from self._selective(self._pytest_patterns(step))

    def _pytest_patterns(self, step: Invocation) -> Iterator[str]:
        is_direct = programs.tool_of(step) in ("pytest", "py.test")
        named = [step.path(name) for name in values(step, "-c", "--config-file") if is_direct]
        usual = [_joined(folder, name) for folder in (step.folder, ".") for name in _PYTEST_TABLES]
        for path in named or usual:
            document = self._document(path)
            keys = _PYTEST_TABLES.get(posixpath.basename(path), ("pytest", *_PYTEST_TABLES["pyproject.toml"]))
            tables = (value_at(document, tuple(key.split("/"))) for key in keys)
            if settings := next((table for table in tables if isinstance(table, dict)), None):
                home = posixpath.dirname(path)
                roots = [_joined(home, root) for root in _words(settings.get("testpaths"))]
                roots += [step.path(word) for word in step.words if is_direct and self._is_folder(step, word)]
                # `testpaths` often names the package itself, for its doctests.
                yield from (root for root in roots if _TEST_FOLDER.fullmatch(posixpath.basename(root)))
                for name in _words(settings.get("python_files")):
                    starts = roots if roots and "/" not in name else [home]
                    yield from (_joined(start, "**", name) for start in starts)
                return

    def _is_folder(self, step: Invocation, word: str) -> bool:
        return (
            not word.startswith("-") and "." not in posixpath.basename(word) and self._exists(step.path(word))
        )

    def _load_scopes(self, package: str, is_rust: bool) -> list[Scope]:
        return list(self._selective((self._cargo_patterns if is_rust else self._node_patterns)(package)))

    def _cargo_patterns(self, package: str) -> Iterator[str]:
        targets = self._document(_joined(package, "Cargo.toml")).get("test")
        for target in targets if isinstance(targets, list) else ():
            paths = _strings(target.get("path")) if isinstance(target, dict) else []
            yield from (
                _joined(package, path) for path in paths if not path.endswith(("lib.rs", "src/main.rs"))
            )

    def _node_patterns(self, package: str) -> Iterator[str]:
        for name, keys in _NODE_PATTERNS.items():
            document = self._document(_joined(package, name))
            for key in (tuple(key.split("/")) for key in keys):
                root = "".join(_strings(value_at(document, (*key[:-1], "rootDir"))))
                for pattern in _strings(value_at(document, key)):
                    if not pattern.startswith("!"):
                        yield _joined(package, root, pattern.removeprefix("<rootDir>/"))

    def _is_test_module(self, path: str) -> bool:
        """Whether its parent module declares it with `#[cfg(test)] mod name;`."""
        folder, name = posixpath.split(path.removesuffix(".rs"))
        declaration = re.compile(rf"#\[cfg\(test\)\]\s*(?:pub(?:\(\w+\))? )?mod {re.escape(name)};")
        parents = [f"{folder}.rs", *(_joined(folder, each) for each in ("mod.rs", "lib.rs", "main.rs"))]
        return any(declaration.search(self._read(parent)) for parent in parents)

    def _selective(self, patterns: Iterator[str]) -> Iterator[Scope]:
        """Without those, such as `src/**/*.js`, that would take all of the source for tests."""
        for pattern in patterns:
            with suppress(BadPattern):
                scope = Scope([glob := _as_braces(pattern)])
                root = "/".join(takewhile(lambda name: not re.search(r"[*?{]", name), glob.split("/")))
                takes_all = any(
                    scope.covers(_joined(root, f"any.{end}")) for end in ("py", "js", "ts", "tsx")
                )
                if not (takes_all and self._holds_source(root)):
                    yield scope

    def _holds_source(self, folder: str) -> bool:
        if folder in ("", ".") or folder in self._folders or defaults.in_source_folder(folder):
            return not _TEST_FOLDER.fullmatch(folder)
        if _TEST_FOLDER.fullmatch(posixpath.basename(folder)):
            return False
        return any(self._exists(_joined(folder, name)) for name in ("__init__.py", "package.json"))

    def _document(self, path: str) -> Document:
        like = {".json": "package.json", ".toml": "pyproject.toml"}.get(posixpath.splitext(path)[1])
        text = self._read(path)
        return (text and FORMATS[like or "setup.cfg"].parse(text.encode())) or {}


def _unittest_patterns(step: Invocation) -> Iterator[str]:
    after = step.words[step.words.index("discover") + 1 :] if "discover" in step.words else []
    positional = list(takewhile(lambda word: not word.startswith("-"), (w for w in after if w != "-v")))
    start = step.path(next(values(step, "-s", "--start-directory"), "".join(positional[:1]) or "."))
    if _TEST_FOLDER.fullmatch(posixpath.basename(start)):
        yield start
    for name in (*values(step, "-p", "--pattern"), *positional[1:2]):
        yield _joined(start, "**", name)


def _as_braces(pattern: str) -> str:
    """`?(*.)+(spec|test).[jt]s` as `{,*.}{spec,test}.{j,t}s`."""

    def choices(found: re.Match[str]) -> str:
        options = [""] * (found[1] in ("?", "*")) + found[2].split("|")
        return "{" + ",".join(options) + "}" if len(options) > 1 else options[0]

    pattern = re.sub(r"\[(\w+)\]", lambda found: f"@({'|'.join(found[1])})", pattern[:1000])
    while (simpler := re.sub(r"([?*+@]?)\(([^()]*)\)", choices, pattern)) != pattern:
        pattern = simpler
    return pattern


def _joined(*names: str) -> str:
    return posixpath.normpath(posixpath.join(*names))


def _strings(value: object) -> list[str]:
    return [each for each in (value if isinstance(value, list) else [value])[:30] if isinstance(each, str)]


def _words(value: object) -> list[str]:
    return _strings(value.split() if isinstance(value, str) else value)
