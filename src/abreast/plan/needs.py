"""Checks that each unit needs units that exist, and that no need leads back to it."""

from graphlib import CycleError, TopologicalSorter

from msgspec.structs import replace

from abreast.plan.problems import Diagnostics, nearest, quoted
from abreast.plan.units import Draft
from abreast.text import some

MAX_NEEDS = 200_000


def resolve_needs(drafts: list[Draft], diagnostics: Diagnostics) -> None:
    """Leaves each unit with needs that exist and form no cycle. An `each` label means all its units."""
    labels_by_name: dict[str, dict[str, None]] = {}
    for draft in drafts:
        for name in (draft.entry.get("label", draft.unit.label), draft.unit.label):
            labels_by_name.setdefault(name, {})[draft.unit.label] = None
    total = 0
    for draft in drafts:
        labels: dict[str, None] = {}
        for name in draft.unit.needs:
            total += len(labels_by_name.get(name, name[:1]))
            if total > MAX_NEEDS:
                message = f"With `each` written out, the plan has more than {MAX_NEEDS:,} needs."
                raise diagnostics.fatal(
                    draft.entry.line_of("needs"), message, "Put one unit between the two groups."
                )
            labels |= labels_by_name.get(name, {})
        draft.unit = replace(draft.unit, needs=tuple(labels))
    for entry in {id(draft.entry): draft.entry for draft in drafts}.values():
        for name in dict.fromkeys(entry.get("needs", ())):
            if name not in labels_by_name:
                message = f"`needs` names {quoted(name)}, and no unit has that label."
                diagnostics.problem(
                    entry.line_of("needs", name), message, _advice(name, list(labels_by_name))
                )
                entry.invalid.add("needs")
    _break_cycles(drafts, diagnostics)


def _advice(name: str, labels: list[str]) -> str:
    if "," in name:
        return "For several, write a list such as [a, b]."
    near = nearest(name, labels) if len(labels) <= 500 else None  # Fuzzy matching is slow.
    return f"Did you mean {quoted(near)}?" if near else f"The labels are {some(labels, 10)}."


def _break_cycles(drafts: list[Draft], diagnostics: Diagnostics) -> None:
    by_label = {draft.unit.label: draft for draft in drafts}
    while True:
        try:
            TopologicalSorter({label: draft.unit.needs for label, draft in by_label.items()}).prepare()
        except CycleError as error:
            cycle = [by_label[label] for label in reversed(error.args[1])]
        else:
            return
        path = " needs ".join(quoted(draft.unit.label) for draft in cycle)
        diagnostics.problem(
            cycle[0].entry.line_of("needs"), f"`needs` has a cycle: {path}.", "Drop one of these needs."
        )
        entries = {id(draft.entry) for draft in cycle}
        for draft in drafts:
            if id(draft.entry) in entries:
                draft.unit = replace(draft.unit, needs=())
                draft.entry.invalid.add("needs")
