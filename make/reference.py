"""Writes docs/tools.md from the table of operations. Run it with `make reference`."""

import json
from pathlib import Path

from abreast.primitives import catalog
from abreast.serve.schemas import schema_of
from abreast.serve.toolbox import load_family

PAGE = Path(__file__).parents[1] / "docs/tools.md"
OPENING = """\
# Tool reference

<!-- Made by `make reference` from the operations' declarations. Change those, not this page. -->

Every tool, with its arguments and the fields of its result. [MCP and the shell](mcp.md) says how to call
them and who is offered which. `tools/list` gives the full JSON Schemas.
"""
SECTIONS = {
    "abreast": "Runs: `abreast.*`",
    "manta": "The bus: `manta.*`",
    "lab": "The primitives: `lab.*`",
}
# In place of descriptions that are too long for a table.
MEANINGS = {"plan": "A [plan](plans.md), as an object."}


def page():
    parts = [OPENING]
    for name, title in SECTIONS.items():
        parts.append(f"## {title}\n")
        for operation in load_family(name).operations:
            notes = ["Read-only."] * operation.read_only
            notes += ["Main only."] * (not operation.for_agents)
            summary = " ".join([operation.summary, *notes])
            parts += entry(operation.name, summary, schema_of(operation.input), schema_of(operation.result))
    parts.append("## Inputs of `lab.invoke_tool`\n")
    for slug, tool in catalog.TOOLS.items():
        parts += entry(slug, tool.summary, catalog.input_schema(slug), catalog.output_schema(slug))
        for action, names in tool.input.required_fields.items():
            if names:
                parts[-1] += f"To {action}, also give {listed(names)}.\n"
    return "\n".join(parts)


def entry(name, summary, given, result):
    table = ["| Argument | Type | Default | Meaning |", "|---|---|---|---|", *rows(given)]
    arguments = "\n".join(table) if given.get("properties") else "No arguments."
    fields = listed(result.get("properties", [])) or "an object"
    return [f"### `{name}`\n", f"{summary}\n", f"{arguments}\n", f"Result: {fields}.\n"]


def rows(schema, prefix=""):
    for name, declared in schema.get("properties", {}).items():
        choices = [choice for choice in declared.get("anyOf", [{}]) if choice.get("type") != "null"]
        field = choices[0] | declared
        kind = " or ".join(type_of(choice | declared) for choice in choices)
        default = "" if field.get("default") in (None, [], {}, ()) else f"`{json.dumps(field['default'])}`"
        if name in schema.get("required", []):
            default = "required"
        meaning = MEANINGS.get(name) or " ".join(field.get("description", "").split())
        cells = [f"`{prefix}{name}`", kind, default, meaning]
        yield "| " + " | ".join(cell.replace("|", "\\|") for cell in cells) + " |"
        yield from rows(field, f"{prefix}{name}.")


def type_of(field):
    if "enum" in field:
        return listed(field["enum"])
    if field.get("type") == "array":
        return f"list of {type_of(field.get('items', {}))}"
    return field.get("type", "any")


def listed(names):
    return ", ".join(f"`{name}`" for name in names)


if __name__ == "__main__":
    PAGE.write_text(page(), encoding="utf-8")
