"""Evidence that the gates saw a change: which of its files they read."""

from collections.abc import Mapping
from pathlib import Path

from abreast.git import trees
from abreast.runner.checks.marks import is_source
from abreast.runner.state.records import Failure, RunState, Unread, Verdict, printable_paths
from abreast.text import some

_EMPTY_BLOBS = (
    "e69de29bb2d1d6434b8b29ae775ad8c2e48c5391",
    "473a0f4c3be8a93681a267e3b1e9a7dcda1185436fe141f7749120a303721813",
)
"""The ids of a file with nothing to read, under SHA-1 and SHA-256."""
_ADVICE = (
    "Remove the link, variable or path that points to your checkout, and verify again with --retry. If no"
    " gate is meant to read those files, use --accept. With the sandbox this can't happen: see"
    " `abreast doctor`."
)


class ChangedFiles:
    """Those of a batch. `commits` has each unit's commit, or None if it changed nothing."""

    def __init__(self, state: RunState, repo: str, commits: Mapping[str, str | None]) -> None:
        self._state, self._repo = state, Path(repo)
        self._new = {label: self._files(own) for label, own in commits.items() if own}
        self._whole: dict[str, dict[str, bool]] = {}
        """With what each merged before a revision. By path, whether it is source."""
        for label, new in self._new.items():
            earlier = (each for old in state.units[label].commits for each in self._files(old).items())
            self._whole[label] = dict(earlier) | new
        self.paths = tuple(sorted({path for files in self._whole.values() for path in files}))

    def judged(self, verdict: Verdict) -> Verdict:
        """With what went unread, and a failure if the gates may have read the checkout in its place."""
        if verdict.failure or not verdict.checks:
            return verdict
        missed = {path for path, was_read in verdict.read.items() if not was_read}
        unknown = {path for path, was_read in verdict.read.items() if was_read is None}
        unread, failure = {}, None
        for label, files in self._whole.items():
            paths = sorted(files.keys() & missed - unknown, key=lambda path: (not files[path], path))
            unread[label] = Unread(
                printable_paths(paths), printable_paths(path for path in paths if files[path])
            )
            reached = {lead.place for lead in verdict.leads}
            doubtful = [
                p for p, source in self._new[label].items() if p in missed and (source or p in reached)
            ]
            if doubtful and verdict.leads and "unread" not in self._state.units[label].accepted:
                failure = failure or _held(doubtful, verdict, is_known=not unknown)
        return verdict._replace(unread=unread, failure=failure)

    def _files(self, commit: str) -> dict[str, bool]:
        return {
            path: is_source(path) or new.mode == trees.EXECUTABLE
            for path, _, new in trees.changes(self._repo, f"{commit}^", commit)
            if new and new.mode in (trees.FILE, trees.EXECUTABLE) and new.id not in _EMPTY_BLOBS
        }


def _held(paths: list[str], verdict: Verdict, *, is_known: bool) -> Failure:
    def is_aside(place: str) -> bool:
        return not any(Path(path).is_relative_to(place) for path in paths)

    first, *others = map(str, sorted(verdict.leads, key=lambda lead: is_aside(lead.place)))
    seen = "no gate read" if is_known else "this file system does not show whether a gate read"
    why = f"{seen} {some(paths)}, and {first}, so the gates may have tested the code there"
    return Failure("unread", why, advice=_ADVICE, details=tuple(others[:5]))
