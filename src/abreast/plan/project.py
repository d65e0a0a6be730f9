"""What a project's own files say about how to install and test it."""

from collections.abc import Collection
from pathlib import Path

from abreast.git.command import ask
from abreast.plan.problems import Diagnostics

NODE_INSTALLS = {
    "pnpm-lock.yaml": "pnpm install --frozen-lockfile",
    "yarn.lock": "yarn install --frozen-lockfile",
    "bun.lock": "bun install --frozen-lockfile",
    "bun.lockb": "bun install --frozen-lockfile",
    "package-lock.json": "npm ci",
    "npm-shrinkwrap.json": "npm ci",
}


def node_install(files: Collection[str]) -> tuple[str, str] | None:
    """The Node lock file among `files`, and the command that installs from it."""
    for lock, command in NODE_INSTALLS.items():
        if lock in files:
            is_yarn_2 = lock == "yarn.lock" and ".yarnrc.yml" in files
            return lock, "yarn install --immutable" if is_yarn_2 else command
    return None


def detected_setup(root: Path, commit: str, diagnostics: Diagnostics) -> dict[str, object]:
    """The `setup` key that the commit's lock file calls for, if it has one."""
    files = ask(root, "ls-tree", "-z", "--name-only", "--end-of-options", commit) or ""
    if not (found := node_install(files.split("\0"))):
        return {}
    diagnostics.note(f"Setup is `{found[1]}`, because of {found[0]}. Use --setup for another command.")
    return {"setup": found[1]}
