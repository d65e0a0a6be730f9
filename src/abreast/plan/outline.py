"""What a checked plan would do, for a person or an agent to read before it runs."""

import re
from bisect import bisect_left
from functools import cache
from pathlib import Path

from msgspec import Struct

from abreast.git.worktrees import free_path
from abreast.globs import Scope
from abreast.plan.bases import tracked_files
from abreast.plan.model import Base, Gate, Plan, Schedule, Unit
from abreast.plan.waves import needless_wait, waves


class BaseOutline(Struct):
    repo: str
    commit: str | None
    branch: str | None
    settings_file: str | None
    from_settings_file: tuple[str, ...]
    """The keys that it gave."""
    setup: tuple[str, ...]
    build: tuple[str, ...]
    gates: tuple[str, ...]


class UnitOutline(Struct):
    label: str
    repo: str
    agent: str | None
    run: str | None
    branch: str | None
    branch_commit: str | None
    writes: tuple[str, ...]
    files: int
    """How many files of the base its scope covers."""
    needs: tuple[str, ...]
    gates: tuple[str, ...]
    proves: tuple[str, ...]
    changes_tests: bool | tuple[str, ...]
    best_of: tuple[str, ...]
    reviewer: str | None
    worktree: str | None
    """None for a unit that works in place."""
    prompt: str | None = None
    """All that its agent will be told, if that was asked for."""


class Outline(Struct, kw_only=True):
    ok: bool = True
    goal: str
    bases: list[BaseOutline]
    setup: tuple[str, ...]
    build: tuple[str, ...]
    gates: tuple[str, ...]
    notify: str | None
    schedule: Schedule
    keep_going: bool
    writers: int
    """The most at once."""
    waves: list[list[str]]
    """A rolling plan does not wait for these: they only show an order in which it could run."""
    units: list[UnitOutline]
    fewest_agents: int
    """If every unit passes at its first try."""
    most_agents: int
    """With every fix, probe and review. Conflicts and the person's requests may start more."""
    notes: tuple[str, ...]
    hint: str | None
    """Why `schedule: rolling` would be faster, if it would."""


def outline(plan: Plan) -> Outline:
    tracked = {base.repo: sorted(tracked_files(base)) for base in plan.bases}
    covered = cache(lambda repo, writes: _count_covered(Scope(writes), tracked[repo]))
    planned = waves(plan)
    return Outline(
        goal=plan.goal,
        bases=[_base_outline(plan, base) for base in plan.bases],
        setup=plan.setup,
        build=plan.build,
        gates=tuple(map(_gate, plan.gates)),
        notify=plan.notify,
        schedule=plan.schedule,
        keep_going=plan.keep_going,
        writers=plan.limits.writers,
        waves=planned,
        units=[_unit_outline(unit, covered(unit.repo, unit.writes)) for unit in plan.main_units],
        fewest_agents=_fewest_agents(plan),
        most_agents=_most_agents(plan),
        notes=plan.notes,
        hint=_hint(plan, planned),
    )


def _fewest_agents(plan: Plan) -> int:
    each = ((bool(unit.prompt) + bool(unit.review)) * (len(unit.best_of) or 1) for unit in plan.main_units)
    return sum(each) + plan.judge


def _most_agents(plan: Plan) -> int:
    def for_one(unit: Unit) -> int:
        fixes = plan.limits.fixes if unit.prompt else 0
        # Its first try, a fix for each failed check, a probe of a blocker, and the try after that.
        workers = 1 + fixes + 2 if unit.prompt else 0
        # A reviewer has fixes of its own. The work is reviewed again after those, and after any other fix.
        return workers + (1 + 3 * fixes if unit.review else 0)

    return sum(for_one(unit) * (len(unit.best_of) or 1) for unit in plan.main_units) + plan.judge


def _hint(plan: Plan, planned: list[list[str]]) -> str | None:
    if plan.schedule == "rolling" or not (wait := needless_wait(plan, planned)):
        return None
    return (
        f"In waves, `{wait[0]}` waits for `{wait[1]}`, which it does not need."
        " With `schedule: rolling` it could start sooner."
    )


def _gate(gate: Gate) -> str:
    if not gate.hidden:
        return gate.run
    return f"{gate.run.rstrip()}  # hidden" + ("" if gate.hidden is True else f", with {gate.hidden}")


def _base_outline(plan: Plan, base: Base) -> BaseOutline:
    settings, file = plan.settings(base.repo), plan.settings_files.get(base.repo)
    return BaseOutline(
        repo=base.repo,
        commit=base.commit,
        branch=base.branch,
        settings_file=file.name if file else None,
        from_settings_file=file.keys if file else (),
        setup=settings.setup,
        build=settings.build,
        gates=tuple(map(_gate, settings.gates)),
    )


def _unit_outline(unit: Unit, files: int) -> UnitOutline:
    return UnitOutline(
        label=unit.label,
        repo=unit.repo,
        agent=unit.agent if unit.prompt else None,
        run=unit.run,
        branch=unit.branch,
        branch_commit=unit.branch_commit,
        writes=unit.writes,
        files=files,
        needs=unit.needs,
        gates=tuple(map(_gate, unit.gates)),
        proves=unit.proves,
        changes_tests=unit.changes_tests,
        best_of=unit.best_of,
        reviewer=" ".join(filter(None, (unit.review.agent, unit.review.model))) if unit.review else None,
        worktree=None if unit.in_place else str(free_path(Path(unit.repo), unit.label)),
    )


def _count_covered(scope: Scope, sorted_paths: list[str]) -> int:
    # A pattern's literal text rules out most paths far faster than matching them would.
    candidates: set[str] = set()
    for glob in scope.globs:
        start, *rest = re.split(r"\*\*/|[*?]", "/".join(glob))
        longest = max(rest, key=len, default="")
        below = sorted_paths[
            bisect_left(sorted_paths, start) : bisect_left(sorted_paths, start + "\U0010ffff")
        ]
        candidates.update([path for path in below if longest in path])
    return sum(map(scope.covers, candidates))
