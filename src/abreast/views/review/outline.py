"""The files of a diff in the order in which to read them, and as a tree."""

import os
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from abreast.plan.model import Unit
from abreast.runner.state.records import SEVERITIES, RunState, UnitRecord
from abreast.views.diff import Diff, File
from abreast.views.logs import key_of
from abreast.views.review import findings, notes, search
from abreast.views.review.caching import cached_for_commits
from abreast.views.review.notes import Note
from abreast.views.unit_detail import current_attempt

_RANKS = {kind: rank for rank, kind in enumerate(notes.HEADINGS)}
_DEEPEST = 30
"""Of the tree: far more than anyone can follow, and far less than Python can recurse."""


class Entry(NamedTuple):
    diff: Diff
    file: File
    notes: Sequence[Note] = ()

    @property
    def key(self) -> str:
        """Names the file in an address."""
        return key_of(os.path.join(self.diff.change.repo, self.file.path))

    @property
    def version(self) -> str:
        """Changes when either side of the file does."""
        return key_of(self.diff.version(self.file))


class Outline(NamedTuple):
    entries: list[Entry]
    """Those with notes come first."""
    elsewhere: list[Note]
    """What a reviewer says that is about none of its files."""
    is_searched: bool
    """Whether all of the diff was searched for tests and suppressions."""

    def notes_of(self, kind: str) -> list[tuple[Entry | None, Note]]:
        found: list[tuple[Entry | None, Note]] = []
        for entry in self.entries:
            if not entry.notes:
                break
            found += [(entry, note) for note in entry.notes if note.kind == kind]
        found += [(None, note) for note in self.elsewhere if note.kind == kind]
        return sorted(found, key=lambda each: (_rank(each[1]), not each[1].credit))


@dataclass
class Folder:
    name: str = ""
    children: dict[str, "Folder | Entry"] = field(default_factory=dict)
    """A folder's key ends in a slash, since a file of its name may be what it replaces."""


def of(state: RunState, diffs: Iterable[Diff], units: Sequence[Unit], *, as_merged: bool) -> Outline:
    """The diffs hold the work of `units`: as it has merged, or else as it is now."""
    first, rest, elsewhere, is_searched = [], [], [], True
    for diff in diffs:
        own = [unit for unit in units if unit.repo == diff.change.repo]
        recorded = [note for unit in own for note in _recorded(state.units[unit.label], diff, as_merged)]
        entries, found, is_all = _searched(diff, search.checks_of(state.plan, own))
        by_path = defaultdict(list)
        for note in sorted([*recorded, *found], key=_rank):
            by_path[note.path and os.path.normpath(note.path)].append(note)
        for entry in entries:
            if entry.file.path in by_path:
                first.append(entry._replace(notes=by_path.pop(entry.file.path)))
            else:
                rest.append(entry)
        elsewhere += [note for each in by_path.values() for note in each if note.credit]
        is_searched &= is_all
    first.sort(key=lambda entry: _rank(entry.notes[0]))
    return Outline(first + rest, elsewhere, is_searched)


def _recorded(record: UnitRecord, diff: Diff, as_merged: bool) -> Iterator[Note]:
    merged = (review for review in reversed(record.reviews) if review.work == record.merged_work)
    if review := next(merged, None) if as_merged else record.review:
        yield from findings.notes_of(review, record.label, diff)
    attempt = current_attempt(record)
    for path in attempt.unread.source if attempt else ():
        yield Note("unread", path, "no gate read it")


def _rank(note: Note) -> tuple[int, int]:
    return _RANKS[note.kind], SEVERITIES.index(note.severity) if note.severity else 0


@cached_for_commits(8)
def _searched(diff: Diff, checks: search.Checks) -> tuple[list[Entry], list[Note], bool]:
    files = diff.files()
    marked, is_all = search.changed_marks(diff, files)
    found = [*search.protected_files(diff, files, checks), *marked]
    return [Entry(diff, file) for file in files], found, is_all and len(files) <= search.MOST_FILES


def tree(entries: Iterable[tuple[str, Entry]]) -> Folder:
    """Of entries with their paths. A folder that holds only another is joined with it, as `a/b`."""
    root = Folder()
    for path, entry in sorted(entries, key=lambda each: each[0]):
        folders, _, last = path.rpartition("/")
        folder = root
        for name in folders.split("/", _DEEPEST) if folders else ():
            child = folder.children.setdefault(f"{name}/", Folder(name))
            assert isinstance(child, Folder)
            folder = child
        folder.children[last] = entry
    return _joined(root)


def _joined(folder: Folder) -> Folder:
    children = {key: _joined(c) if isinstance(c, Folder) else c for key, c in folder.children.items()}
    if folder.name and len(children) == 1 and isinstance(only := next(iter(children.values())), Folder):
        return Folder(f"{folder.name}/{only.name}", only.children)
    return Folder(folder.name, children)
