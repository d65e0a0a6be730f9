"""opencode."""

import json
import sqlite3
from collections.abc import Iterator, Mapping, Sequence
from contextlib import closing, suppress
from pathlib import Path
from typing import Any

from abreast.agents import attachment, opencode_traces
from abreast.agents.adapter import Adapter, Launch
from abreast.agents.events import Answered, Denied, Event, Said, Spent, Warned, acted, failed, usage
from abreast.agents.protocol import Task

_CONFIG = "OPENCODE_CONFIG_CONTENT"
_PLUGIN = Path(__file__).with_name("opencode_plugin.js")


def _headless(task: Task, model: str | None, args: Sequence[str]) -> Launch:
    opencode_traces.remember(task)
    config: dict[str, object] = {
        "plugin": [_PLUGIN.as_uri()],
        # A question that nobody can answer, say about a path outside the folder, would end the whole run.
        "experimental": {"continue_loop_on_deny": True},
    }
    if task.read_only:
        config["permission"] = {"edit": "deny"}
    if model:
        config["model"] = model
    env = {
        # Processes that share a new database fail to lock it.
        "OPENCODE_DB": str(_database_with_login(task.env) or task.scratch / "opencode.db"),
        "ABREAST_HOOK": "",
        "ABREAST_HEADLESS": "1",
        "ABREAST_START_MARK": str(opencode_traces.start_mark(task)),
    }
    if task.on_bus:
        env |= _interactive((), task.scratch, task.env).env
    env[_CONFIG] = _config({**task.env, **env}, config)
    return Launch(["run", "--format=json", "--title=abreast", f"--dir={task.folder}", *args], env)


def _database_with_login(env: Mapping[str, str]) -> Path | None:
    """The user's own database, if `opencode console login` has put an account in it."""
    data = env.get("XDG_DATA_HOME") or Path(env.get("HOME") or Path.home(), ".local/share")
    file = Path(data, "opencode", env.get("OPENCODE_DB") or "opencode.db").absolute()
    with suppress(sqlite3.Error), closing(sqlite3.connect(f"{file.as_uri()}?mode=ro", uri=True)) as database:
        if database.execute("SELECT 1 FROM account").fetchone():
            return file
    return None


def _interactive(args: Sequence[str], scratch: Path, env: Mapping[str, str]) -> Launch:
    server = {
        "type": "local",
        "command": attachment.server_command(),
        "enabled": True,
        "timeout": attachment.START_SECONDS * 1000,
    }
    config = _config(env, {"mcp": {attachment.SERVER: server}, "plugin": [_PLUGIN.as_uri()]})
    return Launch(args, {_CONFIG: config, "ABREAST_HOOK": attachment.hook_command("opencode", scratch)})


def _config(env: Mapping[str, str], ours: Mapping[str, Any]) -> str:
    return json.dumps(attachment.merged(attachment.users_settings(env.get(_CONFIG, ""), _CONFIG), ours))


def _events(record: Any) -> Iterator[Event]:
    match record:
        case {"type": "text", "part": {"text": str(text)}}:
            yield Said(text)
        case {"type": "tool_use", "part": {"tool": str(tool), "state": dict(state)}}:
            yield acted(tool, state.get("input"))
            match state:
                case {"status": "completed"}:
                    yield Answered()
                case {"error": str(error), "input": {"filePath": str(path)}} if tool in ("edit", "write"):
                    if error.startswith("The user "):
                        yield Denied(path)
        case {"type": "step_finish", "part": {"tokens": {"cache": dict(cache)} as tokens} as part}:
            counts = {**tokens, **cache}
            yield Spent(usage(counts, ("input", "read", "write"), ("output", "reasoning"), part.get("cost")))
        case {"type": "abreast", "retry": message}:
            yield failed(message, retry_in_ms=record.get("in_ms") or 0)
        case {"type": "abreast", "bus": str(status)}:
            yield Warned(f"opencode ran without the bus: its MCP server was {status}.")
        case {"type": "error", "error": {"name": "ProviderAuthError", "data": {"message": message}}}:
            yield failed(message, 401)
        case {"type": "error", "error": {"data": {"message": message} as data}}:
            yield failed(message, data.get("statusCode"))
        case {"type": "error", "error": error}:
            yield failed(error)


ADAPTER = Adapter(
    program="opencode",
    title="opencode",
    package="opencode-ai",
    oldest=(1, 2, 0),
    lacked="`run --dir`",
    first_unsupported=2,
    login="Run `opencode auth login`",
    limitations=(
        "opencode uses its default model for every tier, unless `agents.opencode.tiers` names others.",
    ),
    headless=_headless,
    interactive=_interactive,
    events=_events,
    tidy=opencode_traces.remove,
)
