"""A unit's worktree: what in it is the unit's work, and what setup or a tool left there."""

import json
import os
import stat
from collections import Counter
from pathlib import Path
from typing import NamedTuple

from abreast.files import write_json
from abreast.git import caches, refs, submodules, trees, unclear
from abreast.git.command import ask
from abreast.git.local_state import Move
from abreast.git.snapshot import Snapshots, Status
from abreast.globs import Scope
from abreast.plan.model import Plan, Unit
from abreast.runner.execution import file_hashes

_LISTED_PER_FOLDER = 3


class Contents(NamedTuple):
    tree: str
    ignored: list[str]
    """Files that the unit wrote, and that are never committed."""
    unsaved: list[str]
    """What could not be committed."""
    ignored_entries: list[str]
    """All that git ignores, whoever made it. A folder that is ignored as a whole is one entry."""
    fork: str
    """The latest commit that both HEAD and the last saved work have."""
    staged: list[trees.Change]
    """How the worktree's own index differs from `fork`, in paths that can be work."""
    has_index: bool

    def in_short(self, ignored: list[str]) -> list[str]:
        """Names these ignored files. A folder with many is named once, so a build can't hide the rest."""
        entries = set(self.ignored_entries)

        def folder_of(path: str) -> str:
            return next((name for up in Path(path).parents if (name := f"{up}/") in entries), path)

        sizes = Counter(map(folder_of, ignored))
        few = [path for path in ignored if sizes[folder_of(path)] <= _LISTED_PER_FOLDER]
        return [*few, *(folder for folder, size in sizes.items() if size > _LISTED_PER_FOLDER)]


class Worktree:
    def __init__(self, plan: Plan, unit: Unit, folder: Path, worktree: str) -> None:
        """`folder` keeps abreast's notes on the worktree."""
        self.path = Path(worktree)
        self.snapshots = Snapshots(Path(unit.repo), self.path, folder)
        self._is_report = plan.is_report
        # The names are those that 0.1.0 stored.
        self._setup_output, self._copies = folder / "furnishings.json", folder / "copies.json"
        self._start, self._seen = folder / "start", folder / "seen.json"
        self._scope, self._cache = Scope(unit.writes), Scope(plan.settings(unit.repo).cache)
        # A unit that is told to write in, say, fixtures/node_modules means it.
        self._named = {part for pattern in unit.writes for part in pattern.split("/")}

    def begin(self, commit: str, copies: list[str]) -> None:
        self._start.write_text(commit)
        self._setup_output.unlink(missing_ok=True)
        write_json(self._copies, dict.fromkeys(copies, ""))
        self.note_history()

    def is_gone(self) -> bool:
        # In the sandbox it is a mount point, so deleting it leaves an empty folder.
        return not (self.path.is_dir() and os.listdir(self.path)) or self.snapshots.is_replaced()

    def lacks_any(self, copies: list[str]) -> bool:
        """Whether there is a file to copy that there was not when the worktree was made."""
        copied = file_hashes.read(self._copies)
        return any(path not in copied and not os.path.lexists(self.path / path) for path in copies)

    def note_history(self) -> None:
        """Marks the reflog and the stash as seen, so that `new_history` starts here."""
        state = self.snapshots.local_state()
        write_json(self._seen, [len(state.moves()), [stash.commit for stash in state.stashes()]])

    def new_history(self) -> tuple[list[Move], list[refs.Stash]]:
        """Since `note_history`."""
        count, seen = json.loads(self._seen.read_text()) if self._seen.exists() else (0, [])
        if not self.snapshots.is_known_to_git():
            return [], []
        state = self.snapshots.local_state()
        moves, stashes = state.moves(), [stash for stash in state.stashes() if stash.commit not in seen]
        return moves[count:] if count <= len(moves) else moves, stashes

    def doubt(self, work: unclear.Work, contents: Contents | None) -> unclear.Doubt | None:
        """Why `work.tree` may not be the change that the unit made."""
        state = self.snapshots.local_state() if self.snapshots.is_known_to_git() else None
        if doubt := (state and unclear.in_operation(state)) or unclear.in_history(work):
            return doubt
        if contents and state and contents.has_index:
            # After `git rm`, a generator may write the very same file again. `git rm --cached` writes none.
            staged = [change for change in contents.staged if change.new or not self._was_written(change)]
            return unclear.in_index(work, state, staged, contents.fork)
        return unclear.without_index(work) if contents else None

    def note_setup_output(self, *, are_any: bool = True) -> None:
        """Records what `copy` and `setup` made, so that it is not taken for the unit's work."""
        paths = []
        if are_any:
            status = self._status(self._start.read_text())
            paths = [*status.edited, *self._untracked(status.untracked), *self._files_of(status.ignored)]
        write_json(self._setup_output, {path: file_hashes.hash_of(self.path / path) for path in paths})

    def contents(self, last_saved: str, head: str | None) -> Contents:
        """The tree is what `git add -A` would make of the worktree's index, less what is nobody's work."""
        if not self._setup_output.exists():
            self.note_setup_output()  # Setup was cut short.
        setup_output, copies = file_hashes.read(self._setup_output), file_hashes.read(self._copies)

        def is_from_setup(path: str) -> bool:
            return path in setup_output and setup_output[path] == file_hashes.hash_of(self.path / path)

        def is_its_own(path: str) -> bool:
            return not is_from_setup(path) and not self._is_report(path)

        def is_its_change(change: trees.Change) -> bool:
            if not change.new and os.path.lexists(self.path / change.path):
                return True  # Whoever made the file, the unit stopped tracking it.
            return is_its_own(change.path) and change.path not in copies

        repo = self.snapshots.repo
        self.snapshots.start_from(last_saved)
        if setup_output and (start := self._start.read_text()) != last_saved:
            # An earlier attempt's edit to what setup made may have been undone since.
            saved = trees.changes(repo, start, last_saved)
            self.snapshots.set_entries({path: old for path, old, _ in saved if is_from_setup(path)})
        fork = (head and head != last_saved and ask(repo, "merge-base", head, last_saved)) or last_saved
        has_index = self.snapshots.is_known_to_git() and self.snapshots.local_state().has_index()
        staged = list(filter(is_its_change, self._staged(fork, head, has_index)))
        # The index alone knows of a file that is no longer tracked, or of one that is ignored but added.
        self.snapshots.set_entries({c.path: c.new for c in staged if not self._is_live_submodule(c)})
        status = self._status(last_saved)
        # A tracked .pyc or .DS_Store is rewritten by merely running the tests.
        edited = {
            path: is_gone
            for path, is_gone in status.edited.items()
            if is_its_own(path) and (is_gone or not self._is_cache_path(os.path.basename(path)))
        }
        new = list(filter(is_its_own, self._untracked(status.untracked)))
        present = [path for path, is_gone in edited.items() if not is_gone]
        present += [path for path in dict.fromkeys(new) if path not in copies]
        unsaved = dict.fromkeys(path for path in present if not self._can_be_committed(path))
        committable = [path for path in present if path not in unsaved]
        tree = self.snapshots.take(committable, [path for path, is_gone in edited.items() if is_gone])
        staged = [change for change in staged if change.path not in unsaved]
        copied = (path for path in new if path in copies)
        ignored = dict.fromkeys([*copied, *filter(is_its_own, self._files_of(status.ignored))])
        return Contents(tree, list(ignored), list(unsaved), status.ignored, fork, staged, has_index)

    def hidden_from_git(self, contents: Contents) -> list[str]:
        """Folders that can't be read, repositories made inside tracked folders, and work in submodules."""
        unreadable: list[OSError] = []
        nested = []
        skipped = {
            self.path / entry for entry in (*contents.ignored_entries, *file_hashes.read(self._setup_output))
        }
        for parent, folders, _ in os.walk(self.path, onerror=unreadable.append):
            nested += [Path(parent, name) for name in folders if name == ".git"]
            folders[:] = [
                name
                for name in folders
                if name != ".git" and not self._is_cache_path(name) and Path(parent, name) not in skipped
            ]
        ignored = filter(file_hashes.is_unreadable_folder, (self.path / path for path in contents.ignored))
        hidden = [*nested, *(error.filename for error in unreadable), *ignored]
        # Without that file the unit has added none, and what its start holds is known already.
        tree = contents.tree if (self.path / ".gitmodules").exists() else self._start.read_text()
        in_submodules = submodules.with_unseen_work(self.snapshots.repo, self.path, tree)
        return [*(os.path.relpath(path, self.path) for path in hidden), *in_submodules]

    def _status(self, since: str) -> Status:
        status = self.snapshots.status(since)
        if (self.path / ".gitmodules").exists():
            start = self._start.read_text()
            status.ignored.extend(submodules.ignored_in(self.snapshots.repo, self.path, start))
        return status

    def _untracked(self, entries: list[str]) -> list[str]:
        rules = [rule for rule in caches.PATTERNS if rule not in self._named]
        is_complete = not any(entry.endswith("/") or self._is_cache_path(entry) for entry in entries)
        paths = [path.rstrip("/") for path in (entries if is_complete else self.snapshots.untracked(rules))]
        # Where the project tracks files in a folder with a cache's name, new ones there are work too.
        for entry in (entry.rstrip("/") for entry in entries):
            if self._is_cache_path(os.path.dirname(entry)) and self._scope.covers(entry):
                paths += file_hashes.files_under(
                    self.path, entry, lambda path: self._is_cache_path(os.path.basename(path))
                )
        return [path for path in paths if self._scope.covers(path) or not self._cache.covers(path)]

    def _staged(self, fork: str, head: str | None, has_index: bool) -> list[trees.Change]:
        """Without caches, unless they are removed."""
        if has_index:
            state = self.snapshots.local_state()
            state.end_sparse_checkout()
            changes = state.staged(fork)
        else:
            changes = trees.changes(self.snapshots.repo, fork, head) if head else []
        return [change for change in changes if not (change.new and self._is_cache(change.path))]

    def _is_live_submodule(self, change: trees.Change) -> bool:
        """One that is checked out is read from the disk, where it shows whether its commit is published."""
        modes = [entry.mode for entry in (change.old, change.new) if entry]
        return trees.SUBMODULE in modes and os.path.lexists(self.path / change.path / ".git")

    def _was_written(self, change: trees.Change) -> bool:
        """Whether its file has been written since `note_history`."""
        try:
            written = (self.path / change.path).lstat()
            return not stat.S_ISDIR(written.st_mode) and written.st_ctime_ns > self._seen.stat().st_mtime_ns
        except OSError:
            return False

    def _files_of(self, entries: list[str]) -> list[str]:
        return [
            path for entry in entries for path in file_hashes.files_under(self.path, entry, self._is_cache)
        ]

    def _is_cache(self, path: str) -> bool:
        return self._is_cache_path(path) or self._cache.covers(path)

    def _is_cache_path(self, path: str) -> bool:
        return any(caches.is_cache_path(part) and part not in self._named for part in path.split("/"))

    def _can_be_committed(self, path: str) -> bool:
        file = self.path / path
        if file.is_symlink():
            return True
        if not file.is_dir():
            return file.is_file() and os.access(file, os.R_OK)
        return submodules.is_published(self.path, path)
