"""Fills the templates in make/reference/ from the source, and writes them to docs/reference/."""

import inspect
import json
import re
from pathlib import Path
from pkgutil import resolve_name

import click
import jinja2

from abreast import cli
from abreast.plan import format, shapes, values
from abreast.primitives import catalog
from abreast.runner.report import EXIT_CODES
from abreast.runner.state.reasons import RULES
from abreast.serve.schemas import schema_of
from abreast.serve.toolbox import load_family

TEMPLATES = Path(__file__).parent / "reference"
PAGES = Path(__file__).parents[1] / "docs/reference"
NOTICE = "<!-- Made by `make reference` from make/reference/{} and the source. Edit those, not this page. -->"


def pages():
    """The text of each page, by its path."""
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(TEMPLATES),
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        keep_trailing_newline=True,
    )
    environment.globals.update(
        sections=cli.SECTIONS,
        exit_codes=EXIT_CODES,
        rules=RULES,
        format=format,
        **{f.__name__: f for f in (summary_of, command_entry, key_table, family_tools, primitive_tools)},
        **{f.__name__: f for f in (constant, number, size, time, most)},
    )
    texts = {name: environment.get_template(name).render() for name in environment.list_templates(["md"])}
    return {
        PAGES / name: text.replace("\n", f"\n\n{NOTICE.format(name)}\n", 1) for name, text in texts.items()
    }


def table(header, rows):
    lines = [header, ["---"] * len(header), *rows]
    return "\n".join("| " + " | ".join(cell.replace("|", "\\|") for cell in line) + " |" for line in lines)


def listed(names):
    return ", ".join(f"`{name}`" for name in names)


# Commands

# Click writes the bounds of a number as a formula.
RANGES = {
    r"x>=(-?\d+)": r"at least \1",
    r"(\d+)<=x<=(\d+)": r"\1 to \2",
    r"0<x<=(\d+)\.0": r"at most \1",
}


def context_of(path):
    context = click.Context(cli.abreast, info_name="abreast")
    for name in path.split():
        context = click.Context(context.command.get_command(context, name), context, name)
    return context


def summary_of(path):
    return context_of(path).command.get_short_help_str(200)


def command_entry(path):
    context = context_of(path)
    command = context.command
    usage = " ".join(["abreast", path, *command.collect_usage_pieces(context)])
    parts = [f"### `abreast {path}`", f"```text\n{usage}\n```"]
    # Click leaves the lines after a \b as they are, so examples stand there.
    prose, *blocks = inspect.cleandoc(command.help).split("\b\n")
    parts.append(prose.strip())
    if options := [param for param in command.params if param.param_type_name == "option"]:
        rows = [option_row(option, context) for option in options if option.name != "store"]
        parts += [table(["Option", "Meaning"], rows)] * bool(rows)
    for block in blocks:
        lines = [line.strip() for line in block.strip().splitlines()]
        if lines[0].endswith(":"):
            parts.append(lines.pop(0))
        parts.append("\n".join(["```sh", *lines, "```"]))
    parts += [command_entry(f"{path} {name}") for name in getattr(command, "commands", ())]
    return "\n\n".join(parts)


def option_row(option, context):
    assert option.help, f"{option.opts[0]} of `{context.command_path}` has no help"
    flags, meaning = option.get_help_record(context)
    for pattern, words in RANGES.items():
        meaning = re.sub(pattern, words, meaning)
    return f"`{flags}`", " ".join(meaning.split())


# Plan keys

TYPES = {
    values.Text: "text",
    values.Flag: "true or false",
    values.Integer: "number",
    values.Dollars: "dollars",
    values.Duration: "time",
}
SECTIONS = {
    format.UNIT: "[unit](#a-unit)",
    format.GATE: "[gate](#a-gate)",
    format.LIMITS: "[limits](#limits)",
    format.AGENT: "[agent](#an-agent)",
}


def key_table(record, **pages):
    """`pages` has a link for each key on which the manual says more."""
    assert set(pages) <= set(record.keys)
    return table(["Key", "Type", "Default", "Meaning"], key_rows(record, pages))


def key_rows(record, pages, prefix=""):
    for name, key in record.keys.items():
        assert key.description, f"the plan key `{name}` has no description"
        more = f" [More]({pages[name]})" if name in pages else ""
        default = "required" if key.required else key.default
        yield f"`{prefix}{name}`", type_of_key(key.kind), default, key.description + more
        inner = getattr(key.kind, "kind", key.kind)
        if isinstance(inner, shapes.Record) and inner not in SECTIONS:
            yield from key_rows(inner, {}, f"{name}.")


def type_of_key(kind):
    match kind:
        case shapes.Many():
            return f"list of {type_of_key(kind.kind)}"
        case shapes.Named():
            return f"map of name to {type_of_key(kind.kind)}"
        case shapes.FlagOr():
            return f"true, false or {type_of_key(kind.kind)}"
        case shapes.NumberOr():
            return f"number or {type_of_key(kind.kind)}"
        case shapes.Record():
            return SECTIONS.get(kind, "map")
        case values.Choice():
            return listed(kind.choices)
    return TYPES[type(kind)]


# Tools

# In place of descriptions that are too long for a table.
MEANINGS = {"plan": "A [plan](plan-keys.md), as an object."}


def family_tools(family):
    entries = []
    for operation in load_family(family).operations:
        notes = ["Read-only."] * operation.read_only + ["Main only."] * (not operation.for_agents)
        summary = " ".join([operation.summary, *notes])
        entries.append(
            tool_entry(operation.name, summary, schema_of(operation.input), schema_of(operation.result))
        )
    return "\n\n".join(entries)


def primitive_tools():
    entries = []
    for slug, tool in catalog.TOOLS.items():
        entry = tool_entry(slug, tool.summary, catalog.input_schema(slug), catalog.output_schema(slug))
        needs = tool.input.required_fields.items()
        extra = [f"To {action}, also give {listed(names)}." for action, names in needs if names]
        entries.append("\n".join([entry, *extra]))
    return "\n\n".join(entries)


def tool_entry(name, summary, given, result):
    rows = list(argument_rows(given))
    arguments = table(["Argument", "Type", "Default", "Meaning"], rows) if rows else "No arguments."
    fields = listed(result.get("properties", [])) or "an object"
    return "\n\n".join([f"### `{name}`", summary, arguments, f"Result: {fields}."])


def argument_rows(schema, prefix=""):
    for name, declared in schema.get("properties", {}).items():
        field = choices_of(declared)[0]
        kind = " or ".join(map(type_of_argument, choices_of(declared)))
        default = "" if field.get("default") in (None, [], {}, ()) else f"`{json.dumps(field['default'])}`"
        if name in schema.get("required", []):
            default = "required"
        meaning = MEANINGS.get(name) or " ".join(field.get("description", "").split())
        yield f"`{prefix}{name}`", kind, default, meaning
        yield from argument_rows(field, f"{prefix}{name}.")


def choices_of(declared):
    return [choice | declared for choice in declared.get("anyOf", [{}]) if choice.get("type") != "null"]


def type_of_argument(field):
    if "enum" in field:
        return listed(field["enum"])
    if field.get("type") == "array":
        return f"list of {type_of_argument(field.get('items', {}))}"
    return field.get("type", "any")


# Limits


def constant(name):
    """A name below `abreast`, such as `plan.parse.MAX_BYTES`. A number stands for itself."""
    return resolve_name(f"abreast.{name}") if isinstance(name, str) else name


def number(name):
    return f"{constant(name):,}"


def size(name):
    """In the unit that gives the smallest whole number."""
    units = {"GB": 10**9, "MiB": 2**20, "MB": 10**6, "KiB": 2**10, "kB": 10**3, "bytes": 1}
    amount = constant(name)
    unit = next(unit for unit, length in units.items() if amount % length == 0)
    return f"{amount // units[unit]:,} {unit}"


def time(name):
    units = {"day": 86_400, "hour": 3_600, "minute": 60, "second": 1}
    seconds = constant(name) / (1000 if str(name).endswith("_MS") else 1)
    unit = next((unit for unit, length in units.items() if seconds % length == 0), "second")
    amount = seconds / units[unit]
    return f"{amount:g} {unit}{'s' * (amount != 1)}"


def most(tool, argument):
    """The largest value, or the greatest length, that a tool's schema allows."""
    if tool in catalog.TOOLS:
        schema = catalog.input_schema(tool)
    else:
        operations = load_family(tool.partition(".")[0]).operations
        schema = next(schema_of(operation.input) for operation in operations if operation.name == tool)
    field = choices_of(schema["properties"][argument])[0]
    return field.get("maximum") or field.get("maxLength") or int(re.search(r",(\d+)\}", field["pattern"])[1])


if __name__ == "__main__":
    for path, text in pages().items():
        path.write_text(text, encoding="utf-8")
