"""Pins the commit that each repository's work starts from, and checks the units against it."""

import os
import re
import unicodedata
from collections.abc import Mapping
from functools import cache
from pathlib import Path

from msgspec.structs import replace

from abreast.git.command import ask, git_list, run_git
from abreast.git.names import branch_first, branch_names, commit_of, full_name
from abreast.plan.branches import pin_branches
from abreast.plan.model import SETTINGS_FILE, Base, Plan
from abreast.plan.problems import Diagnostics, nearest, quoted
from abreast.plan.repos import Roots, locate_units
from abreast.plan.scopes import file_patterns
from abreast.plan.shapes import Fields
from abreast.plan.units import Draft
from abreast.text import count, some

_LEFT_BY_INIT = ("?? .abreast/", "?? plan.yaml")
_BEHIND = re.compile(r"## (\S+)\.\.\.(\S+) \[(?:ahead \d+, )?behind (\d+)\]")


def tracked_files(base: Base) -> list[str]:
    if base.commit is None:
        return []
    return git_list(Path(base.repo), "ls-tree", "-rz", "--name-only", base.commit)


def pin_bases(
    roots: Roots, plan: Fields, by_repo: Mapping[str, Fields], diagnostics: Diagnostics
) -> tuple[Base, ...]:
    return tuple(
        _pin(root, by_repo.get(str(root), plan), drafts, diagnostics)
        if root in roots.repositories
        else Base(str(root), None, None)
        for root, drafts in roots.folders.items()
    )


def join_bases(
    run: Plan, plan: Fields, drafts: list[Draft], folder: Path, diagnostics: Diagnostics
) -> tuple[Base, ...]:
    """Like `pin_bases`, for units that join a run, whose bases are pinned already."""
    bases = {base.repo: base for base in run.bases}
    current = Path(run.bases[0].repo) if len(bases) == 1 else Path.cwd()
    for root, theirs in locate_units(plan, drafts, folder, current, diagnostics).folders.items():
        if (base := bases.get(str(root))) is None:
            line = (theirs[0].entry if theirs[0].repo else plan).line_of("repo")
            message = f"The run works in {some(list(bases))}, and can't take on {root}."
            diagnostics.problem(line, message, "Correct `repo`, or start a new run there.")
        elif base.commit:
            if (name := plan.get("base")) and name != base.branch and commit_of(root, name) != base.commit:
                message = (
                    f"The run started from {base.branch or base.commit[:10]}, and not from {quoted(name)}."
                )
                diagnostics.problem(plan.line_of("base"), message, "Leave `base` out, or start a new run.")
            for draft in theirs:
                _check_unit(draft, root, True, diagnostics)
            pin_branches(root, base.commit, theirs, diagnostics)
            _note_unseen_work(root, None, diagnostics)
            units = [
                *(unit for unit in run.units if unit.repo == base.repo),
                *(draft.unit for draft in theirs),
            ]
            patterns = [pattern for unit in units for pattern in unit.writes]
            bases[base.repo] = replace(base, files=file_patterns(patterns, set(tracked_files(base))))
        elif not all(draft.unit.in_place and not draft.unit.writes for draft in theirs):
            message = f"The run has {root} as a plain folder, where units only read."
            diagnostics.problem(theirs[0].entry.line, message, "Start a new run for this work.")
    return tuple(bases.values())


def _pin(root: Path, plan: Fields, drafts: list[Draft], diagnostics: Diagnostics) -> Base:
    name = plan.get("base", "HEAD")
    line = (drafts[0].entry if drafts[0].repo else plan).line_of("repo")
    ref = branch_first(root, name)
    commit = commit_of(root, ref)
    if commit is None:
        _explain_missing_base(root, name, plan.line_of("base") if plan.has("base") else line, diagnostics)
        return Base(str(root), None, None)
    ref = full_name(root, ref)
    branch = ref.removeprefix("refs/heads/") if ref.startswith("refs/heads/") else None
    pin_branches(root, commit, drafts, diagnostics)
    _check_lfs(root, commit, line, diagnostics)
    is_head = name == "HEAD" or commit == commit_of(root, "HEAD")
    for draft in drafts:
        _check_unit(draft, root, is_head, diagnostics)
    if not all(draft.unit.in_place for draft in drafts):
        _note_unseen_work(root, branch, diagnostics)
        if not branch and any(draft.unit.writes for draft in drafts):
            what = "HEAD is detached" if name == "HEAD" else f"The base {quoted(name)} is not a local branch"
            diagnostics.note(f"{what} in {root}, so `abreast land` will need `--into BRANCH`.")
    base = Base(str(root), commit, branch)
    patterns = [pattern for draft in drafts for pattern in draft.unit.writes]
    if all(pattern.endswith("*") for pattern in patterns) and not any(map(_named_tests, drafts)):
        return base
    tracked = set(tracked_files(base))
    _note_mistyped_paths(drafts, tracked, diagnostics)
    return replace(base, files=file_patterns(patterns, tracked)) if len(drafts) > 1 else base


def _named_tests(draft: Draft) -> tuple[str, ...]:
    return draft.unit.changes_tests if isinstance(draft.unit.changes_tests, tuple) else ()


def _note_mistyped_paths(drafts: list[Draft], tracked: set[str], diagnostics: Diagnostics) -> None:
    """A new path is usual under `writes`, unless it nearly is an old one. New tests need no permission."""
    existing, level = set(tracked), tracked
    while level := {path.rpartition("/")[0] for path in level} - existing:
        existing |= level
    by_spelling = cache(lambda: {_folded(path): path for path in sorted(existing)})
    for draft in drafts:
        for key, patterns in (("writes", draft.unit.writes), ("changes_tests", _named_tests(draft))):
            for pattern in patterns:
                path = os.path.normpath(pattern).strip("/")
                if path in existing or path == "." or re.search(r"[*?{]", path):
                    continue
                line = draft.entry.line_of(key, pattern)
                if meant := by_spelling().get(_folded(path)):
                    diagnostics.note(
                        f"The base has no {quoted(pattern)}. Did you mean {quoted(meant)}?", line
                    )
                elif key == "changes_tests" and not (draft.unit.needs or draft.unit.item):
                    diagnostics.note(
                        f"`changes_tests` names {quoted(pattern)}, which is not in the base.", line
                    )


def _folded(path: str) -> str:
    return unicodedata.normalize("NFKC", path).casefold().rstrip(".,;")


def _explain_missing_base(root: Path, name: str, line: int | None, diagnostics: Diagnostics) -> None:
    branches = branch_names(root)
    if name == "HEAD" or not branches:
        diagnostics.problem(
            line, f"{root} has no commits yet on its branch.", "Commit first: worktrees start from a commit."
        )
        return
    near = nearest(name, branches)
    way_out = f"Did you mean {quoted(near)}?" if near else f"Its branches are {some(branches, 5)}."
    message = f"The base {quoted(name)} is not a branch, tag or commit in {root}."
    diagnostics.problem(line, message, f"{way_out} Without `base`, the run starts from HEAD.")


def _check_lfs(root: Path, commit: str, line: int | None, diagnostics: Diagnostics) -> None:
    search = ("grep", "-qE", r"^[^#].*[[:space:]]filter=lfs", commit, "--", ":(glob)**/.gitattributes")
    uses_lfs = run_git(root, *search, env={"GIT_LITERAL_PATHSPECS": "0"}).returncode == 0
    if uses_lfs and ask(root, "lfs", "version") is None:
        message = f"{root} keeps files in Git LFS, and git-lfs is not installed."
        diagnostics.problem(line, message, "Install git-lfs, and run `git lfs install`.")


def _check_unit(draft: Draft, root: Path, base_is_head: bool, diagnostics: Diagnostics) -> None:
    if draft.unit.in_place and not base_is_head:
        message = (
            f"{quoted(draft.unit.label)} works in place, but `base` is not what is checked out in {root}."
        )
        diagnostics.problem(draft.entry.line_of("in_place"), message, "Drop `base` or `in_place`.")
    for pattern in draft.unit.writes:
        if way_out := _if_absolute(pattern, root):
            diagnostics.problem(
                draft.entry.line_of("writes", pattern), f"{quoted(pattern)} is an absolute path.", way_out
            )


def _if_absolute(pattern: str, root: Path) -> str | None:
    """The remedy, where a leading `/` means the machine's root, not the repository's as in .gitignore."""
    if f"{pattern}/".startswith(f"{root}/") and len(root.parts) > 2:
        return f"Write it from the root of the repository: {quoted(pattern[len(str(root)) + 1 :] or '**')}."
    top = pattern.split("/")[1] if pattern.startswith("/") else ""
    if top and os.path.lexists(f"/{top}") and not os.path.lexists(root / top):
        return "A unit writes only in its repository. For a new path there, drop the `/` at the start."
    return None


def _note_unseen_work(root: Path, base_branch: str | None, diagnostics: Diagnostics) -> None:
    status = ask(root, "status", "--porcelain", "-bz", "--no-renames", "--untracked-files=normal") or ""
    header, _, entries = status.partition("\0")
    # As it is after pull requests were merged on the forge.
    if (found := _BEHIND.fullmatch(header)) and found[1] == base_branch:
        diagnostics.note(
            f"{found[1]} is {count(int(found[3]), 'commit')} behind {found[2]}, so no unit sees that work."
            " To start from it, run `git pull` first."
        )
    read = (diagnostics.file, *diagnostics.task_lists)
    own = {SETTINGS_FILE, *(os.path.relpath(os.path.realpath(file), root) for file in read if file)}
    changed = (entry[3:] for entry in entries.split("\0") if entry and entry not in _LEFT_BY_INIT)
    if paths := [path for path in changed if path not in own]:
        changes = f"{count(len(paths), 'path')}: {some(paths)}"
        diagnostics.note(
            f"Uncommitted changes in {root} are not in the base, so no unit sees them ({changes})."
        )
