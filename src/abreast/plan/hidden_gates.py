"""Checks a plan's hidden gates, and finds the files that would give them away."""

import os
import re
from collections.abc import Iterator
from pathlib import Path

from abreast.git import trees, worktrees
from abreast.git.command import ask, run_git
from abreast.plan.files import decode
from abreast.plan.model import SETTINGS_FILE, Gate, Plan
from abreast.plan.problems import Diagnostics, quoted
from abreast.plan.shapes import Fields
from abreast.text import some

MAX_GATES = 500
MAX_FILES = 10_000
MAX_BYTES = 1_000_000_000
"""Of a hidden folder, which is copied for each verification."""
_KEY = "hidden[\"']? *:"
_WORD = re.compile(r"[\w./-]+")


def anchor_folders(fields: Fields, start: Path) -> None:
    """Makes the `hidden` folders of a plan or of abreast.yaml absolute, with links left as they are."""
    for owner in (fields, *fields.get("units", ())):
        for gate in owner.get("gates", ()):
            if isinstance(typed := gate.get("hidden"), str):
                gate.values["hidden"] = os.path.abspath(start / os.path.expanduser(typed))


def check_gates(plan: Plan, diagnostics: Diagnostics) -> None:
    if len(plan.hidden_gates) > MAX_GATES:
        message = f"The plan has more than {MAX_GATES} different hidden gates."
        raise diagnostics.fatal(None, message, "Have one command run several checks.")
    for folder in plan.hidden_folders:
        if found := _problem_with(Path(folder), plan):
            diagnostics.problem(None, f"The hidden folder {folder} {found[0]}.", found[1])
    for unit in plan.main_units:
        gates = (*(plan.settings(unit.repo).gates if unit.writes else ()), *unit.gates)
        if unit.in_place and any(gate.hidden for gate in gates):
            message = f"{quoted(unit.label)} works in place, so there is no separate tree for a hidden gate."
            diagnostics.problem(
                None, message, "Have it work in a worktree, or give it only gates that it sees."
            )


def files_naming_gates(plan: Plan, diagnostics: Diagnostics, folder: Path) -> tuple[str, ...]:
    """The plan's own file, which is in `folder`, and each abreast.yaml, if they hold a hidden gate."""
    if not plan.hidden_gates:
        return plan.hidden_files
    files = [
        folder / Path(diagnostics.file or "").name,
        *(Path(base.repo, SETTINGS_FILE) for base in plan.bases),
    ]
    found = [os.path.realpath(file) for file in files if file.is_file() and _has_key(file.read_bytes())]
    return tuple(dict.fromkeys([*plan.hidden_files, *found]))


def notes_on_hidden_gates(plan: Plan) -> Iterator[str]:
    if not plan.hidden_gates:
        return
    committed = [file for file in plan.hidden_files if _is_key_in_git(Path(file), "")]
    for base in (base for base in plan.bases if base.commit):
        if _is_key_in_git(settings := Path(base.repo, SETTINGS_FILE), base.commit or ""):
            committed.append(str(settings))
        units = (unit for unit in plan.units if unit.repo == base.repo)
        gates = [*plan.settings(base.repo).gates, *(gate for unit in units for gate in unit.gates)]
        for gate in dict.fromkeys(gate for gate in gates if gate.hidden):
            yield from _on_gate(gate, Path(base.repo), base.commit or "")
    for file in dict.fromkeys(committed):
        yield f"The hidden gates in {file} are only unadvertised: it is committed, so agents can read it."


def _on_gate(gate: Gate, repo: Path, base: str) -> Iterator[str]:
    if isinstance(gate.hidden, str):
        if trees.entry_at(repo, base, name := os.path.basename(gate.hidden)):
            yield f"While its gate runs, {gate.hidden} stands in place of the committed {quoted(name)}."
        return
    words = {os.path.normpath(word) for word in _WORD.findall(gate.run)}
    paths = sorted(word for word in words if word != "." and not word.startswith(("/", "..")))[:100]
    if paths and (named := (ask(repo, "ls-tree", "--name-only", base, "--", *paths) or "").splitlines()):
        yield (
            f"The hidden gate {quoted(gate.run)} is only unadvertised: agents can read {some(named)}."
            " Keep tests that must stay secret in a folder outside, with `hidden: FOLDER`."
        )


def _has_key(data: bytes) -> bool:
    return re.search(_KEY, decode(data, "replace")) is not None


def _is_key_in_git(file: Path, commit: str) -> bool:
    """With an empty `commit`, in the index."""
    return _has_key(run_git(file.parent, "cat-file", "blob", f"{commit}:./{file.name}").stdout)


def _problem_with(folder: Path, plan: Plan) -> tuple[str, str] | None:
    real = Path(os.path.realpath(folder))
    if not real.is_dir():
        return "is missing, or is no folder", "Give a path from the file that names it, or `hidden: true`."
    if folder.name.lower() == ".git":
        return "has the name of git's own folder", "Rename it."
    for base in plan.bases:
        repo = Path(base.repo)
        for place in (repo, *((*worktrees.listed(repo), worktrees.root(repo)) if base.commit else ())):
            if real.is_relative_to(place):
                return f"is inside {place}, where agents can read it", "Move it out of there."
            if place.is_relative_to(real):
                return f"holds {place}", "Name a folder that has only the hidden tests."
    size = 0
    for number, path in enumerate(real.rglob("*")):
        size += path.lstat().st_size
        if number >= MAX_FILES or size > MAX_BYTES:
            limit = f"{MAX_FILES:,} files" if number >= MAX_FILES else f"{MAX_BYTES // 10**9} GB"
            return f"has more than {limit}", "Name a folder that has only the hidden tests."
        if path.is_symlink() and _leads_out(path, real):
            return f"has the link {quoted(path.name)}, which leads out of it", "Put a copy in its place."
    return None


def _leads_out(link: Path, folder: Path) -> bool:
    """An absolute link would lead out of the copy, too."""
    return link.readlink().is_absolute() or not Path(os.path.realpath(link)).is_relative_to(folder)
