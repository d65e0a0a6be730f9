"""A unit's worktree: what in it is the unit's work, and what setup or a tool left there."""

import os
from pathlib import Path
from typing import NamedTuple

from abreast.git import litter, submodules, trees
from abreast.git.snapshot import Snapshots, Status
from abreast.globs import Scope
from abreast.runner import stamps
from abreast.runner.owned import OwnedRun


class Contents(NamedTuple):
    tree: str
    ignored: list[str]
    """Files that the unit wrote, and that are never committed."""
    altered: set[str]
    """Those of them that `copy` or `setup` had made."""
    unsaved: list[str]
    """What git cannot hold."""
    ignored_entries: list[str]
    """All that git ignores, whoever made it. A folder that is ignored as a whole is one entry."""


class Workplace:
    def __init__(self, run: OwnedRun, label: str, worktree: str) -> None:
        unit, folder = run.unit(label), run.unit_folder(label)
        self.path = Path(worktree)
        self.snapshots = Snapshots(Path(unit.repo), self.path, folder)
        self._is_report = run.plan.is_report
        self._furnishings, self._copies = folder / "furnishings.json", folder / "copies.json"
        self._start = folder / "start"
        self._scope, self._cache = Scope(unit.writes), Scope(run.plan.cache)
        # A unit that is told to write in, say, fixtures/node_modules means it.
        self._named = {part for pattern in unit.writes for part in pattern.split("/")}

    def begin(self, commit: str, copies: list[str]) -> None:
        self._start.write_text(commit)
        self.snapshots.begin()
        self._furnishings.unlink(missing_ok=True)
        stamps.write(self._copies, dict.fromkeys(copies, ""))

    def note_furnishings(self, *, are_any: bool = True) -> None:
        """All that differs from the checkout now is the doing of `copy` and `setup`."""
        paths = []
        if are_any:
            status = self._status()
            paths = [*status.edited, *self._untracked(status.untracked), *self._files_of(status.ignored)]
        stamps.write(self._furnishings, {path: stamps.stamp(self.path / path) for path in paths})

    def contents(self, last_saved: str, head: str | None) -> Contents:
        if not self._furnishings.exists():
            self.note_furnishings()  # Setup was cut short.
        furnishings, copies = stamps.read(self._furnishings), stamps.read(self._copies)

        def is_furnishing(path: str) -> bool:
            return path in furnishings and furnishings[path] == stamps.stamp(self.path / path)

        def is_its_own(path: str) -> bool:
            return not is_furnishing(path) and not self._is_report(path)

        if furnishings and (start := self._start.read_text()) != last_saved:
            # An earlier attempt's edit to what setup made may have been undone since.
            saved = trees.changes(self.snapshots.repo, start, last_saved)
            self.snapshots.put_back([change for change in saved if is_furnishing(change.path)])
        status = self._status()
        # A tracked .pyc or .DS_Store is rewritten by merely running the tests.
        edited = {
            path: is_gone
            for path, is_gone in status.edited.items()
            if is_its_own(path) and (is_gone or not self._is_litter(os.path.basename(path)))
        }
        new = list(filter(is_its_own, [*self._untracked(status.untracked), *self._forced(last_saved, head)]))
        present = [path for path, is_gone in edited.items() if not is_gone]
        present += [path for path in dict.fromkeys(new) if path not in copies]
        unsaved = dict.fromkeys(path for path in present if not self._can_be_held(path))
        held = [path for path in present if path not in unsaved]
        tree = self.snapshots.take(held, [path for path, is_gone in edited.items() if is_gone])
        copied = (path for path in new if path in copies)
        ignored = dict.fromkeys([*copied, *filter(is_its_own, self._files_of(status.ignored))])
        for path in held:
            ignored.pop(path, None)  # It was added on purpose.
        return Contents(
            tree, list(ignored), ignored.keys() & furnishings.keys(), list(unsaved), status.ignored
        )

    def hidden_from_git(self, contents: Contents) -> list[str]:
        """Folders that can't be read, repositories made inside tracked folders, and work in submodules."""
        unreadable: list[OSError] = []
        nested = []
        skipped = {
            self.path / entry for entry in (*contents.ignored_entries, *stamps.read(self._furnishings))
        }
        for parent, folders, _ in os.walk(self.path, onerror=unreadable.append):
            nested += [Path(parent, name) for name in folders if name == ".git"]
            folders[:] = [
                name
                for name in folders
                if name != ".git" and not self._is_litter(name) and Path(parent, name) not in skipped
            ]
        hidden = [*nested, *(error.filename for error in unreadable)]
        # Without that file the unit has added none, and what its start holds is known already.
        tree = contents.tree if (self.path / ".gitmodules").exists() else self._start.read_text()
        in_submodules = submodules.with_unseen_work(self.snapshots.repo, self.path, tree)
        return [*(os.path.relpath(path, self.path) for path in hidden), *in_submodules]

    def _status(self) -> Status:
        status = self.snapshots.status()
        if (self.path / ".gitmodules").exists():
            start = self._start.read_text()
            status.ignored.extend(submodules.ignored_in(self.snapshots.repo, self.path, start))
        return status

    def _untracked(self, entries: list[str]) -> list[str]:
        rules = [rule for rule in litter.PATTERNS if rule not in self._named]
        is_whole = not any(entry.endswith("/") or self._is_litter(entry) for entry in entries)
        paths = [path.rstrip("/") for path in (entries if is_whole else self.snapshots.untracked(rules))]
        # Where the project tracks files in a folder with a cache's name, new ones there are work too.
        for entry in (entry.rstrip("/") for entry in entries):
            if self._is_litter(os.path.dirname(entry)) and self._scope.covers(entry):
                paths += stamps.files_under(
                    self.path, entry, lambda path: self._is_litter(os.path.basename(path))
                )
        return [path for path in paths if self._scope.covers(path) or not self._cache.covers(path)]

    def _forced(self, last_saved: str, head: str | None) -> list[str]:
        """Files that the agent committed itself. An ignored one among them was added on purpose."""
        added = trees.changes(self.snapshots.repo, last_saved, head) if head and head != last_saved else []
        paths = [change.path for change in added if not change.old]
        return [path for path in paths if not self._is_cache(path) and self._is_plain_file(path)]

    def _files_of(self, entries: list[str]) -> list[str]:
        return [path for entry in entries for path in stamps.files_under(self.path, entry, self._is_cache)]

    def _is_cache(self, path: str) -> bool:
        return self._is_litter(path) or self._cache.covers(path)

    def _is_litter(self, path: str) -> bool:
        return any(litter.is_litter(part) and part not in self._named for part in path.split("/"))

    def _is_plain_file(self, path: str) -> bool:
        file = self.path / path
        return file.is_file() and file.parent.resolve() == (self.path.resolve() / path).parent

    def _can_be_held(self, path: str) -> bool:
        file = self.path / path
        if file.is_symlink():
            return True
        if not file.is_dir():
            return file.is_file() and os.access(file, os.R_OK)
        return submodules.is_published(self.path, path)
