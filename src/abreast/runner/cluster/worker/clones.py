"""Gives a job a repository of its own, which borrows objects from the worker's cache of the user's."""

import os
import shutil
import tempfile
from collections.abc import Iterable, Mapping, Sequence, Set
from pathlib import Path

from abreast import flock
from abreast.files import delete_folder
from abreast.git import private_config, worktrees
from abreast.git.command import git
from abreast.runner.cluster import archives, packs
from abreast.runner.cluster.protocol import Repository
from abreast.runner.cluster.worker import folders
from abreast.runner.cluster.worker.channel import Channel

_OFFERED = 64
"""How many of its latest commits a worker lists in a request, so that the pack holds only what is new."""


def _cache_of(source: Repository) -> Path:
    return folders.root() / "repos" / source.key


def prepare(channel: Channel, source: Repository, job_folder: folders.JobFolder) -> None:
    """Downloads what is missing and writes the job's git folder. It may be rerun with other commits."""
    cache, folder = _cache_of(source), job_folder.repo / ".git"
    submodules = cache.with_name(f"{cache.name}-modules")
    with flock.held(cache.with_name(f"{cache.name}.lock")):
        _fetch(channel, cache, source, source.objects, "pack")
        if lacking := [
            n for n in source.lfs_objects if not (cache / "lfs/objects" / archives.lfs_path(n)).exists()
        ]:
            with tempfile.TemporaryFile(dir=cache) as tar_file:
                channel.download(tar_file, "lfs_objects", lacking)
                archives.read_lfs(tar_file, cache)
        for name, commits in source.submodules.items():
            _fetch(channel, submodules, source, commits, "submodule_pack", name)
        if source.submodules:
            _offer_submodules(submodules, source)

    urls = {f"submodule.{name}.url": str(submodules) for name in source.submodules}
    _write_git_folder(folder, source, {"core.bare": "false", **source.settings, **urls})
    (folder / "objects/info/alternates").write_bytes(os.fsencode(f"{cache}/objects\n"))
    (folder / "HEAD").write_text(f"{source.objects[0]}\n")
    (folder / "packed-refs").write_bytes(
        b"".join(os.fsencode(f"{target} {name}\n") for name, target in sorted(source.refs.items()))
    )
    for name, content in source.files.items():
        (folder / name).write_bytes(content)
    (folder / "abreast").mkdir(mode=0o700, exist_ok=True)
    if urls:
        (folder / "abreast" / worktrees.SUBMODULE_SOURCES).write_bytes(private_config.as_file(urls.items()))
    if source.copies:
        _get_copies(channel, source, job_folder)


def send_lfs(channel: Channel, source: Repository, folder: Path, sent: Set[str] = frozenset()) -> set[str]:
    """The LFS objects that were made in a job's git folder. Returns their names."""
    known = _cache_of(source) / "lfs/objects"
    found = {path.name for path in folder.glob("lfs/objects/??/??/*")} - sent
    if names := {name for name in found if not (known / archives.lfs_path(name)).exists()}:
        with tempfile.TemporaryFile(dir=folder) as tar_file:
            archives.write_lfs(folder, names, tar_file)
            channel.upload(tar_file, "receive_lfs")
    return names


def _fetch(channel: Channel, cache: Path, source: Repository, wanted: Sequence[str], *method: str) -> None:
    listed = cache / "complete"
    if not listed.exists():
        _write_git_folder(cache, source, {"core.bare": "true"})
        (cache / "HEAD").write_text("ref: refs/heads/none\n")
        listed.touch()
    have = listed.read_text().split()
    if lacking := set(wanted).difference(have):
        with tempfile.TemporaryFile(dir=cache) as pack:
            channel.download(pack, *method, sorted(lacking), list({*have[-_OFFERED:], *wanted} - lacking))
            packs.read(cache, pack)
        with listed.open("a") as file:
            # Reversed, so that a job's commits, and not its tags, end up among the latest.
            file.writelines(f"{name}\n" for name in reversed(wanted) if name in lacking)


def _offer_submodules(cache: Path, source: Repository) -> None:
    """All submodules are cloned from this one repository, which has a branch for each of their commits."""
    if source.shallow_submodules:
        known = (cache / "shallow").read_text().split() if (cache / "shallow").exists() else []
        (cache / "shallow").write_text("".join(f"{c}\n" for c in {*known, *source.shallow_submodules}))
    commits = {commit for pinned in source.submodules.values() for commit in pinned}
    if new := [commit for commit in commits if not (cache / "refs/heads" / f"at-{commit}").exists()]:
        updates = "".join(f"update refs/heads/at-{commit} {commit}\n" for commit in new)
        git(cache, "update-ref", "--stdin", stdin=updates.encode())


def _write_git_folder(folder: Path, source: Repository, settings: Mapping[str, str]) -> None:
    """Without `git init`, whose templates and defaults are the worker's own."""
    for name in ("objects/info", "objects/pack", "refs/heads", "info"):
        (folder / name).mkdir(mode=0o700, parents=True, exist_ok=True)
    own = {**private_config.object_format(is_sha256=source.is_sha256), "gc.auto": "0"}
    (folder / "config").write_bytes(private_config.as_file({**own, **settings}.items()))


def _get_copies(channel: Channel, source: Repository, job_folder: folders.JobFolder) -> None:
    """Downloaded once for each run, and put at the same paths as in the user's checkout."""
    shared = folders.of_run(job_folder.run) / f".copies-{source.copies_digest[:16]}"
    with flock.held(shared / "lock"):
        if not (files := shared / "files").exists():
            with tempfile.TemporaryFile(dir=shared) as tar_file:
                channel.download(tar_file, "copies")
                delete_folder(shared / "draft")
                archives.read(tar_file, shared / "draft")
            (shared / "draft").rename(files)
    _link(files, source.copies, job_folder.repo)


def _link(source: Path, paths: Iterable[str], target: Path) -> None:
    for path in paths:
        if os.path.lexists(source / path) and not os.path.lexists(target / path):
            (target / path).parent.mkdir(parents=True, exist_ok=True)
            if (source / path).is_dir() and not (source / path).is_symlink():
                shutil.copytree(source / path, target / path, symlinks=True, copy_function=os.link)
            else:
                shutil.copy2(source / path, target / path, follow_symlinks=False)
