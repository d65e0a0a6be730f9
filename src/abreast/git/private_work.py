"""Brings what was made in a private git folder to the user's repository. Each step is safe to repeat."""

import hashlib
import re
import shutil
from collections.abc import Iterator, Sequence
from pathlib import Path
from tempfile import NamedTemporaryFile, TemporaryFile
from typing import NamedTuple

from abreast.git import refs, trees
from abreast.git.command import ask, failure, git, git_folder, run_git
from abreast.git.private_folder import PrivateFolder

_NOT_WORK = ("refs/stash", "refs/remotes/", "refs/bisect/", "refs/prefetch/", "refs/rewritten/")


class SideRef(NamedTuple):
    """A stash, branch or tag that the user's repository lacks."""

    what: str
    ref: str
    """Where it belongs there."""
    target: str


def import_objects(private: PrivateFolder) -> None:
    """All of them, since the index and the reflog count too. Git hashes each again as it takes it."""
    repo, home, objects = private.repo, git_folder(private.repo), private.path / "objects"
    for pack in objects.glob("pack/pack-*.pack"):
        if pack.is_file() and not (home / "objects/pack" / pack.name).exists():
            promised = ["--promisor"] if pack.with_suffix(".promisor").exists() else []
            with pack.open("rb") as source:
                git(repo, "index-pack", "--stdin", *promised, stdin=source)
    loose = [
        name
        for file in objects.glob("??/*")
        if re.fullmatch("[0-9a-f]{40,64}", name := file.parent.name + file.name)
        and file.is_file()
        and file.stat().st_size  # A power cut can leave an empty one.
        and not (home / "objects" / file.parent.name / file.name).exists()
    ]
    if loose:
        names, env = "".join(f"{name}\n" for name in loose).encode(), {"GIT_OBJECT_DIRECTORY": str(objects)}
        with TemporaryFile(dir=private.notes) as packed:
            options = ("--stdout", "--quiet", "--window=0")
            done = run_git(repo, "pack-objects", *options, stdin=names, env=env, stdout=packed.fileno())
            if done.returncode:
                raise failure(done, private.path, "pack-objects")
            packed.seek(0)
            git(repo, "unpack-objects", "-q", stdin=packed)
    for file in private.path.glob("lfs/objects/??/??/*"):
        _import_large_file(file, home / file.relative_to(private.path))


def has_all_objects(repo: Path, commit: str, known: str) -> bool:
    """Not so after a shallow fetch in the worktree, or if the user pruned a branch that it built on."""
    options = ("--quiet", "--objects", "--missing=allow-promisor")
    return commit == known or ask(repo, "rev-list", *options, commit, "--not", known, "--") is not None


def side_work(private: PrivateFolder, branch: str, saved: str) -> Iterator[SideRef]:
    """Under names beside `branch`, whose work is `saved`. Call `import_objects` first."""
    repo, own = private.repo, private.own_refs()
    fetched = [target for name, target in own.items() if name.startswith("refs/remotes/")]
    stashes = refs.stash_entries(private.path) if "refs/stash" in own else []
    found = [("a stash", "heads", "stash", stash.commit) for stash in stashes]
    for name, target in own.items():
        if name.startswith(_NOT_WORK) or (name, target) == (f"refs/heads/{branch}", saved):
            continue
        if (short := name.removeprefix("refs/tags/")) != name:
            if refs.is_ancestor(repo, target, saved) or _has_more(repo, target, fetched):
                found.append((f"the tag {short}", "tags", f"tag-{short}", target))
        elif _has_more(repo, target, [saved, *fetched], "--branches", "--remotes"):
            short = name.removeprefix("refs/").removeprefix("heads/")
            found.append((f"the branch {short}", "heads", f"branch-{short}", target))
    for what, kind, name, target in found:
        word = re.sub(r"[^\w-]+", "-", name, flags=re.ASCII)[:60]
        ref = f"refs/{kind}/{branch}+{word}-{target[:8]}"
        if refs.exists(repo, ref):
            continue
        if has_all_objects(repo, target, saved) and (kind == "tags" or refs.commits(repo, target)[0]):
            yield SideRef(what, ref, target)
        elif (tree := ask(repo, "rev-parse", f"{target}^{{tree}}")) and has_all_objects(repo, tree, saved):
            # A ref to a history with gaps would break the user's `git gc`.
            yield SideRef(what, ref, trees.commit(repo, tree, [saved], f"Keep the files of {target}\n"))


def _has_more(repo: Path, target: str, known: Sequence[str], *also_known: str) -> bool:
    return ask(repo, "rev-list", "--max-count=1", target, "--not", *known, *also_known, "--") != ""


def _import_large_file(file: Path, target: Path) -> None:
    if target.exists() or not file.is_file():
        return
    with file.open("rb") as source:
        if hashlib.file_digest(source, "sha256").hexdigest() != file.name:
            return
    target.parent.mkdir(parents=True, exist_ok=True)
    with NamedTemporaryFile(dir=target.parent, delete=False) as draft:
        shutil.copy(file, draft.name)
    Path(draft.name).replace(target)
