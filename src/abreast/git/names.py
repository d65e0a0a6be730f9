"""What a name that the user typed stands for: a branch, a tag or a commit."""

from pathlib import Path

from abreast.git import refs
from abreast.git.command import ask, git


def branch_first(repo: Path, name: str) -> str:
    """Git prefers a tag to a branch of the same name, but only a branch can be landed on."""
    is_branch = name != "HEAD" and refs.exists(repo, f"refs/heads/{name}")
    return f"refs/heads/{name}" if is_branch else name


def commit_of(repo: Path, name: str) -> str | None:
    found = ask(repo, "rev-parse", "--verify", "--quiet", "--end-of-options", name + "^{commit}")
    return found if found and found.isalnum() else None


def resolve(repo: Path, name: str) -> str | None:
    """Its commit, taking a branch before a tag."""
    return commit_of(repo, branch_first(repo, name))


def full_name(repo: Path, name: str) -> str:
    """Such as refs/heads/main. Empty for what is no ref."""
    return ask(repo, "rev-parse", "--verify", "--symbolic-full-name", "--end-of-options", name) or ""


def branch_names(repo: Path) -> list[str]:
    """Local and remote, with abreast's own last."""
    listed = git(repo, "for-each-ref", "--format=%(refname:short)", "refs/heads", "refs/remotes")
    return sorted(listed.split(), key=lambda branch: branch.startswith("abreast/"))
