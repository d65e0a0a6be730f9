"""Whether a change has reached a branch in other commits, as after a squash or a rebase."""

from collections.abc import Sequence
from pathlib import Path

from abreast.git import merging, refs, trees
from abreast.git.command import git

_MAX_COMMITS = 50
_MAX_PATHS = 100


def has_received(
    repo: Path, tip: str, old: str, new: str, *, since: str | None, via: Sequence[str] = ()
) -> bool:
    """Whether all that changed from `old` to `new` is in `tip`, or was in a commit of it after `since`.

    `via` are the states on the way. What they have and `new` has taken back must be gone too.
    """
    if refs.is_ancestor(repo, new, tip):
        return True
    if not trees.changes(repo, old, new):
        return False
    commits = [tip]
    if since:
        # Later commits may have changed the same lines again, so those nearest to the landing are tried too.
        changes = (change for state in (old, *via) for change in trees.changes(repo, state, new))
        paths = list(dict.fromkeys(change.path for change in changes))[:_MAX_PATHS]
        later = git(repo, "rev-list", "--first-parent", f"{since}..{tip}", "--", *paths).split()
        commits = list(dict.fromkeys(later[:1] + later[-_MAX_COMMITS:]))
    for at, commit in enumerate(commits):
        if all(_already_has(repo, commit, state, new) for state in (old, *via)):
            # Unless a newer commit brought one of those states back: then the undoing has not landed.
            return not any(
                _already_has(repo, newer, new, state) and _already_has(repo, newer, old, state)
                for newer in commits[:at]
                for state in via
            )
    return False


def _already_has(repo: Path, commit: str, old: str, new: str) -> bool:
    # Both ways round, since a merge driver may simply keep one side.
    unchanged = merging.Merge(trees.tree_of(repo, commit), [])
    if any(merging.merge(repo, old, *sides) != unchanged for sides in ((commit, new), (new, commit))):
        return False
    # `merge=union` also keeps a line that one side has removed.
    settled = merging.merge(repo, old, commit, new, with_attributes=False).conflicts
    return not any(
        (_lines(repo, old, path) - _lines(repo, new, path)) & _lines(repo, commit, path) for path in settled
    )


def _lines(repo: Path, commit: str, path: str) -> set[bytes]:
    entry = trees.entry_at(repo, commit, path)
    return set(trees.content(repo, entry).splitlines()) if entry and entry.is_file else set()
