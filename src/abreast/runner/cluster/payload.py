"""What a worker is told and given. Nothing else of the user's machine leaves it."""

import hashlib
import os
import threading
from collections.abc import Iterable, Mapping, Sequence
from functools import cached_property
from pathlib import Path
from typing import IO

from msgspec.structs import replace

from abreast.git import trees
from abreast.git.command import ask, git, git_folder, run_git
from abreast.git.refs import matching
from abreast.plan.model import Gate, Plan, Unit
from abreast.runner.cluster import archives, packs, preflight
from abreast.runner.cluster.protocol import Repository
from abreast.runner.execution import copying

_FILES = ("info/attributes", "info/exclude", "shallow")
_SETTINGS = r"^(user\.(name|email)|core\.(autocrlf|eol))$"
_LFS = {
    "filter.lfs.clean": "git-lfs clean -- %f",
    "filter.lfs.smudge": "git-lfs smudge -- %f",
    "filter.lfs.process": "git-lfs filter-process",
    "filter.lfs.required": "true",
}


def plan_for(plan: Plan, repo: str, unit: Unit | None, secrets: Sequence[str]) -> Plan:
    """The plan for one repository, without other units' tasks or hidden gates' commands.

    `secrets` are the runner's own files, which a worker on the same machine can see.
    """
    others = {(u.gates, u.setup, u.build, u.proves): u for u in plan.units if u.repo == repo}.values()
    units = [
        replace(u, prompt=None, run=None, issue=None, review=None, gates=_blanked(u.gates)) for u in others
    ]
    settings = replace(plan.settings(repo), copy=(), gates=_blanked(plan.settings(repo).gates))
    has_secrets = plan.hidden_gates or plan.hidden_files
    return Plan(
        bases=tuple(base for base in plan.bases if base.repo == repo),
        units=tuple(units),
        agents={unit.agent: plan.agents[unit.agent]} if unit and unit.agent in plan.agents else {},
        by_repo={repo: settings},
        overlap=plan.overlap,
        hidden_files=(*plan.hidden_files, *plan.hidden_folders, *secrets) if has_secrets else (),
    )


def unit_for(unit: Unit) -> Unit:
    return replace(unit, gates=_blanked(unit.gates))


def _blanked(gates: tuple[Gate, ...]) -> tuple[Gate, ...]:
    return tuple(Gate("true", gate.junit, hidden=True) if gate.hidden else gate for gate in gates)


class SourceRepo:
    """One of the user's repositories, for as long as the plan's commands stay the same."""

    def __init__(self, plan: Plan, repo: str) -> None:
        self.path, self._plan, self._base = Path(repo), plan, plan.base(repo)
        self._submodules: dict[str, Path] = {}
        self._copies: dict[tuple[str, ...], tuple[tuple[str, ...], str]] = {}
        self._lock = threading.Lock()

    def describe(
        self, checked_out: Iterable[str], others: Iterable[str], refs: Mapping[str, str], found: Sequence[str]
    ) -> Repository:
        """The job may check out the first commits, and only reads `others`. `found` are files to copy."""
        assert self._base.commit
        commits = list(dict.fromkeys([*checked_out, self._base.commit]))
        with self._lock:
            fixed, (copies, digest) = self._fixed, self._copied(tuple(found))
        submodules: dict[str, set[str]] = {}
        for commit in commits if (self.path / ".gitmodules").exists() else ():
            self._find_submodules(self.path, commit, submodules)
        shallow = (git_folder(self._submodules[name]) / "shallow" for name in submodules)
        uses_lfs = preflight.uses_lfs(self.path)
        return replace(
            fixed,
            objects=tuple(dict.fromkeys([*commits, *others, *refs.values(), *fixed.refs.values()])),
            refs={**fixed.refs, **refs},
            settings=fixed.settings | (_LFS if uses_lfs else {}),
            lfs_objects=tuple({name for commit in commits for name in self._lfs_objects(commit)})
            if uses_lfs
            else (),
            submodules={name: tuple(pinned) for name, pinned in submodules.items()},
            shallow_submodules=tuple(
                line for file in shallow if file.exists() for line in file.read_text().split()
            ),
            copies=copies,
            copies_digest=digest,
        )

    def pack_submodule(self, name: str, wanted: list[str], known: list[str], into: IO[bytes]) -> None:
        packs.write(self._submodules[name], wanted, known, into)

    @cached_property
    def _fixed(self) -> Repository:
        folder, base = git_folder(self.path), self._base.commit or ""
        files = {name: (folder / name).read_bytes() for name in _FILES if (folder / name).is_file()}
        ignored = ask(self.path, "config", "--type=path", "core.excludesFile") or os.path.join(
            os.environ.get("XDG_CONFIG_HOME") or os.path.expanduser("~/.config"), "git/ignore"
        )
        if os.path.isfile(ignored):
            files["info/exclude"] = Path(ignored).read_bytes() + b"\n" + files.get("info/exclude", b"")
        entries = (ask(self.path, "config", "-z", "--get-regexp", _SETTINGS) or "").split("\0")[:-1]
        # Tools take a project's version from its tags.
        tags = matching(self.path, f"--merged={base}", "refs/tags")
        # Deepening a shallow clone changes the key, since the worker's cache would lack the older commits.
        identity = os.fsencode(f"{os.uname().nodename} {folder}") + files.get("shallow", b"")
        return Repository(
            path=str(self.path),
            key=hashlib.sha256(identity).hexdigest()[:16] + ("-sha256" if len(base) == 64 else ""),
            is_sha256=len(base) == 64,
            objects=(),
            refs=tags | ({f"refs/heads/{self._base.branch}": base} if self._base.branch else {}),
            files=files,
            settings={key: value for key, _, value in (entry.partition("\n") for entry in entries)},
        )

    def _copied(self, found: tuple[str, ...]) -> tuple[tuple[str, ...], str]:
        if found not in self._copies:
            entries = copying.for_unit(self.path, self._plan, found)
            self._copies[found] = tuple(entries), copying.digest(self.path, entries)
        return self._copies[found]

    def _lfs_objects(self, commit: str) -> list[str]:
        objects = git_folder(self.path) / "lfs/objects"
        names = (
            line.partition(" ")[0]
            for line in git(self.path, "lfs", "ls-files", "--long", commit).splitlines()
        )
        return [name for name in names if (objects / archives.lfs_path(name)).exists()]

    def _find_submodules(self, repo: Path, commit: str, found: dict[str, set[str]]) -> None:
        """A submodule that the checkout lacks is left out, and the worker clones it from its URL."""
        pinned = trees.entries_of_mode(repo, commit, trees.SUBMODULE)
        query = ("config", "-z", f"--blob={commit}:.gitmodules", "--get-regexp", r"^submodule\..*\.path$")
        for entry in (ask(repo, *query) or "").split("\0")[:-1] if pinned else ():
            key, _, path = entry.partition("\n")
            name, folder = key.removeprefix("submodule.").removesuffix(".path"), repo / path
            if path not in pinned or not (folder / ".git").exists():
                continue
            is_here = not run_git(folder, "cat-file", "-e", f"{pinned[path]}^{{commit}}").returncode
            if is_here and self._submodules.setdefault(name, folder) == folder:
                found.setdefault(name, set()).add(pinned[path])
                self._find_submodules(folder, pinned[path], found)
