"""Turns the entries under `units` into units: defaults filled in, and `each` expanded."""

from collections import Counter
from collections.abc import Iterator

from msgspec import Struct
from msgspec.structs import replace

from abreast.plan import labels
from abreast.plan.model import Gate, Limits, Unit
from abreast.plan.parse import MAX_CHARACTERS
from abreast.plan.patterns import Patterns
from abreast.plan.problems import Review, quoted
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


def draft_units(plan: Fields, limits: Limits, patterns: Patterns, review: Review) -> list[Draft]:
    entries: tuple[Fields, ...] = plan.get("units", ())
    if not entries and "units" not in plan.invalid:
        review.problem(
            plan.line_of("units"), "The plan has no units.", "Add one, with a `label` and a `prompt`."
        )
    _check_size(plan, limits, review)
    drafts: list[Draft] = []
    for number, entry in enumerate(entries, 1):
        unit = _unit(entry, entry.get("label", f"unit-{number}"), plan, limits)
        _check_entry(entry, unit, review)
        for pattern in entry.get("protect", ()):
            patterns.accept(pattern, entry.line_of("protect", pattern))
        drafts += _expand_each(entry, unit, patterns)
    _check_unique_labels(drafts, review)
    return drafts


def _unit(entry: Fields, label: str, plan: Fields, limits: Limits) -> Unit:
    own = ("prompt", "run", "tier", "model", "writes", "needs", "proves", "changes_tests", "in_place", "push")
    inherited = ("agent", "setup", "build", "protect")
    return Unit(
        label=label,
        repo="",
        gates=gates_of(entry),
        timeout=entry.get("timeout", limits.timeout),
        **{key: entry.get(key) for key in own if key in entry.values},
        **{key: value for key in inherited if (value := entry.get(key, plan.get(key))) is not None},
    )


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


def _check_size(plan: Fields, limits: Limits, review: Review) -> None:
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
            raise review.fatal(entry.line_of("each"), message, "Split it into several plans.")
    typed: Fields = plan.get("limits", Fields())
    unreadable = "units" in typed.invalid or ("limits" in plan.invalid and "limits" not in plan.values)
    if units > limits.units and not unreadable:
        review.problem(
            typed.line_of("units") or plan.line_of("units"),
            f"The plan has {units:,} units, and `limits.units` is {limits.units:,}.",
            f"Raise it, with `limits: {{units: {units}}}`. Any number then runs, a few at a time.",
        )


def _check_entry(entry: Fields, unit: Unit, review: Review) -> None:
    name = quoted(unit.label)
    if not labels.is_valid(unit.label):
        example = labels.slug(unit.label)[: labels.MAX_LABEL] or "docs"
        message = f"The label {name} cannot name a branch and a folder."
        review.problem(entry.line_of("label"), message, f"{labels.RULE}, such as `{example}`.")
    if unit.prompt and unit.run:
        review.problem(
            entry.line_of("run"), f"{name} has both `prompt` and `run`.", "Keep one, or make two units."
        )
    if not entry.has("prompt") and not entry.has("run"):
        way_out = "Give it a `prompt` for an agent, or a shell command as `run`."
        review.problem(entry.line, f"{name} has nothing to do.", way_out)
    if unit.proves and not unit.writes and "writes" not in entry.invalid:
        message = f"{name} is read-only, so it cannot turn its `proves` from red to green."
        review.problem(entry.line_of("proves"), message, "Give it `writes`, or drop `proves`.")
    if unit.changes_tests and not unit.writes and "writes" not in entry.invalid:
        message = f"{name} is read-only, so it cannot change tests."
        way_out = "List the tests under `writes` too, or drop `changes_tests`."
        review.problem(entry.line_of("changes_tests"), message, way_out)
    if unit.run and (ignored := [f"`{key}`" for key in ("agent", "tier", "model") if key in entry.values]):
        review.note(f"{name} runs a command and no agent, so it ignores {some(ignored)}.", entry.line)
    _check_items(entry, unit, review)


def _check_items(entry: Fields, unit: Unit, review: Review) -> None:
    name, items, line = quoted(unit.label), entry.get("each"), entry.line_of("each")
    if items == () and "each" not in entry.invalid:
        review.problem(line, f"The `each` of {name} is empty.", "List its items, or remove the unit.")
    if repeated := [quoted(item) for item, uses in Counter(items or ()).items() if uses > 1]:
        review.problem(line, f"The `each` of {name} repeats {some(repeated)}.", "List each item once.")
    commands = [unit.run or "", *unit.proves, *unit.setup, *unit.build, *(gate.run for gate in unit.gates)]
    if items and any(ITEM in command for command in commands):
        review.note(f'`{ITEM}` is not replaced in the commands of {name}. Write "$ABREAST_ITEM" there.', line)
    if not entry.has("each") and ITEM in str((unit.prompt, unit.writes, unit.changes_tests)):
        review.note(f"{name} has no `each`, so its `{ITEM}` stays as it is.", entry.line)


def _check_unique_labels(drafts: list[Draft], review: Review) -> None:
    first: dict[str, tuple[str, Fields]] = {}
    for draft in drafts:
        for label in (draft.entry.get("label", draft.unit.label), draft.unit.label):
            other, entry = first.setdefault(label.lower(), (label, draft.entry))
            if entry is not draft.entry:
                where = f"the unit on line {entry.line}" if entry.line else "another unit"
                case = "" if other == label else f", as {quoted(other)}: some file systems ignore letter case"
                message = f"The label {quoted(label)} is taken by {where}{case}."
                review.problem(draft.entry.line_of("label"), message, "Rename one of them.")
                break
