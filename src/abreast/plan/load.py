"""Loads a plan from a file or from JSON. This creates nothing, and raises PlanRefused with all problems."""

from collections.abc import Mapping, Set
from pathlib import Path
from typing import NamedTuple

from msgspec.structs import replace

from abreast.plan import settings_file
from abreast.plan.adding import extended
from abreast.plan.check import check, check_object
from abreast.plan.files import read_bytes
from abreast.plan.model import SETTINGS_FILE, Plan
from abreast.plan.options import NONE
from abreast.plan.parse import MAX_BYTES, parse
from abreast.plan.problems import Diagnostics, PlanRefused, Problem
from abreast.plan.repos import root_around
from abreast.plan.settings_file import Source

__all__ = ["PlanRefused", "Problem", "load_plan", "plan_from_object", "plan_from_text"]


class PlanFile(NamedTuple):
    data: bytes
    name: str
    folder: Path


def load_plan(path: str, *, correcting: Plan | None = None, workers: str | None = None) -> Plan:
    """The plan that corrects a run's gets the abreast.yaml which that run began with, and its workers."""
    sources = settings_file.as_stored(correcting.settings_files) if correcting else None
    if correcting and workers is None:
        workers = correcting.workers or NONE
    plan = plan_from_text(*read_plan(path), sources=sources, workers=workers)
    return replace(plan, allows_plain_tcp=correcting.allows_plain_tcp) if correcting else plan


def read_plan(path: str) -> PlanFile:
    """A YAML or JSON file, or stdin if `path` is `-`."""
    try:
        data = read_bytes(path, MAX_BYTES)
    except OSError as error:
        way_out = "Check the path. `abreast init` writes a starter plan."
        if " " in path.strip() and not path.endswith((".yaml", ".yml", ".json")):
            way_out = 'If this is a task and no file, use `abreast run -p "TASK"`, or `abreast plan "TASK"`.'
        raise Diagnostics(path).fatal(None, f"The plan cannot be read: {error.strerror}.", way_out) from None
    if path == "-":
        return PlanFile(data, "<stdin>", Path.cwd())
    # A pipe, as in `<(make-plan)`, has no folder of its own.
    return PlanFile(data, path, Path(path).absolute().parent if Path(path).is_file() else Path.cwd())


def plan_from_text(
    data: bytes,
    file: str,
    folder: Path,
    *,
    sources: Mapping[str, Source] | None = None,
    workers: str | None = None,
) -> Plan:
    """As if `data` were saved in `folder`, under the name `file`."""
    diagnostics = Diagnostics(file)
    if holds_settings(PlanFile(data, file, folder)):
        way_out = 'It applies by itself. Give a task, as in `abreast run -p "TASK"`, or a plan with `units`.'
        raise diagnostics.fatal(None, "This file holds settings, and has no `units`.", way_out)
    return check(
        parse(data, diagnostics),
        diagnostics,
        folder=folder,
        current=Path.cwd(),
        sources=sources,
        workers=workers,
    )


def holds_settings(file: PlanFile) -> bool:
    is_named = Path(file.name).name == SETTINGS_FILE
    return is_named and not settings_file.is_plan(parse(file.data, Diagnostics(file.name)))


def plan_from_settings(file: PlanFile) -> Plan:
    """With one unit that does nothing, so that an abreast.yaml can be checked by itself."""
    diagnostics, root = Diagnostics(), root_around(file.folder)
    if root and root != file.folder.resolve():
        diagnostics.note(f"{file.name} is not read where it is. Move it to {root}.")
    plan = {"units": [{"label": "any", "run": "true", "writes": "**"}]}
    return check_object(plan, root or file.folder, diagnostics, {str(root): Source(file.name, file.data)})


def plan_from_object(data: object, folder: Path) -> Plan:
    """From decoded JSON. `folder` stands for both the current folder and the plan's."""
    return check_object(data, folder, Diagnostics())


def add_plan(run: Plan, file: PlanFile, finished: Set[str]) -> Plan:
    """A run's plan, with the units of this one at its end. They may overlap those that are `finished`."""
    diagnostics = Diagnostics(file.name)
    return extended(run, parse(file.data, diagnostics), diagnostics, folder=file.folder, may_overlap=finished)
