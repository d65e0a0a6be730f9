"""A repository's settings in abreast.yaml: reading them, and putting a plan's own on top."""

import os
from collections.abc import Collection, Mapping
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from abreast.git.command import git, git_bytes
from abreast.plan import format, hidden_gates
from abreast.plan.files import decode, read_bytes
from abreast.plan.model import SETTINGS_FILE, RepoSettings, SettingsFile
from abreast.plan.parse import MAX_BYTES, Node, parse
from abreast.plan.problems import Diagnostics, LineIn, PlanRefused, quoted
from abreast.plan.shapes import Fields
from abreast.text import some

_PER_REPOSITORY_KEYS = ("base", *RepoSettings.__struct_fields__)


class Source(NamedTuple):
    name: str
    """What messages call it."""
    data: bytes


class Settings(NamedTuple):
    of_run: Fields
    by_repo: dict[str, Fields]
    """For each repository that has a file. The others have the run's."""
    files: dict[str, SettingsFile]


def in_checkout(root: Path, diagnostics: Diagnostics) -> Source | None:
    path = root / SETTINGS_FILE
    name = SETTINGS_FILE if root == Path.cwd() else str(path)
    if not os.path.lexists(path):
        if os.path.lexists(near := path.with_suffix(".yml")) and not _is_the_plan(near, diagnostics):
            diagnostics.note(f"{near} is not read. To have it apply to every run, name it {SETTINGS_FILE}.")
        return None
    cause = "It is not a file, or is a link to nothing"
    try:
        if path.is_file():
            return Source(name, read_bytes(path, MAX_BYTES))
    except OSError as error:
        cause = str(error.strerror)
    raise Diagnostics(name).fatal(None, f"The settings cannot be read: {cause}.", "Fix that, or remove it.")


def in_commit(root: Path, commit: str, called: str) -> Source | None:
    name, wanted = f"{called}:{SETTINGS_FILE}", f"{commit}:{SETTINGS_FILE}\n".encode()
    match git(root, "cat-file", "--batch-check", "--follow-symlinks", stdin=wanted).split():
        case [_, "missing"]:
            return None
        case [blob, "blob", size] if int(size) <= MAX_BYTES:
            return Source(name, git_bytes(root, "cat-file", "blob", blob))
    message = f"The settings are not a committed file of at most {MAX_BYTES // 1_000_000} MB."
    raise Diagnostics(name).fatal(None, message, "Commit them there as a plain file.")


def as_stored(files: Mapping[str, SettingsFile]) -> dict[str, Source]:
    """As they were when a run began. By now the checkout's may have a unit's changes."""
    return {
        repo: Source(f"{file.name} (as the run began)", file.text.encode()) for repo, file in files.items()
    }


def changed_since(files: Mapping[str, SettingsFile]) -> list[str]:
    """The paths of the files that have changed since the run stored them."""
    changed = []
    for repo, file in files.items():
        with suppress(PlanRefused):
            now = in_checkout(Path(repo), Diagnostics())
            if now and decode(now.data, "replace").splitlines() != decode(file.text.encode()).splitlines():
                changed.append(now.name)
    return changed


def of_checkout(root: Path) -> Fields:
    """Raises PlanRefused for a file that has problems."""
    diagnostics = Diagnostics()
    fields = read(root, in_checkout(root, diagnostics), diagnostics)
    diagnostics.refuse_if_any()
    return fields


def is_plan(tree: Node) -> bool:
    """A plan may have the same name."""
    return isinstance(tree.value, dict) and "units" in tree.value


def read(root: Path, source: Source | None, diagnostics: Diagnostics) -> Fields:
    """Empty if there is no file, or if it is a plan."""
    if source is None:
        return Fields()
    own = Diagnostics(source.name)
    try:
        tree = parse(source.data, own)
    except PlanRefused as refused:
        raise PlanRefused([*diagnostics.problems, *refused.problems]) from None
    if is_plan(tree):
        if not _is_the_plan(root / SETTINGS_FILE, diagnostics):
            diagnostics.note(f"{source.name} has `units`, so it is a plan, and none of its keys apply here.")
        return Fields()
    diagnostics.problems |= own.problems
    for note in own.notes:
        diagnostics.note(f"{source.name}: {note}")
    fields = (
        not tree.blank and format.SETTINGS.read(_with_file_name(tree, source.name), "", diagnostics)
    ) or Fields()
    hidden_gates.anchor_folders(fields, root)
    typed = fields.values.pop("repo", ".")
    if not Path(os.path.realpath(root / os.path.expanduser(typed))).is_relative_to(root):
        message = f"`repo` is {quoted(typed)}, but these are the settings of {root}."
        diagnostics.problem(
            fields.line_of("repo"), message, "Remove it, or move this file to that repository."
        )
    if fields.values.pop("workers", None):
        message = "`workers` can't be set in this file, or a commit could send your work to another machine."
        diagnostics.problem(
            fields.line_of("workers"), message, "Remove it, and use `--workers` or a plan's own key."
        )
    fields.nodes = {k: node for k, node in fields.nodes.items() if k not in ("repo", "workers", "$schema")}
    return fields


def settings_under(
    plan: Fields,
    repos: Collection[Path],
    has_several: bool,
    sources: Mapping[str, Source] | None,
    diagnostics: Diagnostics,
) -> Settings:
    """With no `sources`, each checkout's file is read.

    With several repositories, none sets keys for the whole run.
    """
    by_repo, files = {}, {}
    for root in repos:
        source = in_checkout(root, diagnostics) if sources is None else sources.get(str(root))
        defaults = read(root, source, diagnostics)
        if not (source and defaults.nodes):
            continue
        merged = _overlaid(defaults, plan, _PER_REPOSITORY_KEYS if has_several else defaults.nodes)
        used = _keys_taken_from_file(defaults, plan)
        if has_several and (
            ignored := [key for key in used if key.split(".")[0] not in _PER_REPOSITORY_KEYS]
        ):
            diagnostics.note(
                f"With several repositories, keys for the whole run come only from the plan. So {source.name}"
                f" does not set {some(list(map(quoted, ignored)), 20)}."
            )
            used = [key for key in used if key not in ignored]
        by_repo[str(root)] = merged
        files[str(root)] = SettingsFile(source.name, decode(source.data), tuple(used))
    return Settings(plan if has_several else next(iter(by_repo.values()), plan), by_repo, files)


def _overlaid(defaults: Fields, plan: Fields, keys: Collection[str]) -> Fields:
    """A key that the plan has wins, even if it is blank. `limits` and `agents` go entry by entry."""
    left = [key for key in keys if key in defaults.nodes and key not in plan.nodes]
    merged = Fields(
        plan.line,
        plan.nodes | {key: defaults.nodes[key] for key in left},
        plan.values | {key: defaults.values[key] for key in left if key in defaults.values},
        plan.invalid | defaults.invalid.difference(plan.nodes),
    )
    if "limits" in keys and (ours := plan.get("limits")) and (theirs := defaults.get("limits")):
        merged.values["limits"] = _overlaid(theirs, ours, theirs.nodes)
    if "agents" in keys and "agents" in plan.values:
        merged.values["agents"] = defaults.get("agents", {}) | plan.get("agents")
    return merged


def _keys_taken_from_file(defaults: Fields, plan: Fields) -> list[str]:
    keys = []
    for key, node in defaults.nodes.items():
        if key in ("limits", "agents") and isinstance(node.value, dict):
            ours = plan.nodes[key].value if key in plan.nodes else {}
            keys += [f"{key}.{name}" for name in node.value if isinstance(ours, dict) and name not in ours]
        elif key in defaults.values and key not in plan.nodes:
            keys.append(key)
    return keys


def _with_file_name(node: Node, file: str) -> Node:
    """With lines that name the file, since its values are checked together with the plan's."""
    value = node.value
    if isinstance(value, list):
        value = [_with_file_name(item, file) for item in value]
    elif isinstance(value, dict):
        value = {key: _with_file_name(item, file) for key, item in value.items()}
    return Node(value, LineIn(node.line or 1, file), node.blank)


def _is_the_plan(path: Path, diagnostics: Diagnostics) -> bool:
    return os.path.realpath(diagnostics.file or "") == os.path.realpath(path)
