"""Reads a change from git, as files and as a patch. That alters no ref, index or worktree."""

import os
import shutil
import signal
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from itertools import groupby, islice
from pathlib import Path
from typing import IO

from msgspec import Struct

from abreast.git import caches, trees, worktrees
from abreast.git.command import failure, git, git_list, run_git
from abreast.git.trees import FIND_RENAMES, TOO_BIG_TO_READ, nul_separated
from abreast.views.changes import Change

# Whatever the user has set, this gives a patch that `git apply` takes, and runs none of their programs.
_PLAIN_PATCH = (
    *("--no-color", "--no-ext-diff", "--no-textconv", "--no-relative", "--submodule=short"),
    *("--ignore-submodules=dirty", "--src-prefix=a/", "--dst-prefix=b/", f"-O{os.devnull}"),
    *FIND_RENAMES,
)
_MOST_TEXT_BYTES = 8 * 1024 * 1024
_FILES_AT_ONCE = 200
"""Their paths must fit on a command line."""
EVERY_LINE = 10**8
"""So many lines around each change that the whole file shows."""
_STATUSES = {"A": "added", "D": "deleted", "R": "renamed"}
_LETTERS = {"added": "A", "deleted": "D", "renamed": "R", "modified": "MTU"}


class File(Struct, frozen=True):
    path: str
    status: str
    """`added`, `deleted`, `modified` or `renamed`."""
    old_path: str | None
    old_mode: str
    new_mode: str
    ids: str
    """Of both sides' content. That of a worktree's file may be all zeros."""


@dataclass(frozen=True)
class Diff:
    change: Change
    env: dict[str, str] = field(default_factory=dict, compare=False)

    def files(self) -> list[File]:
        command = self._command(TOO_BIG_TO_READ, ("--raw", "--no-abbrev", "-z"))
        fields, found = iter(git_list(self._folder, *command, env=self.env)), []
        for record in fields:
            old_mode, new_mode, old_id, new_id, letters = record[1:].split()
            status = _STATUSES.get(letters[0], "modified")
            old_path = next(fields) if status == "renamed" else None
            found.append(File(next(fields), status, old_path, old_mode, new_mode, old_id + new_id))
        return found

    def version(self, file: File) -> str:
        """Changes when either side of the file does."""
        version = file.old_mode + file.new_mode + file.ids
        if self.change.worktree:
            with suppress(OSError):
                return f"{version} {os.lstat(self._folder / file.path).st_ctime_ns}"
        return version

    def is_text(self, file: File) -> bool:
        """Git calls text binary for one NUL, or where `.gitattributes` says so. That would hide a change."""
        half = len(file.ids) // 2
        old, new = trees.Entry(file.old_mode, file.ids[:half]), trees.Entry(file.new_mode, file.ids[half:])
        unsaved = self._folder / file.path if self.change.worktree else None
        sides = (self._content(old, None), self._content(new, unsaved))
        return all(content is not None and _is_readable(content) for content in sides)

    def parts_to_read(self) -> Iterator[IO[bytes]]:
        """The whole patch, in order, with the lines of each text file that git calls binary."""
        command = self._command(TOO_BIG_TO_READ, ("--numstat", "--no-renames", "-z"))
        counts = git_list(self._folder, *command, env=self.env)
        binary = {line.removeprefix("-\t-\t") for line in counts if line.startswith("-\t-\t")}
        if not binary:
            with self.to_read() as whole:
                yield whole
            return

        def is_hidden(file: File) -> bool:
            return not binary.isdisjoint((file.path, file.old_path)) and self.is_text(file)

        for as_text, files in groupby(self.files(), is_hidden):
            while batch := list(islice(files, _FILES_AT_ONCE)):
                with self.to_read(of=batch, as_text=as_text) as part:
                    yield part

    def write_exactly(self, descriptor: int) -> None:
        """The whole patch, binary files included."""
        self._write(descriptor, self._command((), ("-U3", "--binary")))

    @contextmanager
    def to_read(
        self,
        *,
        of: Sequence[File] = (),
        around: int = 3,
        stat_width: int | None = None,
        as_text: bool = False,
    ) -> Iterator[IO[bytes]]:
        """The patch, or its figures, in a temporary file. `around` counts unchanged lines."""
        options = [f"--stat={stat_width}" if stat_width else f"-U{around}", *["--text"] * as_text]
        if statuses := {file.status for file in of}:
            # A path also stands for all below it, where a folder takes a file's place or the reverse.
            options += ["--diff-filter=" + "".join(_LETTERS[status] for status in statuses)]
            options += [] if "renamed" in statuses else ["--no-renames"]
        paths = [path for file in of for path in (file.old_path, file.path) if path]
        with tempfile.TemporaryFile() as output:
            self._write(output.fileno(), [*self._command(TOO_BIG_TO_READ, options), *paths])
            output.seek(0)
            yield output

    @property
    def _folder(self) -> Path:
        return Path(self.change.worktree or self.change.repo)

    def _content(self, side: trees.Entry, unsaved: Path | None) -> bytes | None:
        """None if it is too large, or has gone."""
        if not side.is_file:
            return b""
        if unsaved:
            with suppress(OSError):
                return unsaved.read_bytes() if unsaved.stat().st_size <= _MOST_TEXT_BYTES else None
            return None
        repo = Path(self.change.repo)
        is_small = int(git(repo, "cat-file", "-s", side.id)) <= _MOST_TEXT_BYTES
        return trees.content(repo, side) if is_small else None

    def _command(self, settings: Sequence[str], options: Sequence[str]) -> list[str]:
        revisions = filter(None, (self.change.base, self.change.commit))
        return [*settings, *worktrees.WHOLE, "diff", *_PLAIN_PATCH, *options, *revisions, "--"]

    def _write(self, output: int, command: Sequence[str]) -> None:
        done = run_git(self._folder, *command, env=self.env, stdout=output)
        if done.returncode not in (0, -signal.SIGPIPE):
            raise failure(done, self._folder, "diff")


def _is_readable(content: bytes) -> bool:
    """A NUL counts against it only beside bytes that are not UTF-8, or if it is one of many."""
    if not (nuls := content.count(b"\0")):
        return True
    return nuls <= max(1, len(content) // 100) and content.decode(errors="ignore").encode() == content


@contextmanager
def diff(change: Change) -> Iterator[Diff]:
    if change.commit:
        yield Diff(change)
        return
    assert change.worktree
    folder = Path(change.worktree)
    with tempfile.TemporaryDirectory(prefix="abreast-") as scratch:
        env = worktrees.env_with_worktree_index(Path(change.repo), folder)
        index = git(folder, "rev-parse", "--path-format=absolute", "--git-path", "index", env=env)
        env["GIT_INDEX_FILE"] = f"{scratch}/index"
        with suppress(FileNotFoundError):
            shutil.copy2(index, env["GIT_INDEX_FILE"])
        _list_new_files(folder, env)
        yield Diff(change, env)


def _list_new_files(folder: Path, env: dict[str, str]) -> None:
    """Enter them in our copy of the index, as empty. Git reads their contents from the worktree."""
    excluded = [f"--exclude={pattern}" for pattern in caches.PATTERNS]
    new = git_list(folder, "ls-files", "-z", "--others", "--exclude-standard", *excluded, env=env)
    empty = git(folder, "hash-object", "--stdin", env=env)
    entries = nul_separated(f"100644 {empty}\t{path}" for path in new if not path.endswith("/"))
    git(folder, *worktrees.WHOLE, "update-index", "-z", "--index-info", stdin=entries, env=env)
