"""Coding agents, each behind one small protocol.

Views import `agents.result`, and with it this file, so what runs agents loads only when called.
"""

from __future__ import annotations

import os
import shutil
from collections.abc import Callable, Sequence
from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING

from abreast.agents.protocol import AgentSettings, Task
from abreast.agents.result import Outcome, Progress
from abreast.errors import InvalidInput
from abreast.globs.scope import Scope

if TYPE_CHECKING:
    from abreast.agents.adapter import Adapter

BUILT_IN = ("claude", "codex", "gemini", "opencode")


def installed() -> list[str]:
    """The built-in CLIs that are on PATH."""
    return [name for name in BUILT_IN if shutil.which(name)]


def problems(settings: AgentSettings) -> list[str]:
    """Why this agent cannot start, each with its fix."""
    from abreast.agents import programs

    if settings.command:
        return programs.command_problems(settings.name, settings.command)
    if settings.name in BUILT_IN:
        return programs.cli_problems(_adapter(settings.name))
    return [f"There is no agent '{settings.name}'. Use {', '.join(BUILT_IN)}, or give it a `command`."]


def limitations(settings: AgentSettings) -> list[str]:
    """What this agent cannot do, a sentence each."""
    if has_hooks(settings):
        return [*_adapter(settings.name).limitations, *login_advice(settings.name)]
    return [f"{settings.name} has no hook, so its scope is checked when it ends, not at each edit."]


def login_advice(name: str) -> list[str]:
    """What is likely to go wrong with the way that this built-in CLI logs in here."""
    advice = _adapter(name).login_advice(os.environ)
    return [advice] if advice else []


def write_refusals(settings: AgentSettings, writes: Sequence[str]) -> list[str]:
    """A sentence for each path named by these patterns that the agent's CLI can never write."""
    if not has_hooks(settings) or not (adapter := _adapter(settings.name)).unwritable:
        return []
    unwritable = Scope(adapter.unwritable)
    paths = ["/".join(glob) for glob in Scope(writes).globs]
    return [adapter.cannot_write(path) for path in paths if unwritable.covers(path)]


def has_hooks(settings: AgentSettings) -> bool:
    return settings.name in BUILT_IN and not settings.command


def run(
    settings: AgentSettings,
    task: Task,
    should_stop: Callable[[], bool] = lambda: False,
    on_progress: Callable[[Progress], object] = lambda progress: None,
) -> Outcome:
    """One attempt. Whatever the agent does ends in an outcome, never in an exception."""
    from abreast.agents import built_in, custom

    if settings.command:
        return custom.run_agent(settings, task, should_stop, on_progress)
    return built_in.run(_adapter(settings.name), settings, task, should_stop, on_progress)


def recover(settings: AgentSettings, task: Task) -> Outcome | None:
    """The outcome of an attempt that ended by itself while nobody was waiting for it."""
    from abreast import process
    from abreast.agents import built_in, custom

    if (ended := process.recorded_exit(task.log)) is None:
        if has_hooks(settings) and (tidy := _adapter(settings.name).tidy):
            tidy(task)
        return None
    if settings.command:
        return custom.agent_outcome(settings.name, task, ended)
    return built_in.recover(_adapter(settings.name), settings, task, ended)


def run_command(command: str, task: Task, should_stop: Callable[[], bool] = lambda: False) -> Outcome:
    """A shell command as a unit: its result file if it writes one, else its exit code and last line."""
    from abreast.agents import custom

    return custom.run_command(command, task, should_stop)


def recover_command(task: Task) -> Outcome | None:
    from abreast import process
    from abreast.agents import custom

    ended = process.recorded_exit(task.log)
    return None if ended is None else custom.command_outcome(task, ended)


def readable(agent_name: str, line: str) -> str | None:
    """A line of a log as a person wants to read it, or None if it says nothing to them."""
    if agent_name not in BUILT_IN:
        return line
    from abreast.agents import transcript

    return transcript.readable(_adapter(agent_name), line)


def attach(argv: Sequence[str], scratch: Path) -> tuple[list[str], dict[str, str]]:
    """An interactive CLI's command line and extra environment, with the bus and the hook attached.

    Any other command comes back as it is. `scratch` must last as long as the agent does.
    """
    name = os.path.basename(argv[0]) if argv else ""
    if name not in BUILT_IN:
        return list(argv), {}
    scratch.mkdir(mode=0o700, parents=True, exist_ok=True)
    launch = _adapter(name).interactive(argv[1:], scratch.absolute(), os.environ)
    return [argv[0], *launch.arguments], dict(launch.env)


def reopen(settings: AgentSettings, session: str, scratch: Path) -> tuple[list[str], dict[str, str]]:
    """The command line and extra environment that put a person in a session, without the bus and the hook.

    Run it in the folder that the agent worked in. `scratch` must last as long as it runs, and no longer.
    """
    from abreast.agents import built_in

    if not has_hooks(settings):
        raise InvalidInput(f"abreast cannot open a conversation of the custom agent '{settings.name}'.")
    adapter = _adapter(settings.name)
    if not built_in.is_session(session):
        raise InvalidInput(f"{session!r} does not name a conversation of {adapter.title}.")
    scratch.mkdir(mode=0o700, parents=True, exist_ok=True)
    launch = adapter.reopen(session, scratch.absolute(), os.environ)
    return [adapter.program, *launch.arguments], dict(launch.env)


def _adapter(name: str) -> Adapter:
    adapter: Adapter = import_module(f"{__name__}.{name}").ADAPTER
    return adapter
