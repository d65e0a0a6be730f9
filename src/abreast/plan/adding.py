"""Checks more units against the plan of a run that has begun, and builds the plan with all of them."""

from collections.abc import Set
from pathlib import Path

from msgspec.structs import replace

from abreast.agents.protocol import AgentSettings
from abreast.plan import candidates, format, hidden_gates, reviewers
from abreast.plan.agent_selection import check_agents, declared_agents
from abreast.plan.bases import join_bases
from abreast.plan.check import note_risks, repo_settings
from abreast.plan.gates import notes_on_gates
from abreast.plan.independence import check_in_place, check_scopes
from abreast.plan.model import Plan, RepoSettings, Reviewer
from abreast.plan.needs import resolve_needs
from abreast.plan.parse import Node
from abreast.plan.patterns import Patterns
from abreast.plan.problems import Diagnostics, PlanRefused, quoted
from abreast.plan.shapes import Fields
from abreast.plan.units import Draft, draft_units, inherit, inherited, refuse_too_long

_CHECKED_SEPARATELY = ("$schema", "goal", "repo", "base", "agent", "agents", "review", "limits", "units")
_ALSO_UNIT_KEYS = ("gates", "setup", "build", "protect", "timeout")


def extended(run: Plan, tree: Node, diagnostics: Diagnostics, *, folder: Path, may_overlap: Set[str]) -> Plan:
    """`may_overlap` are the run's units whose scopes are no reason to refuse a new one."""
    fields = format.PLAN.read(tree, "", diagnostics)
    if fields is None:
        raise PlanRefused(diagnostics.problems)
    hidden_gates.anchor_folders(fields, folder)
    patterns = Patterns(diagnostics)
    drafts = draft_units(fields, patterns, diagnostics)
    _check_free_labels(run, drafts, diagnostics)
    everything = [*(Draft(unit, Fields(), None) for unit in run.main_units), *drafts]
    resolve_needs(everything, diagnostics)
    bases = join_bases(run, fields, drafts, folder, diagnostics)
    repos = {draft.unit.repo for draft in drafts}
    _check_same_settings(run, fields, repo_settings(fields, patterns, diagnostics), repos, diagnostics)
    for draft in drafts:
        inherit(draft, run.settings(draft.unit.repo), fields.get("agent", run.agent), run.limits)
    candidates.assign(drafts, diagnostics)
    candidates.check_labels(everything, diagnostics)
    own = reviewers.read(fields, run.review or Reviewer(run.agent), folder, folder, diagnostics)
    reviewers.assign(drafts, own if fields.has("review") else run.review, run.agent, folder, diagnostics)
    units = (*run.units, *candidates.with_candidates(replace(draft.unit, is_added=True) for draft in drafts))
    refuse_too_long(units, diagnostics)
    writers = replace(run, units=units).most_writers if run.starts_all else run.limits.writers
    plan = replace(
        run,
        bases=bases,
        units=units,
        agents=_agents(run, fields, drafts, diagnostics),
        limits=replace(run.limits, units=max(run.limits.units, len(units)), writers=writers),
    )
    check_agents(plan, fields, drafts, diagnostics)
    check_in_place(plan, everything, diagnostics)
    check_scopes(
        plan, everything, diagnostics, earlier={unit.label for unit in run.units}, exempt=may_overlap
    )
    hidden_gates.check_gates(plan, diagnostics)
    diagnostics.refuse_if_any()
    plan = replace(plan, hidden_files=hidden_gates.files_naming_gates(plan, diagnostics, folder))
    if plan.hidden_gates != run.hidden_gates:
        diagnostics.note("The added hidden gates are only unadvertised to agents that are at work already.")
    note_risks(plan, diagnostics)
    still_true = [note for note in run.notes if note not in notes_on_gates(run)]
    return replace(plan, notes=tuple(dict.fromkeys([*still_true, *diagnostics.notes])))


def _check_same_settings(
    run: Plan, fields: Fields, given: RepoSettings, repos: Set[str], diagnostics: Diagnostics
) -> None:
    """So that the file which started a run can be added to it again, with other units."""
    for key, value in fields.values.items():
        if key in RepoSettings.__struct_fields__:
            differs = any(getattr(given, key) != getattr(run.settings(repo), key) for repo in repos)
        else:
            differs = key not in _CHECKED_SEPARATELY and value != getattr(run, key)
        if differs:
            _refuse_change(key, fields.line_of(key), diagnostics)
    limits = fields.get("limits", Fields())
    for key, value in limits.values.items():
        if key != "units" and value != getattr(run.limits, key):
            _refuse_change(f"limits.{key}", limits.line_of(key), diagnostics)
    if fields.get("goal", run.goal) != run.goal:
        diagnostics.note("The run keeps its goal, so no agent sees that of the added plan.")


def _refuse_change(key: str, line: int | None, diagnostics: Diagnostics) -> None:
    own = key.removeprefix("limits.")
    way_out = (
        f"Leave it out, or give each unit its own `{own}`." if own in _ALSO_UNIT_KEYS else "Leave it out."
    )
    diagnostics.problem(
        line,
        f"{quoted(key)} differs from the run's, and added units can't change that.",
        f"{way_out} To change it for the whole run, use `abreast resume --plan FILE`.",
    )


def _check_free_labels(run: Plan, drafts: list[Draft], diagnostics: Diagnostics) -> None:
    taken = {unit.label.lower(): unit.label for unit in run.units}
    for draft in drafts:
        if other := taken.get(draft.unit.label.lower()):
            case = "" if other == draft.unit.label else ", and some file systems ignore letter case"
            message = f"The run has a unit {quoted(other)} already{case}."
            diagnostics.problem(draft.entry.line_of("label"), message, "Choose another label.")


def _agents(
    run: Plan, fields: Fields, drafts: list[Draft], diagnostics: Diagnostics
) -> dict[str, AgentSettings]:
    declared = declared_agents(fields, diagnostics)
    for name, settings in declared.items():
        if run.agents.get(name, settings) != settings:
            message = f"The run has an agent {quoted(name)} already, with other settings."
            diagnostics.problem(
                fields.line_of("agents", name), message, "Leave it out, or give it another name."
            )
    in_use = {name: AgentSettings(name) for draft in drafts for name in draft.unit.agents}
    return in_use | declared | run.agents


def with_added_units(old: Plan, new: Plan) -> Plan:
    """A corrected plan, with the units that were added to the old one and that it does not list."""
    added = {unit.label: unit for unit in old.units if unit.is_added}
    listed = [replace(unit, is_added=added.pop(unit.label, None) is not None) for unit in new.units]
    kept = []
    for unit in added.values():
        before, after = (inherited(plan.settings(unit.repo), plan.limits) for plan in (old, new))
        kept.append(replace(unit, **{key: after[key] for key in before if getattr(unit, key) == before[key]}))
    agents = {name: old.agents[name] for unit in kept for name in unit.agents}
    hidden_files = tuple(dict.fromkeys([*old.hidden_files, *new.hidden_files]))
    return replace(new, units=(*listed, *kept), agents=agents | new.agents, hidden_files=hidden_files)
