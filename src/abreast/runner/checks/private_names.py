"""Names that one candidate made up. A test that needs one says nothing about a rival that lacks it."""

import ast
import re
from collections.abc import Set
from pathlib import Path, PurePosixPath

from abreast.git import editing, trees
from abreast.git.trees import Entry
from abreast.runner.checks import python_source

_WORD = re.compile(r"\w+")
_BUILT_IN = "NoneType|bool|int|float|str|bytes|list|tuple|dict|set"
_MISSING = re.compile(
    "|".join(
        (
            # Python. A plain value that lacks an attribute is a wrong result.
            r"(?:cannot import name|No module named|unexpected keyword argument) ['\"]([\w.]+)",
            rf"'(?:{_BUILT_IN})' object has no attribute",
            r"(?:has no attribute|does not have the attribute) ['\"](\w+)",
            r"\b(\w+)['\"]? is not defined",
            # JavaScript and TypeScript
            r"\b(\w+)\)? is not a (?:function|constructor)",
            r"(?:export named|Named export|exported member(?: named)?) '(\w+)",
            r"Property ['`](\w+)['`] does not exist",
            r"(?:Cannot find (?:module|package)|Failed to (?:resolve import|load url)) ['\"]?([^\s'\"]+)",
            # Go
            r"undefined: ([\w.]+)",
            r"(?:has no field or method|unknown field) (\w+)",
            # Rust
            r"error\[E0(?:412|422|425|432|433|531|560|599|609)\]: (.*)",
        )
    )
)
_STANDS_FOR_ITS_FOLDER = ("__init__", "index", "mod")


class PrivateNames:
    """Of the candidate whose `code` and `tests` are these commits on `base`.

    A name is looked for on the base only in the file that gained it: any common word is somewhere else too.
    """

    def __init__(self, repo: Path, base: str, code: str, tests: str, task: str) -> None:
        self._repo, self._base = repo, base
        introduced: set[str] = set()
        for name, old, new in trees.changes(repo, base, code):
            introduced |= self._words(new) - self._words(old)
            if not old:
                path = PurePosixPath(name)
                introduced.update(
                    _WORD.findall(path.parent.name if path.stem in _STANDS_FOR_ITS_FOLDER else path.stem)
                )
        used = {word for change in trees.changes(repo, base, tests) for word in self._words(change.new)}
        self._asked_for = introduced & used & set(_WORD.findall(task))
        self._private = (introduced & used) - self._asked_for

    def missed_in(self, output: str) -> set[str]:
        """Those that a failure is for want of. None, if a name that the task asks for is missing too."""
        missing = missing_names(output)
        return set() if missing & self._asked_for else missing & self._private

    def tests_without(self, tests: str, names: Set[str]) -> str:
        """The commit `tests`, changed so that the tests which don't need these names can run.

        A Python file loses only the tests that use them. Any other goes back to what it was on the base.
        """
        edits: dict[str, Entry | None] = {}
        for path, old, new in trees.changes(self._repo, self._base, tests):
            if new and names & self._words(new):
                source = trees.content(self._repo, new)
                text = with_optional_imports(source, self._private) if path.endswith(".py") else None
                edits[path] = Entry(new.mode, trees.store(self._repo, text.encode())) if text else old
        tree = editing.edited(self._repo, tests, edits)
        return trees.commit(self._repo, tree, [self._base], "Tests without private names")

    def _words(self, entry: Entry | None) -> set[str]:
        content = trees.content(self._repo, entry) if entry and entry.is_file else b""
        return set(_WORD.findall(content.decode(errors="replace")))


def missing_names(output: str) -> set[str]:
    """What a compiler or a runtime says is not there."""
    names = set()
    for found in _MISSING.finditer(output):
        said = next(filter(None, found.groups()), "")
        # Rust quotes the name before the place where it looked. Of a path, the folders are there.
        quoted = re.findall("`(.+?)`", said.partition(" in ")[0].partition(" for ")[0])
        for name in quoted or [said]:
            last = PurePosixPath(name).stem if "/" in name else re.split(r"\.|::", name)[-1]
            names.update(_WORD.findall(last))
    return names


def with_optional_imports(source: bytes, names: Set[str]) -> str | None:
    """The module, such that it loads where these can't be imported. None if it has no such import."""
    if not (module := python_source.parse(source)):
        return None
    body: list[ast.stmt] = []
    for statement in module.body:
        if not isinstance(statement, ast.ImportFrom) or statement.module == "__future__":
            body.append(statement)
            continue
        # Under another name, its absence would not be recognised.
        optional = [alias for alias in statement.names if alias.name in names and not alias.asname]
        if rest := [alias for alias in statement.names if alias not in optional]:
            body.append(ast.ImportFrom(statement.module, rest, statement.level))
        for alias in optional:
            line = ast.unparse(ast.ImportFrom(statement.module, [alias], statement.level))
            body += ast.parse(f"try: {line}\nexcept ImportError: pass").body
    text = ast.unparse(ast.Module(body, []))
    return None if text == ast.unparse(module) else text + "\n"
