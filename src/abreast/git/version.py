"""The oldest git that abreast works with."""

import re
from pathlib import Path

from abreast.errors import AbreastError
from abreast.git.command import git

OLDEST = (2, 38)


def require_git() -> str:
    """Returns what `git version` prints."""
    version = git(Path("/"), "version")
    if tuple(map(int, re.findall(r"\d+", version)[:2])) < OLDEST:
        raise AbreastError(f"{version} is too old. Install {'.'.join(map(str, OLDEST))} or later.")
    return version
