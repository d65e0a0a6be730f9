"""Runs git so that the user's environment and settings cannot change the answer."""

import os
import re
import signal
import stat
import subprocess
import time
from collections.abc import Mapping, Sequence
from contextlib import suppress
from functools import cache
from pathlib import Path
from tempfile import TemporaryFile
from typing import IO

from abreast import flock, shortage
from abreast.errors import AbreastError, InvalidInput
from abreast.text import one_line

# What `git rev-parse --local-env-vars` lists, less the settings: a hook leaks these, and they beat `-C`.
_REPOSITORY_VARIABLES = frozenset(
    {
        "GIT_ALTERNATE_OBJECT_DIRECTORIES",
        "GIT_COMMON_DIR",
        "GIT_CONFIG",
        "GIT_CONFIG_PARAMETERS",
        "GIT_DIR",
        "GIT_GRAFT_FILE",
        "GIT_IMPLICIT_WORK_TREE",
        "GIT_INDEX_FILE",
        "GIT_INTERNAL_SUPER_PREFIX",
        "GIT_NO_REPLACE_OBJECTS",
        "GIT_OBJECT_DIRECTORY",
        "GIT_PREFIX",
        "GIT_REPLACE_REF_BASE",
        "GIT_SHALLOW_FILE",
        "GIT_WORK_TREE",
    }
)
_SETTINGS = (
    "color.ui=false",
    "core.fsmonitor=false",
    "core.quotePath=false",
    "core.safecrlf=false",
    "gc.auto=0",
    "log.showSignature=false",
    "maintenance.auto=false",
    "reftable.lockTimeout=10000",  # All refs share one lock there, for which git waits only 100 ms.
    "status.showUntrackedFiles=normal",  # Unlike the option, this reaches into submodules.
    "submodule.recurse=false",
)
_FIXED_VARIABLES = {
    "GIT_NO_REPLACE_OBJECTS": "1",
    "GIT_OPTIONAL_LOCKS": "0",
    "GIT_TERMINAL_PROMPT": "0",
}
_NOT_FOR_HOOKS = {"GIT_LITERAL_PATHSPECS": "1", "LC_ALL": "C"}
_DEFAULT_SECONDS = 600
_GRACE_SECONDS = 1
OFFLINE = {"GIT_ALLOW_PROTOCOL": "none"}
"""For a repository that someone else configured: to fetch a missing object, git would run their program."""
PRIVATE_FOLDERS = "git"
"""In abreast's own folder. Each worktree has a folder there, with its private git folder inside."""


class GitError(AbreastError):
    code = "git_error"


class GitKilled(GitError):
    """Git gave no answer, so this says nothing about the repository."""


class GitTimeout(GitKilled):
    """Git and all that it had started have been ended."""


def clean_environment() -> dict[str, str]:
    """This process's environment, without what would point git at another repository."""
    return {name: value for name, value in os.environ.items() if name not in _REPOSITORY_VARIABLES}


def run_git(
    folder: Path,
    *arguments: str,
    stdin: bytes | IO[bytes] = b"",
    env: Mapping[str, str] | None = None,
    stdout: int = subprocess.PIPE,
    hooks: bool = False,
    timeout: float | None = None,
) -> subprocess.CompletedProcess[bytes]:
    """Run git in `folder`, whatever its exit code. The repository's hooks run only if asked for."""
    settings = _SETTINGS if hooks else (*_SETTINGS, f"core.hooksPath={os.devnull}")
    options = [word for setting in settings for word in ("-c", setting)]
    fixed = _FIXED_VARIABLES if hooks else _FIXED_VARIABLES | _NOT_FOR_HOOKS
    # A pager waits for the user, so it gets no time limit.
    is_paged = stdout >= 0 and not stat.S_ISREG(os.fstat(stdout).st_mode)
    seconds = None if is_paged else timeout or _time_limit()

    def run(stderr: int, locks: Sequence[int]) -> subprocess.CompletedProcess[bytes]:
        try:
            process = subprocess.Popen(
                ["git", "-C", str(folder), *options, *arguments],
                stdin=subprocess.PIPE if isinstance(stdin, bytes) else stdin,
                stdout=stdout,
                stderr=stderr,
                env={**clean_environment(), **fixed, **(env or {})},
                # Ctrl-C is for the runner, which finishes the step that git is part of. And without a
                # terminal, an ssh that would ask for a passphrase fails, where it would wait for ever.
                start_new_session=True,
                pass_fds=locks,
            )
        except FileNotFoundError:
            raise GitError("git is not on the PATH. Install git 2.38 or later.") from None
        with process:
            try:
                output = process.communicate(stdin if isinstance(stdin, bytes) else None, seconds)
            except subprocess.TimeoutExpired:
                raise GitTimeout(
                    f"`git {_verb(arguments)}` did not end within {seconds:g} seconds in {folder}. Look for a"
                    " filter, hook, remote or disk that hangs, or allow more with ABREAST_GIT_SECONDS."
                ) from None
            finally:
                if process.returncode is None:
                    _end_group(process.pid)
        return subprocess.CompletedProcess(process.args, process.returncode, *output)

    if not hooks:
        done = run(subprocess.PIPE, flock.INHERITED.get())
        # Many callers take a failure for "no". A reader that has seen enough causes SIGPIPE.
        if done.returncode < 0 and done.returncode != -signal.SIGPIPE:
            raise GitKilled(
                f"`git {_verb(arguments)}` was ended by signal {-done.returncode} in {folder}."
                " The machine may have run out of memory."
            )
        if done.returncode:
            shortage.require_processes(os.fsdecode(done.stderr[-2_000:]))  # Raises if git could not fork.
        return done
    # A hook may leave a daemon behind, which would keep those locks and that pipe open for ever.
    with TemporaryFile() as errors:
        done = run(errors.fileno(), ())
        errors.seek(0)
        done.stderr = errors.read()
    return done


def _time_limit() -> int:
    given = os.environ.get("ABREAST_GIT_SECONDS") or str(_DEFAULT_SECONDS)
    if not re.fullmatch(r"[1-9][0-9]{0,5}", given):
        raise InvalidInput("Set ABREAST_GIT_SECONDS to a whole number of seconds, from 1 to 999999.")
    return int(given)


def _end_group(leader: int) -> None:
    """The leader has not been waited for, so its id is still its own."""
    with suppress(PermissionError, ProcessLookupError):  # macOS raises the first for zombies.
        os.killpg(leader, signal.SIGTERM)  # On this one, git removes its lock files.
        try:
            time.sleep(_GRACE_SECONDS)
        finally:
            os.killpg(leader, signal.SIGKILL)


def _verb(arguments: Sequence[str]) -> str:
    return next((word for word in arguments if not word.startswith("-") and "=" not in word), "")


def failure(done: subprocess.CompletedProcess[bytes], folder: Path, verb: str) -> GitError:
    return GitError(f"`git {verb}` failed in {folder}: {one_line(os.fsdecode(done.stderr), 400)}")


def stderr_summary(done: subprocess.CompletedProcess[bytes]) -> str:
    """The end of what a hook, a signer or a remote said, as a sentence."""
    lines = [line for line in os.fsdecode(done.stderr).splitlines() if not line.startswith("hint:")]
    said = one_line(" ".join(lines)[-800:], 800) or f"it exited with {done.returncode}"
    return said.rstrip(".") + "."


def git_bytes(
    folder: Path,
    *arguments: str,
    stdin: bytes | IO[bytes] = b"",
    env: Mapping[str, str] | None = None,
    hooks: bool = False,
) -> bytes:
    done = run_git(folder, *arguments, stdin=stdin, env=env, hooks=hooks)
    if done.returncode:
        raise failure(done, folder, _verb(arguments))
    return done.stdout


def git(
    folder: Path,
    *arguments: str,
    stdin: bytes | IO[bytes] = b"",
    env: Mapping[str, str] | None = None,
    hooks: bool = False,
) -> str:
    """Git's output without its last line feed. Raises GitError unless git succeeds."""
    return os.fsdecode(git_bytes(folder, *arguments, stdin=stdin, env=env, hooks=hooks)).removesuffix("\n")


def git_list(
    folder: Path, *arguments: str, stdin: bytes = b"", env: Mapping[str, str] | None = None
) -> list[str]:
    """The entries of a command that was given `-z`."""
    return git(folder, *arguments, stdin=stdin, env=env).split("\0")[:-1]


def ask(folder: Path, *arguments: str, env: Mapping[str, str] | None = None) -> str | None:
    """Git's output, or None if it fails. For queries where failure means no."""
    done = run_git(folder, *arguments, env=env)
    return None if done.returncode else os.fsdecode(done.stdout).removesuffix("\n")


def read_in(git_dir: Path, *arguments: str) -> str | None:
    """Ask about the refs of a git folder that is not trusted. Only for commands that touch no file."""
    # Without paranoia, git passes over a ref whose commit the user has pruned.
    return ask(Path("/"), f"--git-dir={git_dir}", *arguments, env=OFFLINE | {"GIT_REF_PARANOIA": "0"})


def common_dir(folder: Path) -> Path | None:
    """The user's git folder for the repository around `folder`, from any of its worktrees or ours."""
    found = _nearest_git_folder(folder)
    return found and _users_git_folder(found)


@cache
def git_folder(repo: Path) -> Path:
    """The one with the checkout's refs and objects."""
    if folder := _nearest_git_folder(repo):
        return folder
    raise GitError(f"Git no longer takes {repo} for a repository. See what `git status` says there.")


def own_folder(repo: Path) -> Path:
    """Where abreast keeps its files for the repository."""
    return _users_git_folder(git_folder(repo)) / "abreast"


def is_private(git_dir: Path) -> bool:
    return git_dir.name == "git" and git_dir.parts[-4:-2] == ("abreast", PRIVATE_FOLDERS)


def _users_git_folder(git_dir: Path) -> Path:
    return git_dir.parents[3] if is_private(git_dir) else git_dir


def _nearest_git_folder(folder: Path) -> Path | None:
    found = ask(folder, "rev-parse", "--path-format=absolute", "--git-common-dir")
    return Path(found) if found else None


def top_level(folder: Path) -> Path | None:
    """The root of the checkout around `folder`."""
    found = ask(folder, "rev-parse", "--show-toplevel")
    return Path(found) if found else None
