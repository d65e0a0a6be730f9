"""A repository's remotes: which one a branch belongs to, fetching from it and pushing to it."""

import os
import re
import subprocess
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from abreast.errors import InvalidInput
from abreast.git import refs
from abreast.git.command import GitError, GitTimeout, ask, git, run_git, stderr_summary
from abreast.text import some

FETCH_SECONDS = 120
PUSH_SECONDS = 1800
"""A pre-push hook may run a whole test suite."""
_NO_TERMINAL = "git can't ask for a password here, so it needs ssh-agent or a credential helper."
_PUSH_NOISE = re.compile(rb"(?m)^(remote: *(error: *)?|To \S+$|error: failed to push .*)|\w{40,} -> \S+ ")


class PushRefused(GitError):
    """The remote was reached, and it or a hook said no."""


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


def upstream_name(repo: Path, branch: str) -> str:
    """What the remote calls this local branch."""
    is_remote = ask(repo, "config", f"branch.{branch}.remote") not in (None, ".")
    tracked = ask(repo, "config", f"branch.{branch}.merge") if is_remote else None
    return (tracked or branch).removeprefix("refs/heads/")


def tips(repo: Path, remote: str, branches: Sequence[str], *, as_pushed_to: bool = False) -> dict[str, str]:
    """Where those of the branches that exist are now. Their commits are fetched."""
    source = remote
    if as_pushed_to and (url := git(repo, "remote", "get-url", "--push", "--", remote)) != git(
        repo, "remote", "get-url", "--", remote
    ):
        source = url
    wanted = {f"refs/heads/{branch}": branch for branch in branches}
    listed = _read_from(repo, remote, "ls-remote", "--", source, *wanted) if wanted else ""
    lines = (line.split("\t") for line in listed.splitlines())
    found = {ref: commit for commit, ref in lines if ref in wanted}
    if missing := [ref for ref, commit in found.items() if refs.commits(repo, commit) == [None]]:
        fetch(repo, remote, missing, source)
    return {wanted[ref]: commit for ref, commit in found.items()}


def fetch(repo: Path, remote: str, names: Sequence[str], source: str | None = None) -> None:
    options = ("--quiet", "--no-tags", "--no-write-fetch-head", "--no-recurse-submodules", "--no-prune")
    _read_from(repo, remote, "fetch", *options, "--", source or remote, *names)


def push(repo: Path, remote: str, branch: str, commit: str, *, expected: str | None) -> None:
    """Only if the branch is still at `expected` there, or for None does not exist. Hooks run."""
    ref = f"refs/heads/{branch}"
    options = ("--quiet", "--no-follow-tags", f"--force-with-lease={ref}:{expected or ''}")
    # With no pipe for its output, which something that a hook leaves running would hold open.
    command = ("push", *options, "--", remote, f"{commit}:{ref}")
    try:
        done = run_git(repo, *command, stdout=subprocess.DEVNULL, hooks=True, timeout=PUSH_SECONDS)
    except GitTimeout:
        raise GitError(f"The push to {remote} did not end within {PUSH_SECONDS:g} seconds.") from None
    if not done.returncode:
        return
    done.stderr = _PUSH_NOISE.sub(b"", done.stderr)
    if done.returncode == 1:
        raise PushRefused(f"The push of {branch} to {remote} was refused: {stderr_summary(done)}")
    raise GitError(
        f"The push to {remote} failed: {stderr_summary(done)} {_NO_TERMINAL} If you may not write there,"
        " add your fork as a remote, and choose it: git config remote.pushDefault NAME."
    )


def _read_from(repo: Path, remote: str, *command: str) -> str:
    try:
        # As for a hook, since ssh and credential helpers may leave a daemon behind.
        done = run_git(repo, *command, hooks=True, timeout=FETCH_SECONDS)
    except GitTimeout:
        cause = f"it gave no answer in {FETCH_SECONDS:g} seconds."
    else:
        if not done.returncode:
            return os.fsdecode(done.stdout)
        cause = stderr_summary(done)
    raise GitError(f"The remote {remote} can't be read: {cause} Try `git fetch {remote}`. {_NO_TERMINAL}")
