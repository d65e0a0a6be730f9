"""The places in a commit that a failing command's output names."""

import os
import posixpath
import re
from collections.abc import Iterable, Iterator
from pathlib import Path
from urllib.parse import unquote

from abreast.git.command import git, git_list

MAX_MENTIONS = 200
MAX_FILES = 12
_MAX_DEPTH = 24
_MAX_FILE_BYTES = 4 * 2**20

_MENTION = re.compile(
    r"""(?<![^\s"'`:=<]) ([^\s"'`:=<]{1,400}? \.[A-Za-z]\w{0,9})
    (?: ",\ line\ (\d{1,9})   # a Python traceback
      | :\[?(\d{1,9})         # pytest, Node, Go, Rust, Java, Maven and most linters
      | \((\d{1,9}),\d+\)     # tsc
      | (?=::|\s|$)           # a test's id, or a file alone
    )""",
    re.VERBOSE,
)
_JAVA_FRAME = re.compile(r"(?:.*/)?((?:\w+\.)*)[\w$]+\.[\w$]+\((\w+\.(?:java|kt|scala|groovy))")
_LIBRARY = re.compile(
    r"(?:site|dist)-packages/|node_modules/|/lib/python\d|/rustc/|\.cargo/|/go/(?:pkg|src)/"
)


def places(repo: Path, commit: str, output: str) -> dict[str, list[int]]:
    """The lines named in each file, both in the order of the output. A file may come without any."""
    mentions = sorted(dict.fromkeys(_mentions(output)), key=lambda mention: not mention[1])[:MAX_MENTIONS]
    names = dict.fromkeys(name for name, _ in mentions)
    present = _files(repo, commit, (ending for name in names for ending in _endings(name)))
    paths = {name: next((e for e in _endings(name) if e in present), None) for name in names}
    # Go and Java, and tools that run in a subfolder, leave out the start of the path.
    if partial := {name for name, line in mentions if line and not paths[name] and name[0] != "/"}:
        completed = _completed(repo, commit, partial)
        present = _files(repo, commit, completed.values())
        paths |= {name: path for name, path in completed.items() if path in present}

    found: dict[str, list[int]] = {}
    for name, line in mentions:
        if (path := paths[name]) and (path in found or len(found) < MAX_FILES):
            found.setdefault(path, []).extend([line] if line else [])
    return found


def _mentions(output: str) -> Iterator[tuple[str, int]]:
    for name, *lines in _MENTION.findall(output):
        if frame := _JAVA_FRAME.fullmatch(name):
            name = frame[1].replace(".", "/") + frame[2]
        elif name.startswith("///"):
            name = unquote(name)
        if name.isprintable() and not _LIBRARY.search(name):
            yield posixpath.normpath(name.lstrip("([")), int("".join(lines) or 0)


def _endings(name: str) -> list[str]:
    """Longest first. A path into another worktree ends with the path within the repository."""
    parts = [part for part in name.split("/") if part not in ("", ".", "..")]
    return ["/".join(parts[start:]) for start in range(max(0, len(parts) - _MAX_DEPTH), len(parts))]


def _files(repo: Path, commit: str, paths: Iterable[str]) -> set[str]:
    """Those of `paths` that are files of a size worth showing."""
    asked = [path for path in dict.fromkeys(paths) if "\n" not in path]
    query = os.fsencode("".join(f"{commit}:{path}\n" for path in asked))
    answers = git(repo, "cat-file", "--batch-check=%(objecttype) %(objectsize)", stdin=query).split("\n")
    return {
        path
        for path, answer in zip(asked, answers, strict=False)
        if answer.startswith("blob ") and int(answer.split()[1]) <= _MAX_FILE_BYTES
    }


def _completed(repo: Path, commit: str, names: set[str]) -> dict[str, str]:
    """The full path for each name that only one file ends with."""
    file_names = {posixpath.basename(name) for name in names}
    listed = git_list(repo, "ls-tree", "-rz", "--name-only", "--full-tree", commit)
    candidates = [path for path in listed if path.rpartition("/")[2] in file_names]
    matches = {name: [path for path in candidates if path.endswith(f"/{name}")] for name in names}
    return {name: paths[0] for name, paths in matches.items() if len(paths) == 1}
