"""The `best_of` key. Each candidate is a unit of its own, which is verified but never merged."""

from collections.abc import Iterable, Iterator

from msgspec.structs import replace

from abreast.plan.model import Unit
from abreast.plan.problems import Diagnostics, quoted
from abreast.plan.units import Draft, refuse_too_many
from abreast.plan.values import Integer

MAX_CANDIDATES = 8
_EXAMPLES = "Write `best_of: 3`, or `best_of: [claude, codex]`."


def assign(drafts: list[Draft], diagnostics: Diagnostics) -> None:
    """Gives each unit that has the key the agents of its candidates."""
    for draft in drafts:
        if (typed := draft.entry.get("best_of")) is None:
            continue
        unit, line = draft.unit, draft.entry.line_of("best_of")
        number = Integer(0).convert(typed[0]) if len(typed) == 1 else None
        is_number, size = number is not None, len(typed) if number is None else number
        if not 1 <= size <= MAX_CANDIDATES or (size == 1 and not is_number):
            message = (
                f"`best_of` takes from 2 to {MAX_CANDIDATES} candidates, and {quoted(unit.label)} has {size}."
            )
            diagnostics.problem(line, message, _EXAMPLES)
        elif size > 1 and (unit.in_place or not (unit.prompt and unit.writes)):
            message = (
                f"`best_of` is for an agent that writes in a worktree, and {quoted(unit.label)} is not one."
            )
            diagnostics.problem(line, message, "Give it a `prompt` and `writes`, or drop `best_of`.")
        elif size > 1:
            agents = (unit.agent,) * size if is_number else typed
            if unit.model and len(set(agents)) > 1:
                message = f"{quoted(unit.label)} has one `model` for different agents."
                diagnostics.problem(line, message, "Drop it, and set each agent's under `agents.NAME.tiers`.")
            draft.unit = replace(unit, best_of=agents, agent=agents[0])


def with_candidates(units: Iterable[Unit]) -> Iterator[Unit]:
    """Each unit, and after it its candidates."""
    for unit in units:
        yield unit
        for label, agent in zip(unit.candidates, unit.best_of, strict=True):
            yield replace(unit, label=label, agent=agent, best_of=(), candidate_of=unit.label)


def check_labels(everything: list[Draft], diagnostics: Diagnostics) -> None:
    taken = {draft.unit.label.lower() for draft in everything if not draft.unit.candidate_of}
    refuse_too_many(len(taken) + sum(len(draft.unit.best_of) for draft in everything), diagnostics)
    for draft in everything:
        if clashes := [label for label in draft.unit.candidates if label.lower() in taken]:
            message = f"The label {quoted(clashes[0])} is that of a candidate of {quoted(draft.unit.label)}."
            diagnostics.problem(draft.entry.line_of("best_of"), message, "Rename one of the two units.")
