"""How much code a change touches. What only explains it is left out, or explaining would lose a tie."""

import ast
from collections import Counter
from collections.abc import Collection
from pathlib import Path, PurePosixPath

from abreast.git import trees
from abreast.git.trees import Entry
from abreast.runner.checks import python_source
from abreast.runner.checks.changelogs import is_changelog

_PROSE = (".md", ".markdown", ".mdx", ".rst", ".adoc", ".asciidoc")
_COMMENTS = {
    f".{suffix}": starts
    for starts, suffixes in {
        (b"#",): "py pyi rb sh bash pl r ex exs toml yaml yml cfg tf",
        (b"//", b"/*", b"* ", b"*/"): "c h cc cpp hpp cs go rs java kt scala swift dart php css scss"
        " js jsx mjs cjs ts tsx mts cts",
        (b"--",): "sql lua hs",
    }.items()
    for suffix in suffixes.split()
}


def lines_changed(repo: Path, old: str, new: str, tests: Collection[str]) -> int:
    """Added and removed, but for tests, prose, comments and blank lines. A binary file is one line."""
    total = 0
    for path, *entries in trees.changes(repo, old, new):
        name = PurePosixPath(path)
        if path in tests or name.suffix.lower() in _PROSE or is_changelog(name.name):
            continue
        before, after = (_code(repo, entry, name.suffix.lower()) for entry in entries)
        total += 1 if before is None or after is None else (before - after).total() + (after - before).total()
    return total


def _code(repo: Path, entry: Entry | None, suffix: str) -> Counter[bytes] | None:
    if not entry:
        return Counter()
    if not entry.is_file or b"\0" in (content := trees.content(repo, entry)):
        return None
    docstrings, comments = _docstring_lines(content) if suffix == ".py" else (), _COMMENTS.get(suffix, ())
    return Counter(
        line
        for number, line in enumerate(content.splitlines(), 1)
        if line.strip() and number not in docstrings and not (line.strip() + b" ").startswith(comments)
    )


def _docstring_lines(source: bytes) -> set[int]:
    if not (module := python_source.parse(source)):
        return set()
    return {
        number
        for node in ast.walk(module)
        if isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant)
        for number in range(node.lineno, (node.end_lineno or node.lineno) + 1)
    }
