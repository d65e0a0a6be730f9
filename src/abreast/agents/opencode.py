"""opencode."""

import json
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from abreast.agents import attachment, opencode_sessions, opencode_traces
from abreast.agents.adapter import Adapter, Launch
from abreast.agents.events import Denied, Event, Said, Spent, Started, ToolRan, Warned, acted, failed, usage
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
        "OPENCODE_DB": str(opencode_sessions.prepare_database(task)),
        "ABREAST_HOOK": "",
        "ABREAST_HEADLESS": "1",
        "ABREAST_START_MARK": str(opencode_traces.start_mark(task)),
    }
    if task.on_bus:
        env |= _interactive((), task.scratch, task.env).env
    env[_CONFIG] = _config({**task.env, **env}, config)
    session = _session_option(task.session) if task.session else "--title=abreast"
    return Launch(["run", "--format=json", session, f"--dir={task.folder}", *args], env)


def _reopen(session: str, scratch: Path, env: Mapping[str, str]) -> Launch:
    return Launch(
        [_session_option(session)], {"OPENCODE_DB": str(opencode_sessions.database_of(session, env))}
    )


def _session_option(session: str) -> str:
    return f"--session={session.partition(':')[0]}"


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
        case {"sessionID": str(session_id)}:
            yield Started(session_id)
    match record:
        case {"type": "text", "part": {"text": str(text)}}:
            yield Said(text)
        case {"type": "tool_use", "part": {"tool": str(tool), "state": dict(state)}}:
            yield acted(tool, state.get("input"))
            match state:
                case {"status": "completed"}:
                    yield ToolRan()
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
    reopen=_reopen,
    session_name=opencode_sessions.name,
    events=_events,
    tidy=opencode_traces.remove,
)
