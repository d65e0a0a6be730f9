"""The review page: the diff of a run, of a unit, or between two candidates."""

import posixpath
from collections.abc import Sequence
from typing import NamedTuple
from urllib.parse import urlencode

from abreast.serve.dashboard import paging
from abreast.serve.dashboard.site import NotHere, Visit
from abreast.views import changes
from abreast.views.diff import diff
from abreast.views.review import notes, outline, rows
from abreast.views.review.notes import Note
from abreast.views.review.outline import Entry

_FILES = 20
_FILES_IN_THE_TREE = 15 * _FILES
_VIEW_COOKIE = "abreast-view"


class Shown(NamedTuple):
    """A file on this page."""

    entry: Entry
    part: rows.Part
    extent: rows.Extent
    at_lines: dict[tuple[str, int | None], list[Note]]
    """By side and line."""
    above: list[Note]
    """The notes that have no line in this part."""


class Review:
    """`label` is the unit whose work the changes hold. Without one, they hold all that has merged."""

    def __init__(self, visit: Visit, found: Sequence[changes.Change], label: str | None = None) -> None:
        self._visit, self._query, state = visit, visit.request.query_params, visit.run.state
        self.changes = found
        merged = (unit for unit in state.plan.units if state.units[unit.label].commits)
        units = [state.plan.unit(label)] if label else list(merged)
        diffs = (visit.keep(diff(change)) for change in found)
        self.outline = outline.of(state, diffs, units, as_merged=not label)
        self.look_at = [line for unit in units for line in state.units[unit.label].look_at]
        self.headings = notes.HEADINGS
        self.is_split = self._query.get("view", visit.request.cookies.get(_VIEW_COOKIE)) == "split"
        self.find = self._query.get("find", "")
        entries, wanted = self.outline.entries, self.find.lower()
        entries = [entry for entry in entries if wanted in self.name(entry).lower()] if wanted else entries
        self.listing = paging.sliced(visit, entries, _FILES, holding=self._place_of_open_file(entries))
        self.files = [self._shown(entry) for entry in self.listing.items]
        start = (self.listing.first - 1) // _FILES_IN_THE_TREE * _FILES_IN_THE_TREE
        listed = entries[start : start + _FILES_IN_THE_TREE]
        self.listed = range(start, start + len(listed))
        self.tree = outline.tree((self.name(entry), entry) for entry in listed)
        self._pages = {id(entry): self.page_of(place) for place, entry in enumerate(listed, start)}

    def name(self, entry: Entry) -> str:
        """Its path, after its repository if there are several."""
        if len(self.changes) == 1:
            return entry.file.path
        repo = self._visit.run.repository_names[entry.diff.change.repo]
        return posixpath.join(repo.strip("/"), entry.file.path)

    def page_of(self, place: int) -> int:
        return place // _FILES + 1

    def address(self, **given: object) -> str:
        """Of this diff, as it is filtered and laid out."""
        kept = {name: self._query.get(name) for name in ("old", "view", "find")}
        return "?" + urlencode({name: value for name, value in (kept | given).items() if value})

    def link(self, entry: Entry, key: str) -> str:
        """To a file of the tree."""
        page = self._pages[id(entry)]
        return f"{'' if page == self.listing.page else self.address(page=page)}#file-{key}"

    def link_to_note(self, entry: Entry, note: Note) -> str:
        for shown in self.files:
            if shown.entry is entry and (note.side, note.line) in shown.at_lines:
                return f"#{entry.key}-{note.side}{note.line}"
            if shown.entry is entry and not note.line:
                return f"#file-{entry.key}"
        if note.line and note.side == "new":
            return f"{self.address(file=entry.key, line=note.line, find='')}#{entry.key}-new{note.line}"
        return f"{self.address(file=entry.key, find='')}#file-{entry.key}"

    def same_page(self, view: str) -> str:
        return "?" + urlencode({**self._query, "view": view})

    def _place_of_open_file(self, entries: Sequence[Entry]) -> int | None:
        if not (key := self._query.get("file")):
            return None
        for place, entry in enumerate(entries):
            if entry.key == key:
                return place
        raise NotHere("That file is not in this diff any more.")

    def _shown(self, entry: Entry) -> Shown:
        extent, number = rows.Extent(), self._visit.number
        if entry.key == self._query.get("file"):
            extent = rows.Extent(True, "whole" in self._query, number("part") or 1, number("line"))
        kept = frozenset(note.line for note in entry.notes if note.kind == "finding" and note.line)
        part = rows.of(entry.diff, entry.file, extent, kept)
        shown = Shown(entry, part, extent, {}, [])
        lines = part.lines() if entry.notes else set()
        for note in entry.notes:
            place = (note.side, note.line)
            (shown.at_lines.setdefault(place, []) if place in lines else shown.above).append(note)
        return shown
