"""Finds each unit's repository, or the plain folder that it reads."""

import os
from functools import cache
from pathlib import Path
from typing import NamedTuple

from msgspec.structs import replace

from abreast.errors import AbreastError
from abreast.git.command import GitError, ask, common_dir, run_git, top_level
from abreast.git.version import require_git
from abreast.plan.problems import Diagnostics
from abreast.plan.shapes import Fields
from abreast.plan.units import Draft


class Roots(NamedTuple):
    folders: dict[Path, list[Draft]]
    """The units of each."""
    repositories: dict[Path, list[Draft]]
    """The same, without the plain folders."""


def root_around(folder: Path) -> Path | None:
    try:
        return top_level(folder)
    except GitError:
        return None  # The check says why.


def find_roots(
    plan: Fields, drafts: list[Draft], folder: Path, current: Path, diagnostics: Diagnostics
) -> Roots:
    """For a new run. It also checks git, and that no repository is named by two of its worktrees."""
    try:
        require_git()
    except AbreastError as error:
        diagnostics.problem(
            None, error.message, "`git version` must work in this shell, and be recent enough."
        )
        return Roots({}, {})
    roots = locate_units(plan, drafts, folder, current, diagnostics)
    if len(roots.repositories) > 1:
        _check_distinct(roots.repositories, diagnostics)
    return roots


def locate_units(
    plan: Fields, drafts: list[Draft], folder: Path, current: Path, diagnostics: Diagnostics
) -> Roots:
    """Sets each unit's `repo`, or leaves it empty after a problem. Typed paths start at `folder`."""
    locate = cache(lambda path, line, in_place: _locate(path, line, in_place, diagnostics))
    roots: dict[Path, list[Draft]] = {}
    repositories: dict[Path, list[Draft]] = {}
    for draft in drafts:
        owner = draft.entry if draft.entry.has("repo") else plan
        if "repo" in owner.invalid:
            continue
        typed = draft.repo or plan.get("repo")
        path = Path(os.path.realpath(folder / os.path.expanduser(typed) if typed else current))
        only_reads_here = draft.unit.in_place and not draft.unit.writes
        if found := locate(path, owner.line_of("repo"), only_reads_here):
            root, is_repository = found
            draft.unit = replace(draft.unit, repo=str(root))
            roots.setdefault(root, []).append(draft)
            if is_repository:
                repositories[root] = roots[root]
            if root != path and any(draft.unit.writes):
                diagnostics.note(f"The repository is {root}, and every pattern and command starts there.")
    return Roots(roots, repositories)


def _locate(
    path: Path, line: int | None, only_reads_here: bool, diagnostics: Diagnostics
) -> tuple[Path, bool] | None:
    """The folder to work from, and whether it is the root of a repository."""
    if not os.path.isdir(path):
        way_out = (
            "Correct `repo`. It is a folder on this machine, and a relative one starts at the plan's folder."
        )
        diagnostics.problem(line, f"There is no folder {path}.", way_out)
        return None
    done = run_git(path, "rev-parse", "--show-toplevel")
    stderr = os.fsdecode(done.stderr)
    if not done.returncode:
        root = Path(os.fsdecode(done.stdout).removesuffix("\n"))
        # A folder of logs may lie inside a checkout that tracks none of it.
        is_plain = only_reads_here and path != root and not ask(path, "ls-files")
        return (path, False) if is_plain else (root, True)
    if "not a git repository (or any" not in stderr:
        diagnostics.problem(
            line, f"git cannot work in {path}: {stderr}", "Point `repo` at an ordinary checkout."
        )
    elif only_reads_here:
        return path, False
    else:
        diagnostics.problem(
            line,
            f"{path} is not in a git repository.",
            "Start from a repository, name one with `repo`, or run `git init` and commit. "
            "Only a read-only unit with `in_place: true` can work in a plain folder.",
        )
    return None


def _check_distinct(repositories: dict[Path, list[Draft]], diagnostics: Diagnostics) -> None:
    first: dict[Path, Path] = {}
    for root, drafts in repositories.items():
        shared = (common_dir(root) or root).resolve()
        if first.setdefault(shared, root) != root:
            diagnostics.problem(
                drafts[0].entry.line_of("repo"),
                f"{first[shared]} and {root} are worktrees of one repository.",
                "Use one of the two paths for all of these units, or make two plans.",
            )
