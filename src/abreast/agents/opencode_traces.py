"""Takes out what opencode itself writes to a project, which would count as the unit's work.

A file is put back only if opencode's own change is all that has happened to it.
"""

import shutil
from contextlib import suppress
from pathlib import Path

from abreast.agents.protocol import Task

_SETTINGS = [f"{folder}opencode.{kind}" for folder in ("", ".opencode/") for kind in ("json", "jsonc")]
_SCHEMA_LINE = b'\n  "$schema": "https://opencode.ai/config.json",'
# As it starts, opencode installs its plugin library in a project that has this folder.
_INSTALLED = [f".opencode/{name}" for name in (".gitignore", "package.json", "package-lock.json", "bun.lock")]
_MODULES = ".opencode/node_modules"


def start_mark(task: Task) -> Path:
    """Our plugin makes this file as it loads: after opencode's install, and before the model acts."""
    return task.scratch / "opencode-started"


def remember(task: Task) -> None:
    _copy(task, ".opencode").mkdir(parents=True, exist_ok=True)
    for name in (*_SETTINGS, *_INSTALLED):
        with suppress(OSError):
            shutil.copyfile(task.folder / name, _copy(task, name))
    if (task.folder / _MODULES).exists():
        _copy(task, _MODULES).touch()


def remove(task: Task) -> None:
    for name in _SETTINGS:
        with suppress(OSError):
            file, before = task.folder / name, _copy(task, name).read_bytes()
            stamped = b"{" + _SCHEMA_LINE + before.lstrip()[1:]
            if file.is_file() and file.stat().st_size == len(stamped) and file.read_bytes() == stamped:
                file.write_bytes(before)
    for name in _INSTALLED:
        with suppress(OSError):
            if not _last_changed_at_the_start(task, name):
                continue
            if _copy(task, name).exists():
                shutil.copyfile(_copy(task, name), task.folder / name)
            else:
                (task.folder / name).unlink()
    with suppress(OSError):
        if _last_changed_at_the_start(task, _MODULES) and not _copy(task, _MODULES).exists():
            shutil.rmtree(task.folder / _MODULES)


def _last_changed_at_the_start(task: Task, name: str) -> bool:
    remembered, started = _copy(task, ".opencode").stat(), start_mark(task).stat()
    return remembered.st_mtime_ns < (task.folder / name).lstat().st_ctime_ns <= started.st_mtime_ns


def _copy(task: Task, name: str) -> Path:
    return task.scratch / "before" / name
