"""Checks that units which may run together do not write the same paths."""

from collections import defaultdict
from collections.abc import Iterator, Set

from abreast.globs.overlap import TooComplex
from abreast.plan.model import Plan, Unit
from abreast.plan.problems import Diagnostics, quoted
from abreast.plan.scopes import example_path, overlaps
from abreast.plan.units import Draft
from abreast.plan.waves import in_order
from abreast.text import some

_REGISTRATION_FILES = (
    "Cargo.toml mod.rs lib.rs package.json index.ts index.js __init__.py pyproject.toml go.mod CMakeLists.txt"
)
_LOCK_FILES = (".lock", ".lockb", "-lock.json", "-lock.yaml", "npm-shrinkwrap.json", "go.sum")
_USUAL_FIXES = "narrow `writes`, add `needs` to one of them, or set `overlap` to serialize, merge or lock."


def check_scopes(
    plan: Plan,
    drafts: list[Draft],
    diagnostics: Diagnostics,
    *,
    earlier: Set[str] = frozenset(),
    exempt: Set[str] = frozenset(),
) -> None:
    """`earlier` are the units of a run that the others are to join. Any unit may overlap the `exempt`."""
    by_label = {draft.unit.label: draft for draft in drafts}
    # A repeated label is a problem already, and leaves it unclear which unit is needed.
    if plan.overlap == "merge" or len(by_label) < len(drafts):
        return
    try:
        if plan.overlap != "refuse":
            overlaps(plan)  # The runner will compare them, so it must be possible.
            return
        for first, second in _unordered_overlaps(plan):
            one, other = by_label[first], by_label[second]
            if second in earlier or first in exempt:
                continue
            if "needs" not in one.entry.invalid | other.entry.invalid:
                path = example_path(plan, one.unit, other.unit) or ""
                names = f"{quoted(one.unit.label)} and {quoted(other.unit.label)}"
                message = f"{names} may both write {quoted(path)}, and neither needs the other."
                way_out = _way_out(path, one.entry is other.entry)
                if first in earlier:
                    way_out = f"Narrow `writes`, add `needs: {first}`, or wait until that unit is done."
                elif earlier:
                    way_out = "Narrow `writes`, or add `needs` to one of them."
                diagnostics.problem(other.entry.line_of("writes"), message, way_out)
    except TooComplex as error:
        way_out = "Start more of them with a folder's name, or set `overlap: merge`."
        diagnostics.problem(drafts[0].entry.line, error.message, way_out)


def _unordered_overlaps(plan: Plan) -> Iterator[tuple[str, str]]:
    """Pairs that overlap though neither needs the other, directly or not. Each is in the plan's order."""
    overlapping = overlaps(plan)
    position = {unit.label: index for index, unit in enumerate(plan.main_units)}
    earlier: set[str] = set()
    ancestors: set[str] = set()
    previous: Unit | None = None
    for unit in in_order(plan.main_units):
        if others := overlapping[unit.label] & earlier:
            # Only one unit's ancestors are kept. Along a chain, or within an `each`, they serve the next too.
            if previous and previous.label not in unit.needs and previous.needs != unit.needs:
                ancestors.clear()
            _add_ancestors(plan, unit, ancestors)
            previous = unit
            for other in sorted(others - ancestors, key=position.__getitem__):
                yield (other, unit.label) if position[other] < position[unit.label] else (unit.label, other)
        earlier.add(unit.label)


def _add_ancestors(plan: Plan, unit: Unit, ancestors: set[str]) -> None:
    pending = [unit]
    while pending:
        for label in pending.pop().needs:
            if label not in ancestors:
                ancestors.add(label)
                pending.append(plan.unit(label))


def _way_out(path: str, same_entry: bool) -> str:
    name = path.rpartition("/")[2]
    if name.endswith(_LOCK_FILES):
        return f"It is a lock file: list it under `regenerate`, with its command. Or {_USUAL_FIXES}"
    if name in _REGISTRATION_FILES.split():
        return f"It is a registration file: give it to a scaffold unit that both need. Or {_USUAL_FIXES}"
    if same_entry:
        return "Narrow `writes` with `{item}`, or set `overlap` to serialize, merge or lock."
    return _USUAL_FIXES[0].upper() + _USUAL_FIXES[1:]


def check_in_place(plan: Plan, drafts: list[Draft], diagnostics: Diagnostics) -> None:
    sharing = defaultdict(list)
    for draft in drafts:
        sharing[draft.unit.repo].append(draft)
    for base in plan.bases:
        together = sharing[base.repo]
        in_place = next((draft for draft in reversed(together) if draft.unit.in_place), None)
        if base.commit and in_place and len(together) > 1:
            others = some([quoted(draft.unit.label) for draft in together if draft is not in_place])
            diagnostics.problem(
                in_place.entry.line_of("in_place"),
                f"{quoted(in_place.unit.label)} works in place, but shares {base.repo} with {others}.",
                "Drop `in_place`, so that each unit gets a worktree."
                if in_place.entry.has("in_place")
                else "Start a new run for this work.",
            )
