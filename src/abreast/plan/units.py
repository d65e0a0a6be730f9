"""Turns the entries under `units` into units: defaults filled in, and `each` expanded."""

from collections import Counter
from collections.abc import Iterator, Sequence

from msgspec import Struct
from msgspec.structs import replace

from abreast.plan import labels
from abreast.plan.model import EVERYTHING, Gate, Limits, RepoSettings, Unit
from abreast.plan.parse import MAX_CHARACTERS
from abreast.plan.patterns import Patterns
from abreast.plan.problems import Diagnostics, quoted
from abreast.plan.shapes import Fields
from abreast.text import some

MAX_UNITS = 5_000
ITEM = "{item}"


class Draft(Struct):
    """A unit being checked, with the entry that it came from. Its `repo` is empty until that is found."""

    unit: Unit
    entry: Fields
    repo: str | None
    """Its own `repo` as typed, with the item filled in."""


def gates_of(fields: Fields) -> tuple[Gate, ...]:
    return tuple(Gate(**gate.values) for gate in fields.get("gates", ()) if gate.get("run"))


def draft_units(plan: Fields, patterns: Patterns, diagnostics: Diagnostics) -> list[Draft]:
    """What they inherit depends on their repository, so `inherit` comes later."""
    entries: tuple[Fields, ...] = plan.get("units", ())
    if not entries and "units" not in plan.invalid:
        diagnostics.problem(
            plan.line_of("units"), "The plan has no units.", "Add one, with a `label` and a `prompt`."
        )
    _check_size(plan, diagnostics)
    drafts: list[Draft] = []
    for number, entry in enumerate(entries, 1):
        if entry.has("branch") and not entry.has("writes"):
            entry.values["writes"] = EVERYTHING
        unit = _unit(entry, entry.get("label", f"unit-{number}"))
        _check_entry(entry, unit, diagnostics)
        _check_items(plan, entry, unit, diagnostics)
        for pattern in entry.get("protect", ()):
            patterns.accept(pattern, entry.line_of("protect", pattern))
        drafts += _expand_each(entry, unit, patterns)
    _check_unique_labels(drafts, diagnostics)
    return drafts


def _unit(entry: Fields, label: str) -> Unit:
    own = ("prompt", "run", "branch", "tier", "model", "writes", "needs", "proves", "changes_tests")
    given = {key: entry.get(key) for key in (*own, "in_place", "push") if key in entry.values}
    return Unit(label=label, repo="", gates=gates_of(entry), **given)


def inherit(draft: Draft, settings: RepoSettings, agent: str, limits: Limits) -> None:
    """Gives a unit its own value for each of these keys, or else the plan's."""
    defaults = {"agent": agent, **inherited(settings, limits)}
    draft.unit = replace(draft.unit, **{key: draft.entry.get(key, value) for key, value in defaults.items()})


def inherited(settings: RepoSettings, limits: Limits) -> dict[str, object]:
    return {
        "setup": settings.setup,
        "build": settings.build,
        "protect": settings.protect,
        "timeout": limits.timeout,
    }


def _expand_each(entry: Fields, unit: Unit, patterns: Patterns) -> Iterator[Draft]:
    items = list(dict.fromkeys(entry.get("each", ())))
    for label, item in zip(labels.for_items(unit.label, items) or [unit.label], items or [None], strict=True):
        item_text = item or ITEM
        writes = _paths(entry, "writes", item_text, patterns)
        changes_tests = (
            unit.changes_tests is True or _paths(entry, "changes_tests", item_text, patterns) or False
        )
        prompt = unit.prompt and unit.prompt.replace(ITEM, item_text)
        repo = entry.get("repo") and entry.get("repo").replace(ITEM, item_text)
        filled = replace(
            unit, label=label, item=item, prompt=prompt, writes=writes, changes_tests=changes_tests
        )
        yield Draft(filled, entry, repo)


def _paths(entry: Fields, key: str, item: str, patterns: Patterns) -> tuple[str, ...]:
    """The valid patterns under a key, with the item filled in."""
    lines = {typed.replace(ITEM, item): entry.line_of(key, typed) for typed in entry.get(key) or ()}
    return tuple(pattern for pattern, line in lines.items() if patterns.accept(pattern, line))


def _check_size(plan: Fields, diagnostics: Diagnostics) -> None:
    """Runs before anything is expanded, since `each` multiplies."""
    units = characters = 0
    for entry in plan.get("units", ()):
        items = entry.get("each") or [""]
        own = ("prompt", "run", "writes", "repo", "proves", "changes_tests")
        text = "".join(str(entry.get(key, "")) for key in own)
        text += "".join(str(entry.get(key, plan.get(key, ""))) for key in ("setup", "build", "protect"))
        units += len(items)
        characters += (len(text) + len(str(gates_of(entry)))) * len(items) + text.count(ITEM) * sum(
            map(len, items)
        )
        if units > MAX_UNITS or characters > MAX_CHARACTERS:
            limit = f"{MAX_UNITS:,} units" if units > MAX_UNITS else f"{MAX_CHARACTERS:,} characters"
            message = f"With `each` written out, the plan has more than {limit}."
            raise diagnostics.fatal(entry.line_of("each"), message, "Split it into several plans.")


def refuse_too_many(number: int, diagnostics: Diagnostics) -> None:
    """`number` counts each candidate as a unit."""
    if number > MAX_UNITS:
        message = f"The run would have {number:,} units and candidates, and the limit is {MAX_UNITS:,}."
        raise diagnostics.fatal(None, message, "Split the work into several runs.")


def refuse_too_long(units: Sequence[Unit], diagnostics: Diagnostics) -> None:
    """A run stores the prompt and the reviewer's rules with every unit and every candidate."""
    size = sum(len(unit.prompt or "") + len(unit.review.rules if unit.review else "") for unit in units)
    if size > MAX_CHARACTERS:
        message = (
            f"The prompts and review rules of all units and candidates have more than {MAX_CHARACTERS:,}"
            " characters."
        )
        raise diagnostics.fatal(
            None, message, "Keep long texts in files, or split the work into several runs."
        )


def check_count(plan: Fields, units: int, limits: Limits, diagnostics: Diagnostics) -> None:
    typed: Fields = plan.get("limits", Fields())
    unreadable = "units" in typed.invalid or ("limits" in plan.invalid and "limits" not in plan.values)
    if units > limits.units and not unreadable:
        diagnostics.problem(
            typed.line_of("units") or plan.line_of("units"),
            f"The plan has {units:,} units, and `limits.units` is {limits.units:,}.",
            f"Raise it, with `limits: {{units: {units}}}`. Any number then runs, a few at a time.",
        )


def _check_entry(entry: Fields, unit: Unit, diagnostics: Diagnostics) -> None:
    name = quoted(unit.label)
    if not labels.is_valid(unit.label):
        example = labels.slug(unit.label)[: labels.MAX_LABEL] or "docs"
        message = f"The label {name} cannot name a branch and a folder."
        diagnostics.problem(entry.line_of("label"), message, f"{labels.RULE}, such as `{example}`.")
    kinds = ("prompt", "run", "branch")
    if len(given := [kind for kind in kinds if entry.get(kind)]) > 1:
        way_out = "Keep one, or make two units."
        if unit.branch:
            way_out += " To start from a branch, use the plan's `base`."
        diagnostics.problem(
            entry.line_of(given[1]), f"{name} has both `{given[0]}` and `{given[1]}`.", way_out
        )
    if not any(map(entry.has, kinds)):
        way_out = "Give it a `prompt` for an agent, a shell command as `run`, or a `branch` to verify."
        diagnostics.problem(entry.line, f"{name} has nothing to do.", way_out)
    if unit.proves and not unit.writes and "writes" not in entry.invalid:
        message = f"{name} is read-only, so it cannot turn its `proves` from red to green."
        diagnostics.problem(entry.line_of("proves"), message, "Give it `writes`, or drop `proves`.")
    if unit.changes_tests and not unit.writes and "writes" not in entry.invalid:
        message = f"{name} is read-only, so it cannot change tests."
        way_out = "List the tests under `writes` too, or drop `changes_tests`."
        diagnostics.problem(entry.line_of("changes_tests"), message, way_out)
    if (unit.run or unit.branch) and (
        ignored := [f"`{key}`" for key in ("agent", "tier", "model") if key in entry.values]
    ):
        what = "runs a command and no agent" if unit.run else "is a branch and has no agent"
        diagnostics.note(f"{name} {what}, so it ignores {some(ignored)}.", entry.line)
    if unit.branch:
        _check_branch(entry, unit, diagnostics)


def _check_branch(entry: Fields, unit: Unit, diagnostics: Diagnostics) -> None:
    name = quoted(unit.label)
    if unit.in_place:
        message = f"{name} is a branch, so it cannot work in place."
        diagnostics.problem(entry.line_of("in_place"), message, "Drop `in_place`.")
    if entry.has("each"):
        message = f"{name} is one branch, so it cannot have `each`."
        diagnostics.problem(entry.line_of("each"), message, "Write a unit for each branch.")
    if not unit.writes and "writes" not in entry.invalid:
        message = f"{name} is a branch, so it cannot be read-only."
        diagnostics.problem(entry.line_of("writes"), message, "Drop `writes`, or list what it may change.")


def _check_items(plan: Fields, entry: Fields, unit: Unit, diagnostics: Diagnostics) -> None:
    name, items, line = quoted(unit.label), entry.get("each"), entry.line_of("each")
    if items == () and "each" not in entry.invalid:
        diagnostics.problem(line, f"The `each` of {name} is empty.", "List its items, or remove the unit.")
    if repeated := [quoted(item) for item, uses in Counter(items or ()).items() if uses > 1]:
        diagnostics.problem(line, f"The `each` of {name} repeats {some(repeated)}.", "List each item once.")
    prepare = [command for key in ("setup", "build") for command in entry.get(key, plan.get(key, ()))]
    commands = [unit.run or "", *unit.proves, *prepare, *(gate.run for gate in unit.gates)]
    if items and any(ITEM in command for command in commands):
        diagnostics.note(
            f'`{ITEM}` is not replaced in the commands of {name}. Write "$ABREAST_ITEM" there.', line
        )
    if "each" not in entry.nodes and ITEM in str((unit.prompt, unit.writes, unit.changes_tests)):
        diagnostics.note(f"{name} has no `each`, so its `{ITEM}` stays as it is.", entry.line)


def _check_unique_labels(drafts: list[Draft], diagnostics: Diagnostics) -> None:
    first: dict[str, tuple[str, Fields]] = {}
    for draft in drafts:
        for label in (draft.entry.get("label", draft.unit.label), draft.unit.label):
            other, entry = first.setdefault(label.lower(), (label, draft.entry))
            if entry is not draft.entry:
                where = f"the unit on line {entry.line}" if entry.line else "another unit"
                case = "" if other == label else f", as {quoted(other)}: some file systems ignore letter case"
                message = f"The label {quoted(label)} is taken by {where}{case}."
                diagnostics.problem(draft.entry.line_of("label"), message, "Rename one of them.")
                break
