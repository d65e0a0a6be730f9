"""Shows a worktree at the path of each checkout, so that links and variables that lead there reach it.

A folder with none of the checkout's ignored files below it is the worktree's own, mounted. The others are
rebuilt in a scratch folder, with the worktree's files as hard links: mounts are slow, and an overlay would
not record which files were read.
"""

import os
import shutil
import tempfile
from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

from msgspec.structs import replace

from abreast.checkout import walking
from abreast.checkout.build_output import is_build_output
from abreast.checkout.ignored import is_dependencies
from abreast.errors import AbreastError
from abreast.git.command import run_git
from abreast.sandbox.bubblewrap import Support
from abreast.sandbox.policy import Mount, Policy

_NODE_CACHES = (".cache", ".tmp", ".vite", ".vite-temp", ".vitest")
_MAX_PACKAGE_MOUNTS = 200


class View(NamedTuple):
    policy: Policy
    withheld: tuple[str, ...]
    """The checkouts' build output. The worktree's own stands at each of these paths, once it is built."""
    lent: tuple[tuple[Path, Path], ...]
    """Each checkout with each ignored path that it shows, other than dependencies."""

    def also_made_in(self, worktree: Path) -> set[str]:
        """Those of the lent paths where the worktree has a file that is no mere copy: output, after all."""
        worktree, made = worktree.resolve(), set()
        for root, path in self.lent:
            if (own := worktree / path).exists() and own.resolve() == own:
                ours = walking.stats(worktree, [str(path)])
                files = [name for name, stats in ours.items() if not stats.startswith(walking.LINK)]
                if not walking.stats(root, files).items() <= ours.items():
                    made.add(str(path))
        return made


@contextmanager
def checkout_view(
    support: Support,
    policy: Policy,
    worktree: Path,
    checkouts: Sequence[Path],
    scratch: Path,
    *,
    built: Collection[str] = (),
    deleted: Sequence[str] = (),
) -> Iterator[View]:
    """The policy with the view added, for one command. `scratch` is best on the worktree's file system.

    `built` are ignored paths that are build output though they don't look it, and `deleted` are those that
    the worktree removed. Both are relative to the repository's root.
    """
    worktree = worktree.resolve()
    roots = sorted({path.resolve() for path in checkouts if (path / ".git").exists()} - {worktree})
    tracked = _with_parents(_listed(worktree))
    scratch.mkdir(mode=0o700, parents=True, exist_ok=True)
    folder = Path(tempfile.mkdtemp(prefix="view-", dir=scratch)).resolve()
    try:
        mounts: list[Mount] = []
        withheld: list[str] = []
        lent: list[tuple[Path, Path]] = []
        for number, root in enumerate(roots):
            opened = _inside(root, policy.writable)
            nested = _inside(root, [worktree, *roots, *policy.hidden])
            ignored = [path for path in _ignored(root, tracked) if str(path) not in deleted]
            wanted = _with_parents([*opened, *nested])
            optional = [path for path in ignored if path not in wanted and not is_dependencies(root / path)]
            output = {path for path in optional if str(path) in built or is_build_output(root / path)}
            lent += [(root, path) for path in optional if path not in output]
            shown = {Path(".git"), *ignored} - output
            builder = _Builder(support, worktree, root, folder / str(number))
            builder.build(shown, output, nested)
            mounts += builder.mounts
            withheld += sorted(str(root / path) for path in output)
            # A rule for any other path in the checkout would bring the user's own files back into sight.
            kept = [root / path for path in (*shown, *nested)]
            policy = replace(
                policy,
                read_only=_without(policy.read_only, root, kept),
                writable=_without(policy.writable, root, kept),
            )
        yield View(replace(policy, mounts=(*policy.mounts, *mounts)), tuple(withheld), tuple(lent))
    finally:
        shutil.rmtree(folder, ignore_errors=True)


class _Builder:
    """Fills the folder that is mounted on one checkout. What a gate adds to that folder is thrown away."""

    def __init__(self, support: Support, worktree: Path, checkout: Path, folder: Path):
        self._overlays = support.overlays
        self._worktree, self._checkout, self._folder = worktree, checkout, folder
        self._spare_mounts = _MAX_PACKAGE_MOUNTS
        self.mounts = [Mount(str(folder), str(checkout), "allow")]

    def build(self, shown: set[Path], output: set[Path], nested: list[Path]) -> None:
        rebuilt = {parent for path in shown for parent in path.parents}
        rebuilt |= _with_parents([path for path in nested if shown.isdisjoint((path, *path.parents))])
        for parent in sorted(rebuilt):
            (self._folder / parent).mkdir()
            for path in _children(self._worktree, parent):
                if path not in rebuilt and path not in shown and path not in output:
                    self._from_worktree(path)
        for path in sorted(shown, key=lambda path: (len(path.parts), path)):
            self._from_checkout(path)
        # No hard link, which a build that replaces the file would leave with the old content.
        for path in output:
            if path.parent in rebuilt and not os.path.lexists(self._folder / path):
                (self._folder / path).symlink_to(self._worktree / path)

    def _from_worktree(self, path: Path) -> None:
        source = self._worktree / path
        try:
            os.link(source, self._folder / path, follow_symlinks=False)
        except OSError:  # A folder, or on another file system.
            self._add(Mount(str(source), str(self._checkout / path), "allow"), path)

    def _from_checkout(self, path: Path) -> None:
        source = self._checkout / path
        is_folder = source.is_dir() and not source.is_symlink()
        if is_folder and self._overlays and is_dependencies(source):
            self._add(Mount(str(source), str(source), "discard"), path)
        elif is_folder and path.name == "node_modules" and (self._worktree / path).is_symlink():
            self._node_modules(path)
        else:
            self._add(Mount(str(source), str(source), "refuse"), path)

    def _node_modules(self, path: Path) -> None:
        """Lets tools keep caches without an overlay. Among many packages, only in folders that exist."""
        entries = _children(self._checkout, path)
        packages = [entry for entry in entries if entry.name not in _NODE_CACHES]
        needed = sum(not (self._checkout / entry).is_symlink() for entry in packages)
        if needed <= self._spare_mounts:
            self._spare_mounts -= needed
            (self._folder / path).mkdir()
        else:
            packages = [path]
            for cache in entries:
                if cache.name in _NODE_CACHES and not (self._checkout / cache).is_symlink():
                    empty = tempfile.mkdtemp(dir=self._folder.parent)
                    self.mounts.append(Mount(empty, str(self._checkout / cache), "allow"))
        for entry in packages:
            self._add(Mount(str(self._checkout / entry), str(self._checkout / entry), "refuse"), entry)

    def _add(self, mount: Mount, path: Path) -> None:
        if os.path.islink(mount.source):
            (self._folder / path).symlink_to(os.readlink(mount.source))
        else:
            self.mounts.append(mount)


def _ignored(checkout: Path, tracked: set[Path]) -> Iterator[Path]:
    """The outermost ignored paths that have a place among the worktree's files."""
    listed = set(_listed(checkout, "--others", "--ignored", "--exclude-standard", "--directory"))
    waiting = [path for path in listed if path.parent in tracked and listed.isdisjoint(path.parents)]
    parents = {path.parent for path in tracked}
    while waiting:
        path = waiting.pop()
        if path.parent in parents and path not in tracked:
            yield path
        elif path in parents:
            waiting += _children(checkout, path)


def _listed(folder: Path, *options: str) -> list[Path]:
    done = run_git(folder, "ls-files", "-z", *options)
    if done.returncode:
        raise AbreastError(f"git cannot list the files of {folder}: {os.fsdecode(done.stderr).strip()}")
    return [Path(name) for name in os.fsdecode(done.stdout).split("\0")[:-1]]


def _children(root: Path, path: Path) -> list[Path]:
    folder = root / path
    return [path / name for name in os.listdir(folder)] if folder.is_dir() and not folder.is_symlink() else []


def _with_parents(paths: Sequence[Path]) -> set[Path]:
    folders = {path.parent for path in paths}
    return {Path(), *paths, *folders, *(parent for folder in folders for parent in folder.parents)}


def _inside(root: Path, paths: Sequence[str | Path]) -> list[Path]:
    real = [Path(path).resolve() for path in paths]
    return [path.relative_to(root) for path in real if root in path.parents]


def _without(paths: tuple[str, ...], root: Path, kept: list[Path]) -> tuple[str, ...]:
    def stays(path: Path) -> bool:
        return not path.is_relative_to(root) or any(map(path.is_relative_to, kept))

    return tuple(path for path in paths if stays(Path(path).resolve()))
