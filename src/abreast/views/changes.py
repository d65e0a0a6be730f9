"""What a unit or a run has changed, as git tells it. Looking writes nothing to a repository or a worktree."""

import os
import shutil
import signal
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO, NamedTuple

from msgspec import Struct

from abreast.git import caches, worktrees
from abreast.git.command import failure, git, git_list, run_git, top_level
from abreast.git.trees import nul_separated
from abreast.runner.state.records import RunState

# Whatever the user has set, this gives a patch that `git apply` takes, and runs none of their programs.
_PLAIN_PATCH = (
    *("--no-color", "--no-ext-diff", "--no-textconv", "--no-relative", "--submodule=short"),
    *("--ignore-submodules=dirty", "--src-prefix=a/", "--dst-prefix=b/", f"-O{os.devnull}", "-M", "-l200"),
)
_TOO_BIG_TO_READ = ("-c", "core.bigFileThreshold=8m")
"""Git then calls a larger file binary, and does not load it."""
_STATUSES = {"A": "added", "D": "deleted", "R": "renamed"}


class Change(NamedTuple):
    repo: str
    base: str
    commit: str | None
    """None while the work is only in `worktree`."""
    worktree: str | None = None


class File(Struct, frozen=True):
    path: str
    status: str
    """`added`, `deleted`, `modified` or `renamed`."""
    old_path: str | None = None


def of_run(state: RunState) -> list[Change]:
    return [
        Change(base.repo, base.commit, state.repos[base.repo].tip)
        for base in state.plan.bases
        if base.commit and base.repo in state.repos
    ]


def of_unit(state: RunState, label: str) -> list[Change]:
    """Empty for a unit that has not started, or that works in place."""
    repo = next(unit.repo for unit in state.plan.units if unit.label == label)
    record, candidate = state.units[label], state.units[label].candidate
    if not (candidate.base and candidate.work):
        return []
    is_unsaved = record.phase in ("working", "saving") and candidate.checked_out and candidate.worktree
    # An agent may have broken its worktree, and git would then look in some repository above it.
    if is_unsaved and top_level(Path(is_unsaved)) == Path(is_unsaved):
        return [Change(repo, candidate.base, None, candidate.worktree)]
    return [Change(repo, candidate.base, candidate.work)]


def why_none(state: RunState, label: str | None) -> str:
    in_place = [unit for unit in state.plan.units if unit.in_place and label in (None, unit.label)]
    if in_place and in_place[0].writes:
        return f"{in_place[0].label} works in place, so its changes are in {in_place[0].repo} itself."
    if label is None:
        return "Nothing has merged. `abreast diff LABEL` shows a unit's own work."
    return f"{label} has changed nothing."


class Diff:
    def __init__(self, folder: Path, revisions: Sequence[str], env: dict[str, str]) -> None:
        self._folder = folder
        self._revisions = revisions
        self._env = env

    def files(self) -> list[File]:
        options = (*_PLAIN_PATCH, "--name-status", "-z", *self._revisions, "--")
        fields = iter(
            git_list(self._folder, *_TOO_BIG_TO_READ, *worktrees.WHOLE, "diff", *options, env=self._env)
        )
        found = []
        for letters in fields:
            old_path = next(fields) if letters[0] == "R" else None
            found.append(File(next(fields), _STATUSES.get(letters[0], "modified"), old_path))
        return found

    def write_exactly(self, descriptor: int) -> None:
        """The whole patch, binary files included."""
        self._write(descriptor, (), ("-U3", "--binary"), ())

    @contextmanager
    def to_read(self, *, of: File | None = None, stat_width: int | None = None) -> Iterator[IO[bytes]]:
        """The patch, or its figures, in a temporary file."""
        paths = [path for path in (of.old_path, of.path) if path] if of else []
        with tempfile.TemporaryFile() as file:
            form = f"--stat={stat_width}" if stat_width else "-U3"
            self._write(file.fileno(), _TOO_BIG_TO_READ, (form,), paths)
            file.seek(0)
            yield file

    def _write(self, output: int, settings: Sequence[str], form: Sequence[str], paths: Sequence[str]) -> None:
        arguments = (
            *settings,
            *worktrees.WHOLE,
            "diff",
            *_PLAIN_PATCH,
            *form,
            *self._revisions,
            "--",
            *paths,
        )
        done = run_git(self._folder, *arguments, env=self._env, stdout=output)
        if done.returncode not in (0, -signal.SIGPIPE):
            raise failure(done, self._folder, "diff")


@contextmanager
def diff(change: Change) -> Iterator[Diff]:
    if change.commit:
        yield Diff(Path(change.repo), (change.base, change.commit), {})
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
        yield Diff(folder, (change.base,), env)


def _list_new_files(folder: Path, env: dict[str, str]) -> None:
    """Enter them in our copy of the index, as empty. Git reads their contents from the worktree."""
    excluded = [f"--exclude={pattern}" for pattern in caches.PATTERNS]
    new = git_list(folder, "ls-files", "-z", "--others", "--exclude-standard", *excluded, env=env)
    empty = git(folder, "hash-object", "--stdin", env=env)
    entries = nul_separated(f"100644 {empty}\t{path}" for path in new if not path.endswith("/"))
    git(folder, *worktrees.WHOLE, "update-index", "-z", "--index-info", stdin=entries, env=env)
