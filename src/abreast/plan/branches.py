"""Branches that were made elsewhere: the commit that each stands for, and the base to verify them on."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path

from msgspec.structs import replace

from abreast.errors import InvalidInput
from abreast.git import refs, remotes
from abreast.git.command import ask
from abreast.git.names import branch_first, branch_names, commit_of, full_name, resolve
from abreast.plan.problems import Diagnostics, nearest, quoted
from abreast.plan.units import Draft


def pin_branches(root: Path, base: str, drafts: list[Draft], diagnostics: Diagnostics) -> None:
    for draft in drafts:
        if not (name := draft.unit.branch):
            continue
        line = draft.entry.line_of("branch")
        if not (commit := resolve(root, name)):
            diagnostics.problem(
                line, f"{quoted(name)} is not a branch, tag or commit in {root}.", _advice(root, name)
            )
        elif not ask(root, "merge-base", base, commit):
            diagnostics.problem(
                line,
                f"{quoted(name)} has no history in common with the base.",
                "Check both names. In a shallow clone, run `git fetch --unshallow`, or check out with"
                " `fetch-depth: 0`.",
            )
        draft.unit = replace(draft.unit, branch_commit=commit)


def _advice(root: Path, name: str) -> str:
    names = branch_names(root)
    near = next((other for other in names if other.endswith(f"/{name}")), None) or nearest(name, names)
    fetch = "If it is on a remote, run `git fetch` first."
    return f"Did you mean {quoted(near)}? {fetch}" if near else fetch


def default_base(root: Path, names: Sequence[str]) -> str | None:
    """HEAD, or the main branch if HEAD is among the work to verify: work must not set its own rules."""
    commits = {
        full_name(root, ref) or ref: commit_of(root, ref)
        for name in names
        for ref in [branch_first(root, name)]
    }
    head, current = commit_of(root, "HEAD"), ask(root, "symbolic-ref", "--quiet", "HEAD")
    if not head:
        return "HEAD"

    def is_checked_out(ref: str, commit: str) -> bool:
        # A local copy may be ahead or behind, and CI checks out a merge with the branch.
        is_copy = not current or ref.endswith(current.removeprefix("refs/heads"))
        is_related = is_copy and (
            refs.is_ancestor(root, head, commit) or refs.is_ancestor(root, commit, head)
        )
        return commit == head or is_related

    if not any(commit and is_checked_out(ref, commit) for ref, commit in commits.items()):
        return "HEAD"
    main = next(
        (name for name in _main_branches(root) if full_name(root, branch_first(root, name)) not in commits),
        None,
    )
    is_on_main = (
        main and head not in commits.values() and refs.is_ancestor(root, head, branch_first(root, main))
    )
    return "HEAD" if is_on_main else main


def _main_branches(root: Path) -> Iterator[str]:
    """Those that exist, the likeliest first."""
    remote = "origin"
    with suppress(InvalidInput):
        remote = remotes.of_branch(root, None).upstream
    if default := ask(root, "symbolic-ref", "--quiet", f"refs/remotes/{remote}/HEAD"):
        name = default.removeprefix(f"refs/remotes/{remote}/")
        theirs, ours = commit_of(root, default), commit_of(root, f"refs/heads/{name}")
        # The local one can be landed on, so it is the better base unless it is behind.
        if theirs and ours and refs.is_ancestor(root, theirs, ours):
            yield name
        if theirs:
            yield f"{remote}/{name}"
    for prefix, shown in (("refs/heads/", ""), (f"refs/remotes/{remote}/", f"{remote}/")):
        yield from (shown + name for name in ("main", "master") if commit_of(root, prefix + name))
