"""Scope patterns as a person types them for `join` and `contract`."""

import os
from collections.abc import Sequence
from pathlib import Path

from abreast.globs import BadPattern, Scope


def from_root(root: str | Path, patterns: Sequence[str]) -> list[str]:
    """They are checked. Each is from the repository's root, or absolute and inside it."""
    found = []
    for pattern in patterns:
        if os.path.isabs(pattern):
            real = Path(os.path.realpath(pattern))
            if not real.is_relative_to(root):
                raise BadPattern(pattern, f"is outside {root}", "Write it from the root of the repository.")
            pattern = str(real.relative_to(root))
        elif _is_only_here(root, pattern):
            raise BadPattern(
                pattern,
                "is in this folder, but paths start at the repository's root",
                f"Write {os.path.relpath(pattern, root)}.",
            )
        found.append(pattern)
    Scope(found)
    return found


def _is_only_here(root: str | Path, pattern: str) -> bool:
    """As a shell completes or expands a path in a subfolder."""
    is_inside = Path(os.path.abspath(pattern)).is_relative_to(root)
    return is_inside and os.path.lexists(pattern) and not os.path.lexists(os.path.join(root, pattern))
