"""Sorts a unit's changes into protected and not, and builds trees with and without the protected ones."""

import copy
import os
from collections.abc import Sequence
from functools import cached_property, reduce
from pathlib import Path, PurePosixPath

from abreast.git import editing, trees
from abreast.git.command import git_list
from abreast.git.trees import Change, Entry
from abreast.globs import Scope
from abreast.protect import defaults, keys, lines
from abreast.protect.files import Files
from abreast.protect.scripts import Reach, named_outright
from abreast.protect.undoing import keys_to_undo, undone


class Protection:
    """`base` and `work` are commits. `patterns` replace the default list, unless they are None.

    `commands` are the gates and `proves`. Only objects are written: no index, checkout or ref changes.
    """

    def __init__(
        self, repo: Path, base: str, work: str, patterns: Sequence[str] | None, commands: Sequence[str]
    ):
        self._repo, self._base, self._work, self._commands = repo, base, work, commands
        self._whole: list[Change] = []
        """Changes to files that are protected as a whole."""
        self._mixed: list[tuple[Change, keys.Format, list[keys.Key]]] = []
        """Changes to files of which only some keys are, with those of them that changed."""
        self._subjects: list[Change] = []
        """Changes to code under test that a command runs. A gate must not rest on them; `proves` may."""
        self._configuration: set[str] = set()
        self._harnesses: set[str] = set()
        """Scripts that only a command which names them runs, so that they cannot reach other tests."""
        self._links: dict[str, str] = {}

        changes = trees.changes(repo, base, work)
        if patterns is not None:
            scope = Scope(patterns)
            self._whole = [change for change in changes if scope.covers(change.path)]
        elif changes:
            self._sort_by_default(changes, commands)

    @cached_property
    def tampered(self) -> list[str]:
        """Protected files that the unit changed or deleted, and configuration that it added."""
        paths = {change.path for change in (*self._whole, *self._subjects) if change.old}
        paths |= {change.path for change, _, _ in self._mixed} | self._configuration
        if added := {change.path for change in self._whole} - paths:
            reaching = ("--diff-filter=A", "--text", f"-G{defaults.REACHES_OTHER_TESTS}")
            found = {change.path for change in trees.changes(self._repo, self._base, self._work, *reaching)}
            paths |= (added & found) - self._harnesses
            paths |= {path for path in added if defaults.is_configuration(path) or keys.format_of(path)}
        return sorted(paths)

    @property
    def paths(self) -> set[str]:
        """Protected files that the unit touched, new tests included."""
        return {change.path for change in (*self._whole, *(change for change, _, _ in self._mixed))}

    @property
    def alters_tests(self) -> bool:
        """Whether it tampered with more than code under test that a command runs."""
        return len(self.tampered) > len(self._subjects)

    @cached_property
    def only_adds_tests(self) -> bool:
        """Whether all that it tampered with is files of tests that gained plain new ones."""
        grown = {
            path: (old, new)
            for path, old, new in self._whole
            if old
            and new
            and old.is_file
            and old.mode == new.mode
            and defaults.CODE.search(path)
            and self._is_test(path)
        }
        return all(
            path in grown and lines.only_adds_tests(*map(self._content, grown[path]))
            for path in self.tampered
        )

    def less(self, permission: bool | Sequence[str]) -> "Protection":
        """Without the changes that `changes_tests` permits."""
        permits = self._is_test if permission is True else Scope(permission or ()).covers
        rest = copy.copy(self)
        rest._whole = [change for change in self._whole if not permits(change.path)]
        rest._mixed = [mixed for mixed in self._mixed if not permits(mixed[0].path)]
        rest._subjects = [change for change in self._subjects if not permits(change.path)]
        rest.tampered = [path for path in self.tampered if not permits(path)]
        vars(rest).pop("only_adds_tests", None)
        return rest

    def tests_only(self) -> str:
        """The base's tree, with the unit's changes to protected paths and nothing else."""
        edits = {change.path: change.new for change in self._whole}
        for change, form, changed in self._mixed:
            edits[change.path] = self._graft(form, changed, change.old, change.new)
        return editing.edited(self._repo, self._base, edits)

    def harness_changed(self, command: str) -> list[str]:
        """Protected files that `command` names outright, in which the unit changed or removed lines."""
        named = named_outright(command)
        named |= {target for link, target in self._links.items() if link in named}
        touched = (*self._whole, *(change for change, _, _ in self._mixed))
        return sorted(change.path for change in touched if change.path in named and self._lost_lines(change))

    def _is_test(self, path: str) -> bool:
        """Whether a protected file is a test or its data, and neither configuration nor a gate's script."""
        reach = self._reach_on_base
        if path in self._configuration or _configures(path, reach) or path in reach.subjects:
            return False
        if keys.format_of(path) and not defaults.is_test(path):
            return False
        if path in reach.scripts:
            return defaults.is_test(PurePosixPath(path).name, reach.tools)
        return True

    def _undo(self, entries: "_Entries", subjects: bool) -> None:
        changes = (*self._whole, *(self._subjects if subjects else ()))
        is_gone = any(change.new and not entries[change.path] for change in changes)
        moved = entries.moved_since(self._work) if is_gone else {}
        for path, old, new in changes:
            path = moved.get(path, path)
            latest = entries[path]
            if latest == new or not old:
                entries[path] = old
            elif new and latest and old.is_file and new.is_file and latest.is_file:
                text = undone(*map(self._content, (old, new, latest)))
                entries[path] = Entry(old.mode, trees.store(self._repo, text))
        for change, form, changed in self._mixed:
            latest = entries[change.path]
            before, after, now = (self._parse(form, entry) for entry in (change.old, change.new, latest))
            unchanged_since = [inner for key in changed for inner in keys_to_undo(key, before, after, now)]
            entries[change.path] = (
                self._graft(form, unchanged_since, latest, change.old) if latest else change.old
            )

    @cached_property
    def _reach_on_base(self) -> Reach:
        reach = self._reach(self._base, self._commands)
        self._follow_configuration_links(reach)
        return reach

    def _lost_lines(self, change: Change) -> bool:
        old, new = change.old, change.new
        if not (old and new and old.is_file and new.is_file):
            return old is not None
        return not lines.only_grew(self._content(old), self._content(new))

    def _sort_by_default(self, changes: list[Change], commands: Sequence[str]) -> None:
        on_base, on_work = self._reach_on_base, self._reach(self._work, commands)
        self._harnesses = {path for path in on_base.scripts | on_work.scripts if not defaults.is_test(path)}
        for change in changes:
            path, form = change.path, keys.format_of(change.path)
            # The unit's own package.json may lead to a new harness, but must not have its source put back.
            reaches = [on_base] if change.old else [on_base, on_work]
            if form and not defaults.is_test(path):
                self._sort_mixed(change, form)
            elif self._is_configuration(change, reaches):
                self._whole.append(change)
                self._configuration.add(path)
            elif any(reach.is_test(path) or reach.is_script(path) for reach in reaches):
                self._whole.append(change)
            elif change.old and path in on_base.subjects:
                self._subjects.append(change)
        self._configuration |= self._shadows(changes)

    def _shadows(self, changes: list[Change]) -> set[str]:
        """New modules beside the tests, which Python would import in place of code that the unit changed."""
        protected = {change.path for change in self._whole}
        code = [PurePosixPath(c.path) for c in changes if c.path.endswith(".py") and c.path not in protected]
        names = {name for path in code for name in path.with_suffix("").parts}
        added = [PurePosixPath(change.path) for change in self._whole if not change.old]
        return {str(path) for path in added if path.suffix == ".py" and path.stem in names}

    def _follow_configuration_links(self, on_base: Reach) -> None:
        files = Files(self._repo, self._base)
        for link in trees.entries_of_mode(self._repo, self._base, trees.LINK):
            if _configures(link, on_base):
                files.read(link)
        on_base.configuration.update(files.links.values())

    def _reach(self, commit: str, commands: Sequence[str]) -> Reach:
        files = Files(self._repo, commit)
        reach = Reach(commands, files.read, files.exists)
        reach.scripts |= {target for link, target in files.links.items() if link in reach.scripts}
        self._links = files.links | self._links
        return reach

    def _is_configuration(self, change: Change, reaches: list[Reach]) -> bool:
        path = change.path
        if defaults.is_vite_configuration(path):
            return any(defaults.VITEST_SETTINGS.search(self._content(e)) for e in (change.old, change.new))
        return any(_configures(path, reach) for reach in reaches)

    def _sort_mixed(self, change: Change, form: keys.Format) -> None:
        old, new = self._parse(form, change.old), self._parse(form, change.new)
        if old is None or new is None:
            # What cannot be read cannot be vouched for.
            self._whole.append(change)
        elif changed := form.differing(old, new):
            self._mixed.append((change, form, changed))

    def _graft(
        self, form: keys.Format, changed: list[keys.Key], target: Entry | None, source: Entry | None
    ) -> Entry | None:
        """The file `target`, with the changed keys as in `source`."""
        into, origin = self._parse(form, target), self._parse(form, source)
        if into is None or origin is None:
            return source
        document = reduce(lambda result, key: keys.grafted(result, origin, key), changed, into)
        if document == origin:
            return source
        text = form.dump(document, os.fsdecode(self._content(target or source)))
        return Entry(trees.FILE, trees.store(self._repo, text.encode(errors="backslashreplace")))

    def _parse(self, form: keys.Format, entry: Entry | None) -> keys.Document | None:
        if entry is None:
            return {}
        return form.parse(self._content(entry)) if entry.is_file else None

    def _content(self, entry: Entry | None) -> bytes:
        return trees.content(self._repo, entry) if entry and entry.is_file else b""


def restored(protections: Sequence[Protection], commit: str, *, subjects: bool = False) -> str:
    """The tree of `commit` without these protected changes, which were made in this order. Other edits stay.

    New tests go too: one may rest on a fixture that is put back, or may hide an old test's failure.
    `subjects` puts back code under test that a command runs. Old tests would pass on old code whatever a unit
    broke, so that is only for units that altered no tests.
    """
    first = protections[0]
    entries = _Entries(first._repo, first._base, commit)
    for protection in reversed(protections):
        protection._undo(entries, subjects)
    return entries.tree()


class _Entries(dict[str, Entry | None]):
    """The files of a commit. Those that differ from `base` are read at once, and others when asked for."""

    def __init__(self, repo: Path, base: str, commit: str) -> None:
        super().__init__((change.path, change.new) for change in trees.changes(repo, base, commit))
        self._repo, self._commit, self._committed = repo, commit, dict(self)

    def tree(self) -> str:
        edits = {path: entry for path, entry in self.items() if entry != self._committed.get(path, ...)}
        return editing.edited(self._repo, self._commit, edits)

    def moved_since(self, commit: str) -> dict[str, str]:
        """New paths, by old ones."""
        options = ("-r", "-z", "--find-renames", "--diff-filter=R", "--name-status")
        fields = git_list(self._repo, "diff-tree", *options, commit, self.tree())
        return dict(zip(fields[1::3], fields[2::3], strict=True))

    def __missing__(self, path: str) -> Entry | None:
        return trees.entry_at(self._repo, self._commit, path)


def _configures(path: str, reach: Reach) -> bool:
    return (
        reach.configures(path) or defaults.is_configuration(path) or defaults.is_task_file(path, reach.tools)
    )
