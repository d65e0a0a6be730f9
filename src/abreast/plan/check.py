"""Validates a parsed plan, and builds the Plan that can run. It creates nothing."""

from collections.abc import Mapping
from pathlib import Path

from msgspec.structs import asdict, replace

from abreast.agents.protocol import AgentSettings
from abreast.plan import candidates, format, hidden_gates, reviewers
from abreast.plan.agent_selection import check_agents, declared_agents, judges_by_default
from abreast.plan.bases import pin_bases
from abreast.plan.commit_template import problem_with
from abreast.plan.gates import notes_on_gates
from abreast.plan.independence import check_in_place, check_scopes
from abreast.plan.model import CommitStyle, Limits, Plan, RepoSettings, Reviewer
from abreast.plan.needs import resolve_needs
from abreast.plan.parse import Node, parse_object
from abreast.plan.patterns import Patterns
from abreast.plan.problems import Diagnostics, PlanRefused, quoted
from abreast.plan.repos import find_roots
from abreast.plan.scopes import unwritable
from abreast.plan.settings_file import Source, settings_under
from abreast.plan.shapes import Fields
from abreast.plan.units import check_count, draft_units, gates_of, inherit, refuse_too_long
from abreast.plan.workers import chosen
from abreast.text import some


def check(
    tree: Node,
    diagnostics: Diagnostics,
    *,
    folder: Path,
    current: Path,
    sources: Mapping[str, Source] | None = None,
    workers: str | None = None,
) -> Plan:
    """Paths in the plan start at `folder`; with no `repo`, the repository is the one around `current`.

    `sources` stand in for the abreast.yaml of each checkout, and `workers` for the plan's key.
    """
    own = format.PLAN.read(tree, "", diagnostics)
    if own is None:
        raise PlanRefused(diagnostics.problems)
    hidden_gates.anchor_folders(own, folder)
    patterns = Patterns(diagnostics)
    drafts = draft_units(own, patterns, diagnostics)
    resolve_needs(drafts, diagnostics)
    roots = find_roots(own, drafts, folder, current, diagnostics)
    fields, by_repo, files = settings_under(
        own, roots.repositories, len(roots.folders) > 1, sources, diagnostics
    )
    limits = Limits(**fields.get("limits", Fields()).values)
    check_count(fields, len(drafts), limits, diagnostics)
    shared = repo_settings(fields, patterns, diagnostics)
    differing = {
        repo: repo_settings(its, patterns, diagnostics) for repo, its in by_repo.items() if its is not fields
    }
    for draft in drafts:
        inherit(draft, differing.get(draft.unit.repo, shared), fields.get("agent", "claude"), limits)
    bases = pin_bases(roots, fields, by_repo, diagnostics)
    candidates.assign(drafts, diagnostics)
    candidates.check_labels(drafts, diagnostics)
    declared = declared_agents(fields, diagnostics)
    in_use = [name for draft in drafts for name in draft.unit.agents]
    # The default agent also judges, so a plan that never uses Claude Code must not come to need it.
    agent = fields.get("agent", "claude" if "claude" in in_use or not in_use else in_use[0])
    reviewer = reviewers.read(
        fields, Reviewer(agent), folder, Path(bases[0].repo) if bases else folder, diagnostics
    )
    reviewers.assign(drafts, reviewer, agent, folder, diagnostics)
    units = tuple(candidates.with_candidates(draft.unit for draft in drafts))
    refuse_too_long(units, diagnostics)
    in_use = [name for unit in units for name in unit.agents]
    as_typed = ("goal", "overlap", "schedule", "keep_going", "questions", "sandbox", "notify")
    plan = Plan(
        bases=bases,
        units=units,
        agents={name: AgentSettings(name) for name in (agent, *in_use)} | declared,
        agent=agent,
        by_repo=differing,
        settings_files=files,
        limits=limits,
        review=reviewer,
        workers=chosen(own, workers, diagnostics),
        judge=fields.get("judge", judges_by_default(drafts, declared)),
        **asdict(shared),
        **{key: fields.get(key) for key in as_typed if key in fields.values},
    )
    check_agents(plan, fields, drafts, diagnostics)
    check_in_place(plan, drafts, diagnostics)
    if "overlap" not in fields.invalid:
        check_scopes(plan, drafts, diagnostics)
    hidden_gates.check_gates(plan, diagnostics)
    diagnostics.refuse_if_any()
    plan = replace(plan, hidden_files=hidden_gates.files_naming_gates(plan, diagnostics, folder))
    note_risks(plan, diagnostics)
    return replace(plan, notes=tuple(diagnostics.notes))


def check_object(
    data: object, folder: Path, diagnostics: Diagnostics, sources: Mapping[str, Source] | None = None
) -> Plan:
    """For decoded JSON. `folder` stands for both the current folder and the plan's."""
    return check(parse_object(data, diagnostics), diagnostics, folder=folder, current=folder, sources=sources)


def repo_settings(fields: Fields, patterns: Patterns, diagnostics: Diagnostics) -> RepoSettings:
    paths = {
        key: tuple(path for path in fields.get(key, ()) if patterns.accept(path, fields.line_of(key, path)))
        for key in ("copy", "cache", "protect", "regenerate")
    }
    return RepoSettings(
        copy=tuple(path.lstrip("/") or "**" for path in paths["copy"]),
        setup=fields.get("setup", ()),
        build=fields.get("build", ()),
        gates=gates_of(fields),
        protect=fields.get("protect"),
        cache=paths["cache"],
        regenerate={path.removeprefix("./"): fields.get("regenerate")[path] for path in paths["regenerate"]},
        writable=_writable(fields, diagnostics),
        commit=_commit_style(fields, diagnostics),
    )


def note_risks(plan: Plan, diagnostics: Diagnostics) -> None:
    _note_unverified_work(plan, diagnostics)
    _note_tests_outside_scope(plan, diagnostics)


def _writable(fields: Fields, diagnostics: Diagnostics) -> tuple[str, ...]:
    paths: tuple[str, ...] = fields.get("writable", ())
    for path in paths:
        if any(special in path for special in "*?$"):
            why = f"`writable` takes plain paths, and {quoted(path)} has a wildcard or a variable."
            diagnostics.problem(
                fields.line_of("writable", path), why, "Name the folder, as in `~/.cache/tool`."
            )
    return paths


def _commit_style(fields: Fields, diagnostics: Diagnostics) -> CommitStyle | None:
    if (typed := fields.get("commit")) is None:
        return None
    if (message := typed.get("message")) and (problem := problem_with(message)):
        diagnostics.problem(typed.line_of("message"), problem, f"Write it like `{format.COMMIT.example}`.")
    return CommitStyle(message)


def _note_unverified_work(plan: Plan, diagnostics: Diagnostics) -> None:
    for note in (*notes_on_gates(plan), *hidden_gates.notes_on_hidden_gates(plan)):
        diagnostics.note(note)
    for unit in plan.units:
        if unit.writes and unit.in_place:
            diagnostics.note(f"{quoted(unit.label)} changes {unit.repo} itself: nothing can be held back.")


def _note_tests_outside_scope(plan: Plan, diagnostics: Diagnostics) -> None:
    for unit in plan.units:
        if isinstance(unit.changes_tests, tuple) and (outside := unwritable(plan, unit, unit.changes_tests)):
            diagnostics.note(
                f"{quoted(unit.label)} has {some(list(map(quoted, outside)))} under `changes_tests`,"
                " but may not write there. Add that to its `writes`."
            )
