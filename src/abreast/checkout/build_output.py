"""Tells a checkout's build output from its other ignored files: dependencies, settings and data.

Output was built from the checkout's code, so a gate that read it would not be judging the worktree.
"""

import os
from itertools import islice
from pathlib import Path

from abreast.checkout.ignored import is_dependencies
from abreast.git.caches import is_cache_path

_OUTPUT = {"_build", "build", "coverage", "dist", "gen", "generated", "obj", "out", "target"}
_OUTPUT |= {".build", ".next", ".nuxt", ".nx", ".output", ".svelte-kit"}
_CODE: tuple[str, ...] = (
    *(".a", ".beam", ".cjs", ".class", ".css", ".dll", ".dylib", ".jar", ".js", ".map", ".mjs"),
    *(".node", ".o", ".pb.go", ".so", ".ts", ".wasm", ".whl", "_pb2.py"),
)
_SAMPLE = 200


def is_build_output(path: Path) -> bool:
    """A guess from names. It leans towards yes: a missing file fails a gate, and a stale one may pass it."""
    if is_dependencies(path) or path.name.endswith(".egg-info"):
        return False
    if path.name in _OUTPUT or is_cache_path(path.name):
        return True
    if path.name.startswith("."):
        return False
    if not path.is_dir():
        return _is_code(path)
    files = (Path(folder, name) for folder, _, names in os.walk(path) for name in names)
    return any(map(_is_code, islice(files, _SAMPLE)))


def _is_code(file: Path) -> bool:
    return file.name.endswith(_CODE) or (not file.suffix and os.access(file, os.X_OK))
