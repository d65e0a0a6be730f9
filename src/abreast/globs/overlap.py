"""Whether two scopes can cover the same path, existing or not, decided on the patterns alone.

A name is characters with gaps (`*`), and a path is names with gaps (`**`), so one algorithm serves both.
"""

import re
from bisect import bisect_left, insort
from collections.abc import Callable, Iterator, Sequence
from fnmatch import fnmatchcase
from functools import lru_cache
from itertools import zip_longest

from abreast.errors import InvalidInput
from abreast.globs.scope import Glob, is_wild, segments_of

MAX_STEPS = 20_000_000

Segments = Sequence[Sequence[str]]
"""Sequences of characters or of names, with a gap between each and the next."""
Unify = Callable[[str, str], str | None]
IsFile = Callable[[Glob], bool]


class TooComplex(InvalidInput):
    pass


def _aligned(one: Sequence[str], other: Sequence[str], unify: Unify, wildcard: str) -> list[str] | None:
    merged = []
    for left, right in zip_longest(one, other, fillvalue=wildcard):
        if (both := unify(left, right)) is None:
            return None
        merged.append(both)
    return merged


def _intersect(
    one: Segments, other: Segments, unify: Unify, wildcard: str, filler: list[str]
) -> list[str] | None:
    """A sequence that matches both, or None."""
    if len(one) > 1 and len(other) > 1:
        # With a gap on each side only the ends can disagree: one's gap takes all of the other's middle.
        prefix = _aligned(one[0], other[0], unify, wildcard)
        suffix = _aligned(one[-1][::-1], other[-1][::-1], unify, wildcard)
        if prefix is None or suffix is None:
            return None
        middle = [piece for segment in (*one[1:-1], *other[1:-1]) for piece in segment]
        return [*prefix, *(_aligned(middle, (), unify, wildcard) or filler), *suffix[::-1]]
    (fixed,), segments = (one, other) if len(one) == 1 else (other, one)
    slack = len(fixed) - sum(map(len, segments))
    if slack < 0 or (slack and len(segments) == 1):
        return None
    placed: list[str] = []
    for index, segment in enumerate(segments):
        for skip in (0,) if index == 0 else (slack,) if index == len(segments) - 1 else range(slack + 1):
            at = len(placed) + skip
            if _aligned(segment, fixed[at : at + len(segment)], unify, wildcard) is not None:
                placed += [wildcard] * skip + list(segment)
                slack -= skip
                break
        else:
            return None
    return _aligned(placed, fixed, unify, wildcard)


def _common_character(one: str, other: str) -> str | None:
    if one == "?":
        return "x" if other == "?" else other
    return one if other in ("?", one) else None


@lru_cache(4096)
def _common_name(one: str, other: str) -> str | None:
    if not is_wild(one + other):
        return one if one == other else None
    found = _intersect(re.split(r"\*+", one), re.split(r"\*+", other), _common_character, "?", ["x"])
    if found in (["."], [".", "."]):
        # No file has such a name. These patterns hold only dots and wildcards, so few others can fit.
        others = ("x", "x.", ".x", "...")
        return next((name for name in others if fnmatchcase(name, one) and fnmatchcase(name, other)), None)
    return None if found is None else "".join(found)


class _IndexedGlob:
    """A glob, with the literal text that each of its paths starts and ends with."""

    def __init__(self, glob: Glob, is_file: IsFile):
        self.glob = glob
        segments = segments_of(glob)
        is_folder = not is_wild(glob[-1]) and not is_file(glob)
        self.variants = [segments, [*segments, []]] if is_folder else [segments]
        literals = re.split(r"[*?]", "/".join(glob) + "/")
        self.size = sum(map(len, glob))
        self.prefix = literals[0]
        self.suffix = "" if is_folder else literals[-1].removeprefix("/")[::-1]

    def shared_path(self, other: "_IndexedGlob") -> str | None:
        for mine in self.variants:
            for theirs in other.variants:
                if (names := _intersect(mine, theirs, _common_name, "*", [])) is not None:
                    return "/".join(names)
        return None


class _PrefixGroup:
    """Globs with the same literal prefix, indexed by their reversed literal suffixes."""

    def __init__(self, prefix: str):
        self.prefix = prefix
        self.suffixes: list[str] = []
        self.by_suffix: dict[str, list[_IndexedGlob]] = {}
        self.lengths: set[int] = set()

    def add(self, entry: _IndexedGlob) -> None:
        if entry.suffix not in self.by_suffix:
            insort(self.suffixes, entry.suffix)
            self.lengths.add(len(entry.suffix))
        self.by_suffix.setdefault(entry.suffix, []).append(entry)

    def matching_suffix(self, suffix: str) -> list[_IndexedGlob]:
        shorter = [suffix[:length] for length in self.lengths if length < len(suffix)]
        longer = self.suffixes[
            bisect_left(self.suffixes, suffix) : bisect_left(self.suffixes, suffix + "\U0010ffff")
        ]
        return [entry for other in shorter + longer for entry in self.by_suffix.get(other, ())]


def _candidates(entries: list[_IndexedGlob]) -> Iterator[tuple[_IndexedGlob, list[_IndexedGlob], int]]:
    """Each glob, the earlier ones that it could overlap, and the steps that finding those took.

    Two can overlap only if one's prefix is a prefix of the other's, and likewise for their suffixes.
    """
    groups: list[_PrefixGroup] = []
    for entry in sorted(entries, key=lambda entry: entry.prefix):
        while groups and not entry.prefix.startswith(groups[-1].prefix):
            groups.pop()
        if not groups or groups[-1].prefix != entry.prefix:
            groups.append(_PrefixGroup(entry.prefix))
        for group in groups:
            yield entry, group.matching_suffix(entry.suffix), 10 + len(group.lengths)
        groups[-1].add(entry)


def _never(_glob: Glob) -> bool:
    return False


def overlaps(
    globs: Sequence[Glob],
    is_file: IsFile = _never,
    *,
    exempt: Callable[[Glob, Glob], bool] = lambda _one, _other: False,
) -> Iterator[tuple[Glob, Glob, str]]:
    """Each pair of globs that share a path, with one such path.

    `is_file` says which literal last names have nothing below them. Raises TooComplex past MAX_STEPS.
    """
    steps = 0

    def spend(more: int) -> None:
        nonlocal steps
        steps += more
        if steps > MAX_STEPS:
            raise TooComplex("The units have too many wildcard patterns to compare them all.")

    for entry, earlier, search in _candidates([_IndexedGlob(glob, is_file) for glob in globs]):
        spend(search + 4 * len(earlier))
        for other in earlier:
            if not exempt(other.glob, entry.glob):
                spend(50 + entry.size * other.size // 20 + entry.size + other.size)
                if (path := entry.shared_path(other)) is not None:
                    yield other.glob, entry.glob, path


def shared_path(one: Sequence[Glob], other: Sequence[Glob], is_file: IsFile = _never) -> str | None:
    """A path that both cover, or None if there can be none."""
    mine, theirs = set(one), set(other)
    globs = [*one, *other]

    def same_side(first: Glob, second: Glob) -> bool:
        return not ((first in mine and second in theirs) or (first in theirs and second in mine))

    return next((path for _, _, path in overlaps(globs, is_file, exempt=same_side)), None)
