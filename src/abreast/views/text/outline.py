"""A plan's outline, as `abreast check` prints it."""

from collections.abc import Iterator
from pathlib import Path

from abreast.plan.outline import BaseOutline, Outline, UnitOutline
from abreast.text import count, one_line, plain, some


def as_text(outline: Outline) -> str:
    return plain("\n".join(_lines(outline)))


def _lines(outline: Outline) -> Iterator[str]:
    yield from _rows("", goal=[one_line(outline.goal)] if outline.goal else [])
    if any(base.settings_file for base in outline.bases):
        for base in outline.bases:
            yield from _rows("", base=[_base(base)], settings=_origin(base))
            yield from _rows("", setup=base.setup, build=base.build, gates=base.gates)
    else:
        yield from _rows("", base=list(map(_base, outline.bases)))
        yield from _rows("", setup=outline.setup, build=outline.build, gates=outline.gates)
    yield from _rows("", notify=[outline.notify] if outline.notify else [])
    units = {unit.label: unit for unit in outline.units}
    is_rolling = outline.schedule == "rolling"
    if is_rolling and units:
        writers = count(outline.writers, "writer")
        yield f"\nRolling: each unit starts once what it needs has merged, with at most {writers} at once"
    for number, wave in enumerate(outline.waves, 1):
        if not is_rolling:
            yield f"\nWave {number}"
        for label in wave:
            yield from _unit_lines(units[label], with_repo=len(outline.bases) > 1)
    for unit in outline.units:
        if unit.prompt:
            yield f"\n──── The prompt of {unit.label} ────\n\n{unit.prompt.rstrip()}"
    keeps_going = outline.keep_going and "After a unit fails, those that do not need it still start."
    if notes := [note for note in (*outline.notes, keeps_going, outline.hint) if note]:
        yield "\nNotes"
        yield from (f"  - {note}" for note in notes)
    order = ", rolling" if is_rolling else f" in {count(len(outline.waves), 'wave')}"
    if outline.most_agents:
        yield (
            f"\nThe run starts {count(outline.fewest_agents, 'agent')} if all goes well, and up to"
            f" {outline.most_agents:,} if not. A merge conflict adds one more."
        )
    yield f"\nThe plan can run: {count(len(units), 'unit')}{order}." if units else "\nThe settings are valid."


def _origin(base: BaseOutline) -> list[str]:
    keys = ", ".join(base.from_settings_file) or "nothing"
    return [f"{keys} from {base.settings_file}"] if base.settings_file else []


def _base(base: BaseOutline) -> str:
    if base.commit is None:
        return f"{base.repo} (a plain folder)"
    return f"{base.repo} at {base.commit[:10]} ({base.branch or 'no branch'})"


def _worker(unit: UnitOutline) -> str:
    if unit.best_of:
        return f"best of {len(unit.best_of)}"
    return unit.agent or ("a branch" if unit.branch else "a command")


def _unit_lines(unit: UnitOutline, with_repo: bool) -> Iterator[str]:
    yield f"  {unit.label} ({_worker(unit)})"
    scope = f"{some(list(unit.writes), 6)} ({count(unit.files, 'file')} today)"
    tests = ["any test or snapshot"] if unit.changes_tests is True else list(unit.changes_tests or ())
    yield from _rows(
        "    ",
        repo=[unit.repo] if with_repo else [],
        run=[unit.run] if unit.run else [],
        branch=[f"{unit.branch} at {unit.branch_commit:.10}"] if unit.branch else [],
        writes=[scope if unit.writes else "nothing: it is read-only"],
        needs=[some(list(unit.needs), 6)] if unit.needs else [],
        agents=[", ".join(unit.best_of)] if unit.best_of else [],
        reviewer=[unit.reviewer] if unit.reviewer else [],
        gates=unit.gates,
        proves=unit.proves,
        tests=[f"may change {some(tests, 6)}"] if tests else [],
        worktree=[_place(unit)],
    )


def _place(unit: UnitOutline) -> str:
    if not unit.worktree:
        return f"none: it works in {unit.repo}"
    return f"one for each candidate, in {Path(unit.worktree).parent}" if unit.best_of else unit.worktree


def _rows(indent: str, **rows: list[str] | tuple[str, ...]) -> Iterator[str]:
    for name, values in rows.items():
        for index, value in enumerate(values):
            yield f"{indent}{'' if index else name:<10}" + value.strip().replace(
                "\n", "\n" + indent + " " * 10
            )
