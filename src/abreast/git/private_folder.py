"""A worktree's private git folder: its own refs, stash, config and hooks, on top of the user's objects.

Whatever runs in the worktree may write there, so nothing in it is trusted. Git is only asked to read its
refs, abreast writes there without following links, and all that touches files runs in the user's repository.
"""

import hashlib
import os
import re
import secrets
import shutil
import time
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from abreast.git import private_config, refs
from abreast.git.command import PRIVATE_FOLDERS, git, git_folder, own_folder, read_in

PINS = "refs/abreast/"
"""Refs in the user's repository that keep `git gc` off a commit which is on no branch."""
_REFS_NOT_COPIED = ("refs/stash", "refs/bisect/", "refs/rewritten/", "refs/worktree/", PINS)
# git-crypt and transcrypt look for their keys in the git folder.
_COPIED = ("info/attributes", "info/exclude", "info/grafts", "shallow", "git-crypt", "crypt")


def private_git_folder(repo: Path, worktree: Path) -> Path:
    """With the worktree itself, all that git needs to write there. It outlives a deleted worktree."""
    name = re.sub(r"[^\w-]", "-", worktree.name, flags=re.ASCII)[:60]
    return own_folder(repo) / PRIVATE_FOLDERS / f"{name}-{_digest(os.path.realpath(worktree))}" / "git"


class PrivateFolder:
    """abreast's notes on it lie in the folder above, which nothing in the worktree needs to write."""

    def __init__(self, repo: Path, path: Path) -> None:
        self.repo, self.path, self.notes = repo, path, path.parent

    @classmethod
    def of(cls, repo: Path, worktree: Path, owner: str | None = None) -> "PrivateFolder":
        """With `owner`, the one that was made for it, though the worktree's path has been taken since."""
        path = private_git_folder(repo, worktree)
        moved = cls(repo, _aside(path.parent, owner or "") / path.name)
        return moved if owner and moved.notes.exists() and cls(repo, path).owner != owner else cls(repo, path)

    @property
    def owner(self) -> str | None:
        note = self.notes / "owner"
        return os.fsdecode(note.read_bytes()) if note.is_file() else None

    def claim(self, owner: str) -> None:
        """Creates it. An existing one is moved aside: it lost its worktree, but may hold unsaved commits."""
        if self.notes.exists():
            aside = _aside(self.notes, self.owner or "")
            self.notes.rename(f"{aside}.{secrets.token_hex(4)}" if aside.exists() else aside)
        own_folder(self.repo).mkdir(mode=0o700, exist_ok=True)
        self.path.mkdir(parents=True)
        (self.notes / "owner").write_bytes(os.fsencode(owner))

    def fill(self, commit: str, branch: str | None, *, may_push: bool) -> None:
        """It must be empty, but for the repositories of submodules."""
        home, settings = git_folder(self.repo), private_config.Settings(self.repo)
        for name in ("objects/info", "objects/pack", "refs/heads", "refs/tags", "info", "hooks"):
            (self.path / name).mkdir(parents=True, exist_ok=True)
        for name in _COPIED:
            _copy(home / name, self.path / name)
        _copy(settings.hooks or home / "hooks", self.path / "hooks")
        self.write("objects/info/alternates", os.fsencode(f"{home / 'objects'}\n"))
        # The sandbox makes hard links to a scratch worktree's files, which changes their ctime.
        for_scratch = b"" if branch else b"[core]\n\ttrustctime = false\n"
        self.write("config", settings.for_folder(self.path, is_sha256=len(commit) == 64) + for_scratch)
        self.write(private_config.PUSH_RULES, settings.push_rules(may_push=may_push))
        self._copy_refs({})
        if branch:
            self.set_branch(branch, commit)
        self.set_head(f"ref: refs/heads/{branch}" if branch else commit)
        first = f"{'0' * len(commit)} {commit} abreast <abreast@localhost> {int(time.time())} +0000\tstart\n"
        self.write("logs/HEAD", first.encode())

    def refresh(self, *, may_push: bool) -> None:
        """For another attempt: the user's refs as they are now, beside those that were made here."""
        self.write(
            private_config.PUSH_RULES, private_config.Settings(self.repo).push_rules(may_push=may_push)
        )
        self._copy_refs(self.own_refs())

    def own_refs(self) -> dict[str, str]:
        """Those that were made or moved here, and their objects."""
        copied = set((self.notes / "refs").read_bytes().splitlines())
        listed = read_in(self.path, "for-each-ref", "--format=%(objectname) %(refname) %(symref)") or ""
        found = (line.split(" ") for line in listed.split("\n") if line)
        return {
            name: target
            for target, name, symbolic in found
            if not symbolic and os.fsencode(f"{target} {name}") not in copied
        }

    def follow(self, branch: str, old: str, new: str) -> None:
        """Move a branch as it moved in the user's repository, unless it was moved here."""
        with suppress(OSError):  # The worktree is being made, or cleared away.
            is_checked_out = self._read("HEAD") == f"ref: refs/heads/{branch}"
            head = read_in(self.path, "rev-parse", "--verify", "HEAD") if is_checked_out else None
            here = head or self._read(f"refs/heads/{branch}") or old
            if here == old or (here.isalnum() and refs.is_ancestor(self.repo, here, new)):
                if head:  # Or the move would show there as a staged reversal.
                    self.set_head(head)
                self.set_branch(branch, new)

    def set_branch(self, branch: str, commit: str) -> None:
        self.write(f"refs/heads/{branch}", f"{commit}\n".encode())

    def set_head(self, target: str) -> None:
        self.write("HEAD", os.fsencode(f"{target}\n"))

    def write(self, name: str, content: bytes) -> None:
        write_inside(self.path, name, content)

    def _read(self, name: str) -> str | None:
        file = self.path / name
        return os.fsdecode(file.read_bytes()).strip() if file.is_file() else None

    def _copy_refs(self, own: Mapping[str, str]) -> None:
        """As one file, so that many refs cost little more than a few."""
        copied = {}
        listed = git(self.repo, "for-each-ref", "--format=%(objectname) %(refname) %(symref)")
        for target, name, symbolic in (line.split(" ") for line in listed.split("\n") if line):
            if symbolic:
                self.write(name, os.fsencode(f"ref: {symbolic}\n"))
            elif not name.startswith(_REFS_NOT_COPIED):
                copied[name] = target
        self.write("packed-refs", _packed({**copied, **own}))
        write_inside(self.notes, "refs", _packed(copied))


def write_inside(folder: Path, name: str, content: bytes, *, like: os.stat_result | None = None) -> None:
    """All at once, and never through a link. Git's lock on the file goes. `like` gives it its time."""
    *parents, last = name.split("/")
    with _opened(folder, parents) as parent:
        draft = f"{secrets.token_hex(8)}.lock"  # Git takes no such name for a ref.
        with open(os.open(draft, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o666, dir_fd=parent), "wb") as file:
            file.write(content)
            file.flush()
            if like:
                os.utime(file.fileno(), ns=(like.st_atime_ns, like.st_mtime_ns))
        with suppress(OSError):  # Git leaves an empty folder where it has deleted a ref below this name.
            os.rmdir(last, dir_fd=parent)
        os.replace(draft, last, src_dir_fd=parent, dst_dir_fd=parent)
        with suppress(OSError):
            os.unlink(f"{last}.lock", dir_fd=parent)


def give_index(folder: Path, index: Path) -> None:
    # With its time: git trusts the entries of an index that are older than the file.
    write_inside(folder, "index", index.read_bytes(), like=index.stat())


@contextmanager
def _opened(folder: Path, names: list[str]) -> Iterator[int]:
    flags = os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW
    with ExitStack() as stack:
        stack.callback(os.close, opened := os.open(folder, flags))
        for name in names:
            with suppress(OSError):  # A file or a link in the way.
                os.unlink(name, dir_fd=opened)
            with suppress(FileExistsError):
                os.mkdir(name, dir_fd=opened)
            stack.callback(os.close, opened := os.open(name, flags, dir_fd=opened))
        yield opened


def _packed(targets: Mapping[str, str]) -> bytes:
    lines = sorted((os.fsencode(name), target.encode()) for name, target in targets.items())
    return b"# pack-refs with: sorted \n" + b"".join(b"%s %s\n" % (target, name) for name, target in lines)


def _copy(source: Path, target: Path) -> None:
    """What a link leads to is copied, or writing to the copy would change the user's."""
    if source.is_dir():
        target.mkdir(exist_ok=True)
        for child in source.iterdir():
            if child.suffix != ".sample" and child.name != ".git":
                _copy(child, target / child.name)
    elif source.is_file():
        shutil.copy(source, target)


def _aside(notes: Path, owner: str) -> Path:
    return notes.with_name(f"{notes.name}.{_digest(owner)}")


def _digest(text: str) -> str:
    return hashlib.sha256(os.fsencode(text)).hexdigest()[:10]
