"""The `review` key: who reviews which units, and by what rules."""

import os
from pathlib import Path

from msgspec.structs import replace

from abreast.plan.files import SAVE_AS_UTF8, NotText, decode
from abreast.plan.model import Reviewer, Unit
from abreast.plan.problems import Diagnostics, LineIn, quoted
from abreast.plan.shapes import Fields
from abreast.plan.units import Draft

MAX_RULES_BYTES = 50_000


def read(
    owner: Fields, default: Reviewer, folder: Path, root: Path, diagnostics: Diagnostics
) -> Reviewer | None:
    """Of a plan or a unit. `rules` starts at the plan's `folder`, or in abreast.yaml at `root`."""
    typed = owner.get("review")
    if not isinstance(typed, Fields):
        return default if typed else None
    agent, rules = typed.get("agent", default.agent), default.rules
    if name := typed.get("rules"):
        line = typed.line_of("rules")
        rules = _rules(
            (root if isinstance(line, LineIn) else folder) / os.path.expanduser(name), line, diagnostics
        )
    return Reviewer(agent, typed.get("model", default.model if agent == default.agent else None), rules)


def assign(
    drafts: list[Draft], shared: Reviewer | None, agent: str, folder: Path, diagnostics: Diagnostics
) -> None:
    """The plan's reviewer takes all that agents write. A command or a branch gets one only by its own key."""
    own: dict[int, Reviewer | None] = {}
    for draft in drafts:
        unit, entry = draft.unit, draft.entry
        if entry.has("review"):
            if id(entry) not in own:
                own[id(entry)] = read(entry, shared or Reviewer(agent), folder, folder, diagnostics)
            reviewer = own[id(entry)]
            if reviewer and not _can_be_held_back(unit):
                why = "works in place" if unit.in_place else "is read-only"
                message = (
                    f"{quoted(unit.label)} {why}, so it has nothing to merge that a reviewer could hold back."
                )
                diagnostics.problem(entry.line_of("review"), message, "Drop its `review`.")
        else:
            reviewer = shared if unit.prompt and _can_be_held_back(unit) else None
        draft.unit = replace(unit, review=reviewer)


def _can_be_held_back(unit: Unit) -> bool:
    return bool(unit.writes) and not unit.in_place


def _rules(path: Path, line: int | None, diagnostics: Diagnostics) -> str:
    """They are read now, so that no unit's change to the file reaches its own reviewer."""
    try:
        if path.is_file() and path.stat().st_size <= MAX_RULES_BYTES:
            return "\n".join(decode(path.read_bytes()).splitlines()).strip()
        cause = f"It is not a file of at most {MAX_RULES_BYTES // 1000} kB"
        way_out = "Check the path, which starts at the folder of the file that names it."
    except NotText:
        cause, way_out = "It is not UTF-8", SAVE_AS_UTF8
    except OSError as error:
        cause, way_out = str(error.strerror), "Fix that, or drop `rules`."
    diagnostics.problem(line, f"The reviewer's rules in {path} cannot be read. {cause}.", way_out)
    return ""
