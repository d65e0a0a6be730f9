"""What a reviewer should see in a change that passed its gates: all that may have weakened them."""

from collections import Counter
from collections.abc import Callable, Hashable, Iterator, Sequence
from io import BytesIO
from pathlib import Path

from abreast.git import trees
from abreast.git.command import GitError, git, git_bytes
from abreast.git.trees import Change
from abreast.plan.model import SETTINGS_FILE
from abreast.protect import Protection
from abreast.protect.lines import only_grew
from abreast.runner import merge
from abreast.runner.checks.marks import Mark, Marks, is_source, marks_in
from abreast.runner.checks.suites import merged_units, suite_for
from abreast.runner.state.records import RunState
from abreast.text import count, one_line, some

_MAX_FILE_BYTES = 2**20
_MAX_BYTES = 2**24
_SHOWN = 5


def look_at_unit(state: RunState, label: str, commit: str) -> tuple[str, ...]:
    """Of all the unit's commits, with this one. It has passed, so this must not stop it."""
    unit, commits = state.plan.unit(label), (*state.units[label].commits, commit)
    try:
        gates = suite_for(state.plan, [*merged_units(state, unit.repo), unit]).gates
        old, new, _ = merge.as_one_change(state.plan, Path(unit.repo), commits, settle=True)
        return look_at(Path(unit.repo), old, new, unit.protect, [gate.command for gate in gates])
    except (GitError, OSError, ValueError) as error:
        return (one_line(f"Its changes to tests could not be listed, so read its diff: {error}", 500),)


def look_at(
    repo: Path, old: str, new: str, patterns: Sequence[str] | None, commands: Sequence[str]
) -> tuple[str, ...]:
    """At most six lines on the change between two commits. The other arguments are those of Protection."""
    protected = set(Protection(repo, old, new, patterns, commands).tampered)
    everything = trees.changes(repo, old, new)
    changes = [change for change in everything if change.path in protected or is_source(change.path)]
    changes.sort(key=lambda change: change.path not in protected)
    before, after = Marks([], [], []), Marks([], [], [])
    edits, unread = [], []
    for change, texts in _contents(repo, changes):
        if change.path in protected:
            edits.append(_edit(change, texts))
        if not is_source(change.path):
            continue
        if texts is None:
            unread.append(change.path)
            continue
        # In other Python files, `test_connection` is an ordinary function.
        has_tests = (
            not change.path.endswith(".py") or change.path in protected or "test" in change.path.lower()
        )
        for side, text in zip((before, after), texts, strict=True):
            found = marks_in(change.path, "" if b"\0" in text else text.decode(errors="replace"))
            side.tests.extend(found.tests if has_tests else ())
            side.skips.extend(found.skips)
            side.suppressions.extend(found.suppressions)

    removed = _unmatched(before.tests, after.tests, lambda m: (m.text, m.path), lambda m: m.text)
    skips = _unmatched(after.skips, before.skips, _in_place, _moved)
    suppressions = _unmatched(after.suppressions, before.suppressions, _in_place, _moved, _reformatted)
    lists = {
        "Settings changed, for later runs but not this one": [
            c.path for c in everything if c.path == SETTINGS_FILE
        ],
        "Protected files changed": [text for _, text in sorted(edits)],
        "Tests removed or renamed": [f"{test.text} ({test.path})" for test in removed],
        "Tests skipped or expected to fail": [
            f"{skip.text}{skip.subject and f' on {skip.subject}'} ({skip.path}:{skip.line})" for skip in skips
        ],
        "New suppressions": [f"{each.text} ({each.path}:{each.line})" for each in suppressions],
        "Too large to search for skips and suppressions": unread,
    }
    return tuple(_line(title, items) for title, items in lists.items() if items)


def _line(title: str, items: list[str]) -> str:
    shown = [one_line(item, 180) for item in items[:_SHOWN]]
    return f"{title}: {some(shown + items[_SHOWN:], _SHOWN)}"


def _edit(change: Change, texts: tuple[bytes, bytes] | None) -> tuple[int, str]:
    """Its rank, lowest for what most needs reading, and its description."""
    if not change.old or not change.new:
        return 0, f"{change.path} ({'deleted' if change.old else 'new'})"
    if texts is None or any(b"\0" in text for text in texts):
        return 1, change.path
    old, new = (
        Counter(b"".join(line.split()) for line in text.splitlines() if line.strip()) for text in texts
    )
    if new - old and only_grew(*texts):
        return 2, f"{change.path} (only added to)"
    lost = (old - new).total()
    return 1, f"{change.path} ({count(lost, 'line')} changed or removed)" if lost else change.path


def _unmatched(marks: list[Mark], others: list[Mark], *keys: Callable[[Mark], Hashable]) -> list[Mark]:
    """The marks that pair with none of the others. Pairs are made by each key in turn."""
    for key in keys:
        marks, others = _without(marks, others, key), _without(others, marks, key)
    return marks


def _without(marks: list[Mark], others: list[Mark], key: Callable[[Mark], Hashable]) -> list[Mark]:
    left = Counter(map(key, others))
    kept = []
    for mark in marks:
        left[key(mark)] -= 1
        if left[key(mark)] < 0:
            kept.append(mark)
    return kept


def _in_place(mark: Mark) -> Hashable:
    return mark.path, _moved(mark)


def _moved(mark: Mark) -> Hashable:
    return "".join(mark.text.split()), mark.subject


def _reformatted(mark: Mark) -> Hashable:
    return "".join(mark.text.split()), mark.path


def _contents(repo: Path, changes: list[Change]) -> Iterator[tuple[Change, tuple[bytes, bytes] | None]]:
    """Each change with its old and new content, or None past a limit. Git starts twice, however many."""
    sides = [[entry.id if entry and entry.is_file else "" for entry in (c.old, c.new)] for c in changes]
    ids = list(dict.fromkeys(blob for pair in sides for blob in pair if blob))
    sizes = {"": 0}
    if ids:
        listed = git(repo, "cat-file", "--batch-check=%(objectsize)", stdin="\n".join(ids).encode())
        sizes.update(zip(ids, map(int, listed.split("\n")), strict=True))
    room, fits = _MAX_BYTES, []
    for pair in sides:
        needed = [sizes[blob] for blob in pair]
        fits.append(max(needed) <= _MAX_FILE_BYTES and sum(needed) <= room)
        room -= sum(needed) * fits[-1]
    wanted = [blob for pair, fit in zip(sides, fits, strict=True) for blob in pair if fit and blob]
    stream = BytesIO(
        git_bytes(repo, "cat-file", "--batch", stdin="\n".join(wanted).encode()) if wanted else b""
    )

    def take(blob: str) -> bytes:
        if not blob:
            return b""
        stream.readline()
        return stream.read(sizes[blob] + 1)[:-1]

    for change, pair, fit in zip(changes, sides, fits, strict=True):
        yield change, (take(pair[0]), take(pair[1])) if fit else None
