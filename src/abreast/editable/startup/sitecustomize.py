"""Points editable installs of a repository at one of its worktrees, for this process only.

Python runs this as it starts, after the `.pth` files. That is the user's Python, which may be as old as
3.7 and has no abreast, so this needs the standard library alone.
"""

from __future__ import annotations

import os
import sys

WORKTREE_VARIABLE = "ABREAST_IMPORT_ROOT"


def repository_of(folder: str) -> str | None:
    """The user's git folder, if `folder` is the root of one of their worktrees or of abreast's."""
    git = os.path.join(folder, ".git")
    if os.path.isfile(git):
        git = os.path.join(folder, _first_line(git).partition("gitdir: ")[2])
        git = os.path.join(git, _first_line(os.path.join(git, "commondir")))
        parts = os.path.realpath(git).split(os.sep)
        if parts[-4:-2] == ["abreast", "git"] and parts[-1] == "git":  # A private git folder.
            git = os.sep.join(parts[:-4])
    return os.path.realpath(git) if os.path.isdir(git) else None


def place_in_checkout(path: str, repository: str | None) -> str | None:
    """`path` from the root of the repository's checkout that it is in, whichever that is.

    None for a path elsewhere, or in an environment or another clone that lies within a checkout.
    """
    if not repository or not os.path.isabs(path):
        return None
    folder = path = os.path.realpath(path)
    while folder != os.path.dirname(folder) and os.path.basename(folder) != "site-packages":
        found = repository_of(folder)
        if found == repository:
            return os.path.relpath(path, folder)
        is_another_clone = found and not found.startswith(repository + os.sep)
        if is_another_clone or any(os.path.exists(f"{folder}/{m}") for m in ("pyvenv.cfg", "conda-meta")):
            break
        folder = os.path.dirname(folder)
    return None


def _first_line(path: str) -> str:
    try:
        with open(path, "rb") as file:
            return os.fsdecode(file.readline().rstrip(b"\r\n"))
    except OSError:
        return ""


def _redirect(worktree: str) -> None:
    repository = repository_of(worktree)
    own = (os.path.dirname(os.__file__), os.path.dirname(__file__))

    def moved(path: str) -> str:
        place = None if path.startswith(own) else place_in_checkout(path, repository)
        return path if place is None else os.path.normpath(os.path.join(worktree, place))

    # Replaced, not just preceded: a module that the worktree lacks must not be found in the checkout.
    sys.path[:] = dict.fromkeys(map(moved, sys.path))
    for name, module in list(sys.modules.items()):
        if name.startswith("__editable__"):  # setuptools
            packages = getattr(module, "MAPPING", {})
            for folders in getattr(module, "NAMESPACES", {}).values():
                folders[:] = map(moved, folders)
        elif name == "editables.redirector":  # hatchling and pdm
            packages = module.RedirectingFinder._redirections
        else:
            continue
        packages.update({package: moved(path) for package, path in packages.items()})


def _run_hidden_sitecustomize() -> None:
    from importlib.machinery import PathFinder

    here = os.path.dirname(__file__)
    spec = PathFinder.find_spec("sitecustomize", sys.path[sys.path.index(here) + 1 :])
    if spec and spec.loader:
        from importlib.util import module_from_spec

        sys.modules["sitecustomize"] = module = module_from_spec(spec)
        spec.loader.exec_module(module)


if __name__ == "sitecustomize":
    if os.environ.get(WORKTREE_VARIABLE):
        _redirect(os.environ[WORKTREE_VARIABLE])
    _run_hidden_sitecustomize()
