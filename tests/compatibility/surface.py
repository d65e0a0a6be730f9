"""What is public, read from the product itself. `make surface` adds what is new to surface.yaml."""

import inspect
import json
from importlib.metadata import distribution
from pathlib import Path

import click
import yaml

import abreast
from abreast import cli
from abreast.agents.result import Result
from abreast.bus.board import Board
from abreast.bus.lineage import Lineage
from abreast.bus.postmortem import Postmortem
from abreast.hook.dialects import EDITING_TOOLS
from abreast.plan.format import schema_text
from abreast.primitives import catalog
from abreast.runner.report import Report
from abreast.serve import app, responses
from abreast.serve.schemas import schema_of
from abreast.serve.toolbox import FAMILIES, Toolbox, load_family
from abreast.serve.workers import Workers

SNAPSHOT = Path(__file__).with_name("surface.yaml")
HEADING = """\
# What every later release must keep. `make surface` adds what is new, and never takes a name away.
# `a.b` is a field of a, `a[]` an item of a list, `a.*` any key, `a=b` a choice, and `1:a` a position.
"""
DOCUMENTS = {"report": Report, "board": Board, "lineage": Lineage, "postmortem": Postmortem}


def recorded():
    return yaml.safe_load(SNAPSHOT.read_text(encoding="utf-8"))


def current():
    """The names under each subject."""
    subjects = [
        ("programs", [script.name for script in distribution("abreast").entry_points]),
        *commands(cli.abreast, "abreast"),
        ("abreast-hook", EDITING_TOOLS),
        ("plan", fields(json.loads(schema_text()))),
        ("an agent's result", fields(schema_of(Result))),
        *((f"JSON of {name}", fields(schema_of(shape))) for name, shape in DOCUMENTS.items()),
        *tools(),
        ("routes", routes()),
        ("HTTP errors", [f"{code}={status}" for code, status in responses.STATUSES.items()]),
        *python_api(),
    ]
    return {subject: found for subject, names in subjects if (found := sorted(set(names)))}


def missing(wanted, present):
    return [
        f"{subject}: {name}"
        for subject, names in wanted.items()
        for name in names
        if name not in present.get(subject, [])
    ]


def commands(command, path):
    context = click.Context(command)
    names = command.list_commands(context) if isinstance(command, click.Group) else []
    yield path, [*names, *parameters(command)]
    for name in names:
        yield from commands(command.get_command(context, name), f"{path} {name}")


def parameters(command):
    positions = [parameter for parameter in command.params if isinstance(parameter, click.Argument)]
    for parameter in command.params:
        if parameter in positions:
            spellings = [f"{positions.index(parameter) + 1}:{parameter.name.upper()}"]
        else:
            spellings = [] if parameter.hidden else [*parameter.opts, *parameter.secondary_opts]
        yield from spellings
        for spelling in spellings[:1]:
            yield from (f"{spelling}={choice}" for choice in getattr(parameter.type, "choices", ()))


def fields(schema, path=""):
    """Every field and choice in a JSON Schema that has no references."""
    if not isinstance(schema, dict):
        return
    assert "$ref" not in schema, path
    yield from (f"{path}={choice}" for choice in schema.get("enum", ()))
    for name, inner in schema.get("properties", {}).items():
        yield (below := f"{path}.{name}".removeprefix("."))
        yield from fields(inner, below)
    yield from fields(schema.get("items"), f"{path}[]")
    yield from fields(schema.get("additionalProperties"), f"{path}.*")
    for alternative in (*schema.get("anyOf", ()), *schema.get("oneOf", ())):
        yield from fields(alternative, path)


def tools():
    operations = [operation for family in FAMILIES for operation in load_family(family).operations]
    schemas = [(each.name, schema_of(each.input), schema_of(each.result)) for each in operations]
    schemas += [(slug, catalog.input_schema(slug), catalog.output_schema(slug)) for slug in catalog.TOOLS]
    yield "tools", [name for name, _, _ in schemas]
    for name, given, result in schemas:
        yield f"{name} takes", fields(given)
        yield f"{name} can do without", set(given.get("properties", ())) - set(given.get("required", ()))
        yield f"{name} gives", ["the JSON of report"] if result == schema_of(Report) else fields(result)


def routes():
    with Toolbox() as toolbox, Workers(toolbox) as workers:
        served = [route for route in app.build(workers).routes if not route.path.startswith("/assets/")]
    return [f"{method} {route.path}" for route in served for method in route.methods - {"HEAD"}]


def python_api():
    yield "Python abreast", abreast.__all__
    for name in abreast.__all__:
        exported = getattr(abreast, name)
        if not inspect.isclass(exported):
            yield from signature(f"Python {name}()", exported)
            continue
        members = [*vars(exported), *inspect.get_annotations(exported)]
        members += vars(exported("")) if issubclass(exported, Exception) else []
        public = [member for member in members if member[0] != "_" or member == "__enter__"]
        yield f"Python {name}", public
        for member in public:
            if inspect.isfunction(method := getattr(exported, member, None)):
                yield from signature(f"Python {name}.{member}()", method)


def signature(subject, function):
    given = [each for each in inspect.signature(function).parameters.values() if each.name != "self"]
    positions = [f"{n}:{each.name}" for n, each in enumerate(given, 1) if each.kind != each.KEYWORD_ONLY]
    yield f"{subject} takes", [*positions, *(each.name for each in given if each.kind == each.KEYWORD_ONLY)]
    yield f"{subject} can do without", [each.name for each in given if each.default is not each.empty]


def record_additions():
    surface = current()
    for subject, names in recorded().items():
        surface[subject] = sorted({*names, *surface.get(subject, [])})
    text = yaml.safe_dump(surface, sort_keys=False, allow_unicode=True)
    SNAPSHOT.write_text(HEADING + text, encoding="utf-8")


if __name__ == "__main__":
    record_additions()
