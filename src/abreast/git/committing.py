"""Makes a commit under the user's own rules: their commit-msg hook, and their signing key."""

import os
import tempfile
from collections.abc import Sequence
from pathlib import Path

from abreast.git import trees
from abreast.git.command import GitError, GitTimeout, ask, git_bytes, run_git, stderr_summary
from abreast.text import one_line

HOOK_SECONDS = 60
SIGNER_SECONDS = 30
_TO_SIGN = (
    "If the key needs a passphrase, unlock it first, with `ssh-add` or by signing once with gpg."
    " `git commit-tree -S -m test HEAD^{tree}` shows whether signing works."
)


class MessageRefused(GitError):
    code = "message_refused"


def wants_signature(repo: Path) -> bool:
    return ask(repo, "config", "--type=bool", "commit.gpgSign") == "true"


def message_of(repo: Path, commit: str) -> str:
    stored = git_bytes(repo, "cat-file", "commit", commit)
    return stored.partition(b"\n\n")[2].decode(errors="replace")


def through_hook(repo: Path, message: str) -> str:
    """The message as the commit-msg hook leaves it, if there is one."""
    with tempfile.TemporaryDirectory(prefix="abreast-") as folder:
        (file := Path(folder, "COMMIT_EDITMSG")).write_text(message, "utf-8", "replace")
        command = ("hook", "run", "--ignore-missing", "commit-msg", "--", str(file))
        try:
            done = run_git(repo, *command, env={"GIT_EDITOR": ":"}, hooks=True, timeout=HOOK_SECONDS)
        except GitTimeout:
            raise GitError(
                f"The commit-msg hook of {repo} did not end within {HOOK_SECONDS:g} seconds."
                " It has no terminal here, so it must not ask for anything."
            ) from None
        if done.returncode:
            subject = one_line(message.partition("\n")[0])
            raise MessageRefused(f"Your commit-msg hook refused “{subject}”: {stderr_summary(done)}")
        return file.read_text("utf-8", "replace")


def commit(repo: Path, tree: str, parents: Sequence[str], message: str, *, signed: bool) -> str:
    if not signed:
        return trees.commit(repo, tree, parents, message)
    options = [word for parent in parents for word in ("-p", parent)]
    command = ("-c", "i18n.commitEncoding=UTF-8", "commit-tree", "-S", *options, tree)
    text, env = message.encode(errors="replace"), trees.identity(repo)
    try:
        # As for a hook, since a signer may leave its agent behind.
        done = run_git(repo, *command, stdin=text, env=env, hooks=True, timeout=SIGNER_SECONDS)
    except GitTimeout:
        raise GitError(
            f"Your git config asks for signed commits, and the signer gave no answer in {SIGNER_SECONDS:g}"
            f" seconds. {_TO_SIGN}"
        ) from None
    if done.returncode:
        raise GitError(
            f"Your git config asks for signed commits, and signing failed: {stderr_summary(done)} {_TO_SIGN}"
        )
    return os.fsdecode(done.stdout).strip()
