"""What git says about an agent's files. It is slow to load, so the hook imports it only when needed."""

import os
from contextvars import ContextVar
from pathlib import Path
from typing import NamedTuple

from abreast.bus.agents import Agent
from abreast.bus.paths import fold_case
from abreast.git import worktrees
from abreast.git.caches import is_cache_path
from abreast.git.command import ask, common_dir, run_git

_PATHS_AS_WRITTEN = {"GIT_LITERAL_PATHSPECS": "0"}


class Reported(NamedTuple):
    """What git says on another machine, where the agent's worktree is."""

    ignored: frozenset[str] = frozenset()
    tracked: frozenset[str] = frozenset()
    changed: tuple[str, ...] = ()


REPORTED: ContextVar[Reported | None] = ContextVar("reported_files", default=None)
"""Set during a call that comes from there."""


def ignored(agent: Agent, paths: list[str]) -> set[str]:
    """Those that would never be committed."""
    if reported := REPORTED.get():
        return set(paths) & reported.ignored
    # This command takes no pathspec magic, not even `literal`; `./` keeps a leading colon plain.
    done = run_git(
        Path(agent.worktree),
        *("check-ignore", "-z", "--stdin"),
        stdin=b"".join(b"./" + os.fsencode(path) + b"\0" for path in paths),
        env=_PATHS_AS_WRITTEN,
    )
    by_rule = {path.removeprefix("./") for path in os.fsdecode(done.stdout).split("\0")[:-1]}
    caches = [path for path in paths if is_cache_path(path)]
    return by_rule | (set(caches) - tracked(agent, caches))


def tracked(agent: Agent, paths: list[str]) -> set[str]:
    """In a folder without git, whatever exists counts as tracked."""
    if not paths:
        return set()
    if reported := REPORTED.get():
        return set(paths) & reported.tracked
    magic = ":(literal,icase)" if agent.ignores_case else ":(literal)"
    named = (magic + path for path in paths)
    done = run_git(Path(agent.worktree), "ls-files", "-z", "--", *named, env=_PATHS_AS_WRITTEN)
    if done.returncode:
        return {path for path in paths if os.path.lexists(os.path.join(agent.worktree, path))}
    listed = {fold_case(agent, path) for path in os.fsdecode(done.stdout).split("\0")}
    return {path for path in paths if fold_case(agent, path) in listed}


def head_commit(folder: str) -> str:
    return ask(Path(folder), "rev-parse", "--verify", "--quiet", "HEAD") or ""


def changed(agent: Agent) -> list[str]:
    """Paths that differ from the agent's base, committed or not."""
    if reported := REPORTED.get():
        return list(reported.changed)
    folder = Path(agent.worktree)
    env = (
        worktrees.env_with_worktree_index(Path(agent.checkout), folder)
        if common_dir(Path(agent.checkout))
        else {}
    )
    options = ("--name-only", "--no-renames", "-z", *["--ignore-submodules=dirty"] * bool(env))
    differing = ask(folder, *worktrees.WHOLE * bool(env), "diff", *options, agent.base, "--", env=env) or ""
    new = ask(folder, "ls-files", "--others", "--exclude-standard", "-z", env=env) or ""
    return [path for path in (differing + new).split("\0")[:-1] if not is_cache_path(path)]
