"""A repository's remotes: which one a branch belongs to, fetching from it and pushing to it."""

from pathlib import Path
from typing import NamedTuple

from abreast.errors import InvalidInput
from abreast.git.command import ask, git
from abreast.text import some


class Remotes(NamedTuple):
    upstream: str
    """Has the base branch, the issues and the pull requests."""
    push: str
    """Gets the pushes. It differs from `upstream` for those who work from a fork."""


def of_branch(repo: Path, branch: str | None) -> Remotes:
    """As `git pull` and `git push` would choose them."""
    names = git(repo, "remote").split()
    if not names:
        raise InvalidInput(f"{repo} has no remote. Add one: git remote add origin URL")

    def configured(*keys: str) -> str | None:
        return next((name for key in keys if (name := ask(repo, "config", key)) in names), None)

    usual = "origin" if "origin" in names else names[0] if len(names) == 1 else None
    if not (upstream := configured(f"branch.{branch}.remote") or usual):
        raise InvalidInput(
            f"{repo} has the remotes {some(names)}, and none is called origin."
            f" Choose one: git config branch.{branch or 'BRANCH'}.remote NAME"
        )
    return Remotes(upstream, configured(f"branch.{branch}.pushRemote", "remote.pushDefault") or upstream)
