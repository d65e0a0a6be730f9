"""Which of a checkout's ignored files a worktree may be given unasked, and why the others are held back."""

import os
import re
from collections.abc import Iterator
from itertools import islice
from pathlib import Path, PurePath
from typing import Literal

from abreast.checkout import ignored
from abreast.checkout.build_output import is_build_output
from abreast.checkout.walking import below, read_text_start
from abreast.git.command import git_list

Kind = Literal["dependencies", "plain", "private", "output", "large"]
"""Only the first two are copied unasked."""

_MAX_FILES, _MAX_BYTES = 500, 2**24
_PRIVATE_NAME = re.compile(
    r"(?:^|/)\.|secret|credential|passw|token|(?<![a-z])(?:env|keys?|auth|private|cookies?)(?![a-z])|(?:^|/)id_"
    r"|\.(?:pem|p8|p12|pfx|jks|keystore|gpg|asc|kdbx|tfvars|tfstate|db|sqlite3?|sql|dump|har)(?:\.|$)",
    re.IGNORECASE,
)
_PRIVATE_TEXT = re.compile(
    r"""(?i:secret|passw|token|credential|[a-z_.-]key|\bkey|_pass|_pwd|auth|dsn)[\w-]{0,40}["']?\s{0,9}[:=>]"""
    r"|PRIVATE KEY|://[^\s/:@]{0,200}:[^\s/@]{1,200}@|\b(?:sk[-_]|gh[pousr]_|xox.-|AKIA|AIza|eyJ)[\w-]{12}"
)
_EDITABLE = re.compile(r'"editable": *true')
_COPIED_FOLDER = re.compile(r'"resolved": "file:[^"]*(?<!gz)"|type: directory')
_ORIGIN = re.compile(r"(?im)^.{0,200}\b(?:generated|compiled|built|source)\b.{0,200}$")


def survey(checkout: Path) -> dict[str, Kind]:
    """Without what only tools' caches and logs hold. Each guess leans towards holding a file back."""
    installed = ignored.dependencies(checkout)
    tracked = set(map(PurePath, git_list(checkout, "ls-files", "-z")))
    found: dict[str, Kind] = {
        path: "output" if _holds_own_code(checkout, path) else "dependencies" for path in installed
    }
    for entry in ignored.entries(checkout):
        is_spare = ignored.is_tool_cache(os.path.basename(entry)) or entry.endswith(".log")
        if not (is_spare or entry in found or os.path.dirname(entry) in installed):
            found[entry] = _kind(checkout, entry, tracked)
    return found


def _holds_own_code(checkout: Path, installed: str) -> bool:
    """Whether a package of the checkout was installed there as a copy, rather than as a link."""
    folder = checkout / installed
    origins = map(read_text_start, folder.glob("lib/*/site-packages/*.dist-info/direct_url.json"))
    if any(
        checkout.as_uri() in text and '"dir_info"' in text and not _EDITABLE.search(text) for text in origins
    ):
        return True
    locks = (read_text_start(folder / name, _MAX_BYTES) for name in (".package-lock.json", ".pnpm/lock.yaml"))
    return any(map(_COPIED_FOLDER.search, locks))


def _kind(checkout: Path, entry: str, tracked: set[PurePath]) -> Kind:
    if is_build_output(checkout / entry):
        return "output"
    listed = list(islice(below(checkout, entry, ignored.is_tool_cache), _MAX_FILES + 1))
    files, inside = [path for path, _ in listed], os.path.dirname(entry)
    # What a link leads to is not known, and a socket or a pipe is no file.
    if any(is_link or not (checkout / path).is_file() for path, is_link in listed):
        return "private"
    if any(_PRIVATE_NAME.search(os.path.relpath(path, inside or ".")) for path in files):
        return "private"
    if len(files) > _MAX_FILES or sum((checkout / path).stat().st_size for path in files) > _MAX_BYTES:
        return "large"
    texts = [read_text_start(checkout / path, _MAX_BYTES) for path in files]
    if any(map(_PRIVATE_TEXT.search, texts)):
        return "private"
    # A lone file is made from one beside it. A folder may mirror any other.
    origins = [path for path in tracked if files != [entry] or path.parent == PurePath(inside)]
    stems = {path.stem for path in origins} - {"__init__"}
    is_namesake = any(PurePath(path).stem in stems for path in files)
    names_origin = not {path.name for path in tracked}.isdisjoint(_named_origins(texts))
    return "output" if is_namesake or names_origin else "plain"


def _named_origins(texts: list[str]) -> Iterator[str]:
    """As in `Generated from schema.json`."""
    for line in (line for text in texts for line in _ORIGIN.findall(text[:1000])):
        yield from re.findall(r"[\w-][\w.-]*\.\w+", line)
