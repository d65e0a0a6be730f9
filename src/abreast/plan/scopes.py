"""Which units may write the same path."""

import re
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence, Set
from functools import lru_cache

from abreast.globs import Scope, overlap
from abreast.globs.overlap import IsFile, shared_path
from abreast.globs.scope import Glob, is_wild, parse
from abreast.plan.model import EVERYTHING, Base, Plan, Unit

_MAX_PAIRS = 400

Group = frozenset[str]
"""The labels of the units that have one pattern."""


def file_patterns(patterns: Iterable[str], tracked: Collection[str]) -> tuple[str, ...]:
    """The patterns that name a file. Without this, `README.md` would overlap `**/*.py` at README.md/x.py.

    One names a file if the base has that file, or if it ends in an extension; but not if the base or
    another pattern has a folder of that name.
    """
    globs = {glob for pattern in set(patterns) for glob in parse(pattern)}
    folders = {name for folder in {path.rpartition("/")[0] for path in tracked} for name in folder.split("/")}
    folders |= {name for glob in globs for name in glob[:-1]}
    named = {"/".join(glob): glob[-1] for glob in globs if not is_wild(glob[-1]) and glob[-1] not in folders}
    extension = re.compile(r".\.(?!d$)[a-z][a-z0-9]{0,7}$")
    return tuple(sorted(path for path, name in named.items() if path in tracked or extension.search(name)))


def overlaps(plan: Plan) -> Mapping[str, Set[str]]:
    """By label, the other units that may write a path that this one may, whether or not one needs the other.

    Candidates are left out: each has the scope of its unit.

    The patterns are compared once. Raises TooComplex only under `overlap: merge`, which no check compares.
    """
    # A branch with no scope of its own claims no path: git merges it.
    scopes = tuple(
        (unit.label, unit.repo, () if unit.branch and unit.writes == EVERYTHING else unit.writes)
        for unit in plan.main_units
    )
    regenerate = tuple((base.repo, _regenerate(plan, base.repo)) for base in plan.bases)
    return _cached_overlaps(scopes, plan.bases, regenerate)


class _Overlaps(Mapping[str, Set[str]]):
    """Stores groups, not pairs: 5,000 units with `**` are one group. A look-up builds its answer."""

    def __init__(
        self,
        scopes: Sequence[tuple[str, str, tuple[str, ...]]],
        bases: Sequence[Base],
        regenerate: Sequence[tuple[str, tuple[str, ...]]],
    ):
        self.groups: dict[str, list[Group]] = {label: [] for label, _, _ in scopes}
        self.neighbours: dict[Group, set[Group]] = {}
        owners: dict[str, dict[Glob, list[str]]] = defaultdict(lambda: defaultdict(list))
        regenerated = dict(regenerate)
        for label, repo, writes in scopes:
            for glob in _without_regenerated(writes, regenerated.get(repo, ())):
                owners[repo][glob].append(label)
        for base in bases:
            self._compare(owners[base.repo], _file_test(base.files))
        for group in self.neighbours:
            for label in group:
                self.groups[label].append(group)

    def _compare(self, owners: dict[Glob, list[str]], is_file: IsFile) -> None:
        # Equal groups become one object, which is quick to look up.
        distinct = {group: group for group in map(frozenset, owners.values())}
        group_of = {glob: distinct[frozenset(labels)] for glob, labels in owners.items()}
        self.neighbours |= {group: {group} for group in distinct}

        # Units within one larger group overlap already, so their other patterns need no comparing.
        largest = {label: group for group in sorted(distinct, key=len) for label in group}
        within = {group: outer if group <= (outer := largest[min(group)]) else group for group in distinct}

        def is_known(one: Glob, other: Glob) -> bool:
            mine, theirs = group_of[one], group_of[other]
            return within[mine] is within[theirs] or theirs in self.neighbours[mine]

        for one, other, _ in overlap.overlaps(list(owners), is_file, exempt=is_known):
            self.neighbours[group_of[one]].add(group_of[other])
            self.neighbours[group_of[other]].add(group_of[one])

    def __getitem__(self, label: str) -> set[str]:
        groups = set[Group]().union(*(self.neighbours[group] for group in self.groups[label]))
        others = set[str]().union(*groups)
        others.discard(label)
        return others

    def __iter__(self) -> Iterator[str]:
        return iter(self.groups)

    def __len__(self) -> int:
        return len(self.groups)


_cached_overlaps = lru_cache(4)(_Overlaps)


def example_path(plan: Plan, one: Unit, other: Unit) -> str | None:
    """A path that both may write."""
    mine, theirs = (_without_regenerated(unit.writes, _regenerate(plan, unit.repo)) for unit in (one, other))
    return shared_path(mine, theirs, _file_test(plan.base(one.repo).files))


def unwritable(plan: Plan, unit: Unit, patterns: Collection[str]) -> list[str]:
    """The patterns that cover no path which the unit may write. Only advice, so huge lists get none."""
    globs = Scope(unit.writes).globs + _regenerated(_regenerate(plan, unit.repo)).globs
    if len(Scope(patterns).globs) * len(globs) > _MAX_PAIRS:
        return []
    return [
        pattern
        for pattern in patterns
        if not any(shared_path([one], [other]) for one in parse(pattern) for other in globs)
    ]


def _regenerate(plan: Plan, repo: str) -> tuple[str, ...]:
    return tuple(plan.settings(repo).regenerate)


@lru_cache(1)
def _regenerated(files: tuple[str, ...]) -> Scope:
    return Scope(files)


def _file_test(files: tuple[str, ...]) -> IsFile:
    known = set(files)
    return lambda glob: "/".join(glob) in known


def _without_regenerated(writes: tuple[str, ...], regenerate: tuple[str, ...]) -> list[Glob]:
    """Every unit may change a regenerated file, so it is no overlap."""
    regenerated = _regenerated(regenerate)
    return [
        glob
        for glob in Scope(writes).globs
        if glob not in regenerated.globs
        and (is_wild("".join(glob)) or not regenerated.covers("/".join(glob)))
    ]
