"""The config of a private git folder: a copy of the repository's, and the rules that stop a push."""

import os
import re
from collections.abc import Iterable
from pathlib import Path

from abreast.git.command import git_folder, git_list

PUSH_RULES = "push.config"
NOWHERE = "/dev/null/abreast stops this push, since the unit does not say `push: true`/"
"""Git quotes this address when it finds no repository there."""
NO_PUSH = (f"url.{NOWHERE}.pushInsteadOf", "")

_Setting = tuple[str, str | None]
_PUSH_URL = re.compile(r"remote\..+\.pushurl")
# These describe the user's own git folder and checkout. What was included is listed by itself.
_NOT_COPIED = re.compile(r"(extensions|include|includeif)\..*|core\.(repositoryformatversion|worktree)")
_FIXED = {
    "core.bare": "false",
    "core.logallrefupdates": "true",  # Saving reads the reflog.
    "core.sparsecheckout": "false",
    "core.splitindex": "false",
    "index.sparse": "false",
    "gc.auto": "0",
    "maintenance.auto": "false",
}


class Settings:
    """The user's, as they are now. Unlike an included file, a copy can leave out a remote's `pushurl`."""

    def __init__(self, repo: Path) -> None:
        self._home = git_folder(repo)
        fields = git_list(repo, "config", "--list", "-z", "--show-scope")
        self._local: list[_Setting] = []
        self._wider: list[_Setting] = []
        for scope, entry in zip(fields[::2], fields[1::2], strict=True):
            key, has_value, value = entry.partition("\n")
            if scope != "command":
                kept = self._local if scope in ("local", "worktree") else self._wider
                kept.append((key, value if has_value else None))
        self._last = dict([*self._wider, *self._local])

    @property
    def hooks(self) -> Path | None:
        """The folder that `core.hooksPath` names, unless each worktree has its own."""
        folder = Path(os.path.expanduser(self._last.get("core.hookspath") or ""))
        return folder if folder.is_absolute() and folder.is_dir() else None

    def for_folder(self, folder: Path, *, is_sha256: bool) -> bytes:
        own = {**_FIXED, **object_format(is_sha256=is_sha256), "include.path": PUSH_RULES}
        if promisor := self._last.get("extensions.partialclone"):
            own[f"remote.{promisor}.promisor"] = "true"
        if self.hooks:
            own["core.hookspath"] = str(folder / "hooks")
        if storage := self._last.get("lfs.storage"):
            own["lfs.storage"] = str(self._home / storage)
        copied = [
            (key, value)
            for key, value in self._local
            if not (key in own or _NOT_COPIED.fullmatch(key) or _PUSH_URL.fullmatch(key))
        ]
        return as_file([*copied, *own.items()])

    def push_rules(self, *, may_push: bool) -> bytes:
        if may_push:
            return as_file(setting for setting in self._local if _PUSH_URL.fullmatch(setting[0]))
        # A longer `pushInsteadOf` of the user's would beat ours, but none applies to a `pushurl`.
        remotes = [key.removesuffix(".url") for key in self._last if re.fullmatch(r"remote\..+\.url", key)]
        wider = [url for key, url in self._wider if url and _PUSH_URL.fullmatch(key)]
        return as_file(
            [
                NO_PUSH,
                *((f"{remote}.pushurl", NOWHERE) for remote in remotes),
                *((f"url.{NOWHERE}.insteadOf", url) for url in wider),
            ]
        )


def object_format(*, is_sha256: bool) -> dict[str, str]:
    """The settings that tell git which hash a repository uses."""
    if is_sha256:
        return {"core.repositoryformatversion": "1", "extensions.objectformat": "sha256"}
    return {"core.repositoryformatversion": "0"}


def as_file(settings: Iterable[_Setting]) -> bytes:
    lines, current = [], ""
    for key, value in settings:
        group, _, name = key.rpartition(".")
        section, has_subsection, subsection = group.partition(".")
        if group != current:
            lines.append(f"[{section} {_quoted(subsection)}]" if has_subsection else f"[{section}]")
        lines.append(f"\t{name}" if value is None else f"\t{name} = {_quoted(value)}")
        current = group
    return os.fsencode("".join(f"{line}\n" for line in lines))


def _quoted(text: str) -> str:
    return '"' + text.replace("\\", "\\\\").replace('"', '\\"').replace("\n", "\\n") + '"'
