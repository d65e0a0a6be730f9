"""Validates a parsed plan, and builds the Plan that can run. It creates nothing."""

from pathlib import Path

from msgspec.structs import replace

from abreast.agents.protocol import AgentSettings
from abreast.plan import format
from abreast.plan.agent_selection import check_agents, declared_agents, judges_by_default
from abreast.plan.gates import notes_on_gates
from abreast.plan.independence import check_in_place, check_scopes
from abreast.plan.model import Limits, Plan
from abreast.plan.needs import resolve_needs
from abreast.plan.parse import Node
from abreast.plan.patterns import Patterns
from abreast.plan.problems import PlanRefused, Review, quoted
from abreast.plan.repos import pin_bases
from abreast.plan.scopes import unwritable
from abreast.plan.shapes import Fields
from abreast.plan.units import draft_units, gates_of
from abreast.text import some


def check(tree: Node, review: Review, *, folder: Path, current: Path) -> Plan:
    """Paths in the plan start at `folder`; with no `repo`, the repository is the one around `current`."""
    fields = format.PLAN.read(tree, "", review)
    if fields is None:
        raise PlanRefused(review.problems)
    limits = Limits(**fields.get("limits", Fields()).values)
    patterns = Patterns(review)
    paths = {
        key: tuple(path for path in fields.get(key, ()) if patterns.accept(path, fields.line_of(key, path)))
        for key in ("copy", "cache", "protect", "regenerate")
    }
    drafts = draft_units(fields, limits, patterns, review)
    resolve_needs(drafts, review)
    bases = pin_bases(fields, drafts, folder, current, review)
    units = tuple(draft.unit for draft in drafts)
    declared = declared_agents(fields, review)
    in_use = [unit.agent for unit in units if unit.prompt]
    # The default agent also judges, so a plan that never uses Claude Code must not come to need it.
    agent = fields.get("agent", "claude" if "claude" in in_use or not in_use else in_use[0])
    plan = Plan(
        bases=bases,
        units=units,
        agents={name: AgentSettings(name) for name in (agent, *in_use)} | declared,
        agent=agent,
        copy=tuple(path.lstrip("/") or "**" for path in paths["copy"]),
        cache=paths["cache"],
        gates=gates_of(fields),
        regenerate={path.removeprefix("./"): fields.get("regenerate")[path] for path in paths["regenerate"]},
        limits=limits,
        sandbox=fields.get("sandbox", "auto"),
        writable=_writable(fields, review),
        protect=fields.get("protect"),
        notify=fields.get("notify"),
        judge=fields.get("judge", judges_by_default(drafts, declared)),
        **{
            key: fields.get(key)
            for key in ("goal", "setup", "build", "overlap", "schedule", "keep_going", "questions")
            if key in fields.values
        },
    )
    check_agents(plan, fields, drafts, review)
    check_in_place(plan, drafts, review)
    if "overlap" not in fields.invalid:
        check_scopes(plan, drafts, review)
    review.refuse_if_any()
    note_risks(plan, review)
    return replace(plan, notes=tuple(review.notes))


def note_risks(plan: Plan, review: Review) -> None:
    _note_unverified_work(plan, review)
    _note_tests_outside_scope(plan, review)


def _writable(fields: Fields, review: Review) -> tuple[str, ...]:
    paths: tuple[str, ...] = fields.get("writable", ())
    for path in paths:
        if any(special in path for special in "*?$"):
            why = f"`writable` takes plain paths, and {quoted(path)} has a wildcard or a variable."
            review.problem(fields.line_of("writable", path), why, "Name the folder, as in `~/.cache/tool`.")
    return paths


def _note_unverified_work(plan: Plan, review: Review) -> None:
    for note in notes_on_gates(plan):
        review.note(note)
    for unit in plan.units:
        if unit.writes and unit.in_place:
            review.note(f"{quoted(unit.label)} changes {unit.repo} itself: nothing can be held back.")


def _note_tests_outside_scope(plan: Plan, review: Review) -> None:
    for unit in plan.units:
        if isinstance(unit.changes_tests, tuple) and (outside := unwritable(plan, unit, unit.changes_tests)):
            review.note(
                f"{quoted(unit.label)} has {some(list(map(quoted, outside)))} under `changes_tests`,"
                " but may not write there. Add that to its `writes`."
            )
