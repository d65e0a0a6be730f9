"""Which units may write the same path."""

import re
from collections import defaultdict
from collections.abc import Collection, Iterable
from functools import lru_cache

from abreast.globs import Scope
from abreast.globs.overlap import IsFile, overlaps, shared_path
from abreast.globs.scope import Glob, is_wild, parse
from abreast.plan.model import Plan, Unit

_MOST_PAIRS = 400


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


def rivals(plan: Plan) -> tuple[int, ...]:
    """For each unit, the others that may write a path that it may: a bit for each, by place in the plan."""
    found = [0] * len(plan.units)
    for base in plan.bases:
        scopes = tuple(unit.writes if unit.repo == base.repo else () for unit in plan.units)
        for place, others in enumerate(_rivals(scopes, base.files, tuple(plan.regenerate))):
            found[place] |= others
    return tuple(found)


def example_path(plan: Plan, one: Unit, other: Unit) -> str | None:
    """A path that both may write."""
    files = next(base.files for base in plan.bases if base.repo == one.repo)
    regenerated = Scope(plan.regenerate)
    return shared_path(
        _contested(one.writes, regenerated), _contested(other.writes, regenerated), _among(files)
    )


def unwritable(plan: Plan, unit: Unit, patterns: Collection[str]) -> list[str]:
    """The patterns that cover no path which the unit may write. Only advice, so huge lists get none."""
    globs = Scope(unit.writes).globs + _regenerated(tuple(plan.regenerate)).globs
    if len(Scope(patterns).globs) * len(globs) > _MOST_PAIRS:
        return []
    return [
        pattern
        for pattern in patterns
        if not any(shared_path([one], [other]) for one in parse(pattern) for other in globs)
    ]


@lru_cache(1)
def _regenerated(files: tuple[str, ...]) -> Scope:
    return Scope(files)


def _among(files: tuple[str, ...]) -> IsFile:
    known = set(files)
    return lambda glob: "/".join(glob) in known


def _contested(writes: tuple[str, ...], regenerated: Scope) -> list[Glob]:
    """Without the files that every unit may change."""
    return [
        glob
        for glob in Scope(writes).globs
        if glob not in regenerated.globs
        and (is_wild("".join(glob)) or not regenerated.covers("/".join(glob)))
    ]


@lru_cache(16)
def _rivals(
    scopes: tuple[tuple[str, ...], ...], files: tuple[str, ...], regenerate: tuple[str, ...]
) -> list[int]:
    # Each glob is compared once, however many units have it: a thousand times `**` is one glob.
    regenerated = Scope(regenerate)
    owned = [_contested(writes, regenerated) if writes else [] for writes in scopes]
    owners: dict[Glob, int] = defaultdict(int)
    for place, globs in enumerate(owned):
        for glob in globs:
            owners[glob] |= 1 << place
    reach = dict(owners)

    def adds_nothing(one: Glob, other: Glob) -> bool:
        return not (owners[one] & ~reach[other] or owners[other] & ~reach[one])

    for one, other, _ in overlaps(list(owners), _among(files), exempt=adds_nothing):
        reach[one] |= owners[other]
        reach[other] |= owners[one]
    found = [0] * len(scopes)
    for place, globs in enumerate(owned):
        for glob in globs:
            found[place] |= reach[glob] & ~(1 << place)
    return found
