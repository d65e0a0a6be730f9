"""Parses a project's Python."""

import ast
import warnings

_FILE = "project source"


def parse(source: bytes) -> ast.Module | None:
    """None if this Python cannot."""
    # From 3.12 on, Python would print what it finds odd, such as "\d". `catch_warnings` is not thread-safe.
    warnings.filterwarnings("ignore", module=_FILE)
    try:
        return ast.parse(source, _FILE)
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        return None
