"""Which untracked files, such as `.env`, a worktree gets from the user's checkout."""

import hashlib
import json
import os
import tempfile
from collections.abc import Sequence
from pathlib import Path

from abreast.checkout import ignored, needs, reuse, walking
from abreast.git import trees
from abreast.git.command import git_list, run_git
from abreast.git.trees import nul_separated
from abreast.globs import Scope
from abreast.plan.model import Plan
from abreast.runner.execution.file_hashes import files_under, hash_of

_INCLUDE = ".worktreeinclude"


def asked_for(repo: Path, plan: Plan) -> list[str]:
    """The checkout may be on a branch that is being verified, and that has no say in what is copied."""
    has_branches = any(unit.branch for unit in plan.units if unit.repo == str(repo))
    base = plan.base(str(repo)).commit if has_branches else None
    found = files_to_copy(repo, plan.settings(str(repo)).copy, base)
    return [path for path in found if not _names_hidden_gates(repo / path, plan)]


def files_to_copy(repo: Path, patterns: Sequence[str], base: str | None = None) -> list[str]:
    """Untracked files that `copy` names, and ignored files that `.worktreeinclude` names.

    If that file is committed, the copy in `base` counts. A folder of dependencies is one entry.
    """
    found = []
    if patterns:
        scope = Scope(patterns)
        roots = sorted({_fixed_start(pattern) for pattern in patterns})
        whole = [path for path in ignored.dependencies(repo) if scope.covers(path)]
        others = git_list(repo, "ls-files", "-z", "--others", *map(ignored.excluding, whole), "--", *roots)
        found += [*whole, *filter(scope.covers, others)]
    if rules := _include_rules(repo, base):
        with tempfile.NamedTemporaryFile(prefix="abreast-") as file:
            Path(file.name).write_bytes(rules)
            named = git_list(repo, "ls-files", "-z", "--others", "--ignored", f"--exclude-from={file.name}")
        # check-ignore takes no pathspec settings, and exits with 1 when nothing is ignored.
        stdin, env = nul_separated(f"./{path}" for path in named), {"GIT_LITERAL_PATHSPECS": "0"}
        listed = run_git(repo, "check-ignore", "-z", "--stdin", stdin=stdin, env=env).stdout
        found += [path.removeprefix("./") for path in os.fsdecode(listed).split("\0")[:-1]]
    return list(dict.fromkeys(path.rstrip("/") for path in found))


def safe_to_copy(repo: Path, plan: Plan) -> list[str]:
    """The ignored files that a worktree may get unasked."""
    if not plan.finds_copies:
        return []
    settings = plan.settings(str(repo))
    # Setup may install any dependencies, unless it is known to install Node's alone.
    installs_any = not all(map(reuse.is_install, settings.setup))

    def is_installed(path: str) -> bool:
        return installs_any or (bool(settings.setup) and os.path.basename(path) == "node_modules")

    asked = Scope(settings.copy)
    return [
        path
        for path, kind in needs.survey(repo).items()
        if (kind == "plain" or (kind == "dependencies" and not is_installed(path))) and not asked.covers(path)
        if not _names_hidden_gates(repo / path, plan)
    ]


def for_unit(repo: Path, plan: Plan, needed: Sequence[str] | None) -> list[str]:
    """A unit that starts before it is known what the base needs gets all that it may need."""
    return [*(safe_to_copy(repo, plan) if needed is None else needed), *asked_for(repo, plan)]


def digest(repo: Path, entries: Sequence[str]) -> str:
    """Of the files that a worktree gets from the user's checkout. Dependencies are too many to read."""
    whole = {entry for entry in entries if ignored.is_dependencies(repo / entry)}
    few = (entry for entry in entries if entry not in whole)
    files = [repo / path for entry in few for path in files_under(repo, entry, lambda _: False)]
    many = sorted(walking.stats(repo, whole, ignored.is_tool_cache).items())
    # A link may lead out of the checkout, to the file that a gate reads.
    found = [(str(f), hash_of(f), f.is_symlink() and hash_of(Path(os.path.realpath(f)))) for f in files]
    return hashlib.sha256(json.dumps([entries, found, *many]).encode()).hexdigest()


def _names_hidden_gates(path: Path, plan: Plan) -> bool:
    return any(Path(file).is_relative_to(path) for file in plan.hidden_files)


def _include_rules(repo: Path, base: str | None) -> bytes:
    if base and (entry := trees.entry_at(repo, base, _INCLUDE)) and entry.is_file:
        return trees.content(repo, entry)
    if not (repo / _INCLUDE).is_file() or (base and git_list(repo, "ls-files", "-z", "--", _INCLUDE)):
        return b""
    return (repo / _INCLUDE).read_bytes()


def _fixed_start(pattern: str) -> str:
    """The folders before the first wildcard, so that git need not list all of node_modules."""
    parts = []
    for part in pattern.split("/"):
        if any(special in part for special in "*?{"):
            break
        parts.append(part)
    return "/".join(parts) or "."
