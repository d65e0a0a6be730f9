"""Codex."""

import hashlib
import json
import re
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

from abreast.agents import attachment, handover
from abreast.agents.adapter import Adapter, Launch
from abreast.agents.events import Answered, Denied, Event, Said, Spent, acted, failed, usage
from abreast.agents.protocol import Task

# Each event's name in Codex's record of trust, and its tools. A shell command may hold a patch.
_HOOKS = {"PreToolUse": ("pre_tool_use", "apply_patch|Bash"), "PostToolUse": ("post_tool_use", "*")}


def _headless(task: Task, model: str | None, args: Sequence[str]) -> Launch:
    schema = task.scratch / "result.schema.json"
    schema.write_text(json.dumps(handover.schema(strict=True)))
    # As settings, not as flags: Codex refuses a flag twice, and the user's own flags should win.
    config = {
        "approval_policy": "never",
        "sandbox_mode": "read-only" if task.read_only else "workspace-write",
    }
    if model:
        config["model"] = model
    if task.on_bus:
        args = _interactive(args, task.scratch, task.env).arguments
    flags = ["--json", "--ephemeral", "--skip-git-repo-check", f"--output-schema={schema}"]
    return Launch(["exec", *flags, *_overrides(config), *args, "-"])


def _interactive(args: Sequence[str], scratch: Path, env: Mapping[str, str]) -> Launch:
    command, *arguments = attachment.server_command()
    hook = attachment.hook_command("codex", scratch)
    config: dict[str, object] = {
        f"mcp_servers.{attachment.SERVER}": {
            "command": command,
            "args": arguments,
            "env_vars": attachment.server_variables(env),
            "enabled": True,
            # Codex otherwise starts the turn without a server that takes a few seconds.
            "required": True,
            "startup_timeout_sec": attachment.START_SECONDS,
            "default_tools_approval_mode": "approve",
        },
        **{f"hooks.{event}": attachment.hook_entry(hook, tools) for event, (_, tools) in _HOOKS.items()},
        # Codex skips a hook that is not trusted. This trusts ours alone, for this process alone.
        "hooks.state": {
            f"/<session-flags>/config.toml:{event}:0:0": {"trusted_hash": _hook_hash(event, tools, hook)}
            for event, tools in _HOOKS.values()
        },
    }
    return Launch([*_overrides(config), *args])


def _hook_hash(event: str, tools: str, command: str) -> str:
    handler = {"type": "command", "command": command, "timeout": attachment.HOOK_SECONDS, "async": False}
    hook = {"event_name": event, "matcher": tools, "hooks": [handler]}
    canonical = json.dumps(hook, sort_keys=True, separators=(",", ":"), ensure_ascii=False)
    return f"sha256:{hashlib.sha256(canonical.encode(errors='replace')).hexdigest()}"


def _overrides(config: Mapping[str, object]) -> list[str]:
    return [word for key, value in config.items() for word in ("-c", f"{key}={_toml(value)}")]


def _toml(value: object) -> str:
    """On one line. For strings, numbers and booleans, TOML reads what JSON writes."""
    if isinstance(value, dict):
        return "{" + ",".join(f"{_toml(key)}={_toml(item)}" for key, item in value.items()) + "}"
    if isinstance(value, list):
        return "[" + ",".join(map(_toml, value)) + "]"
    return json.dumps(value, ensure_ascii=False)


def _events(record: object) -> Iterator[Event]:
    match record:
        case {"type": "item.started", "item": {"type": "command_execution", "command": str(command)}}:
            wrapped = re.fullmatch(r"""\S*sh -l?c (['"]?)(.*)\1""", command, re.DOTALL)
            yield acted("shell", {"command": wrapped[2] if wrapped else command})
        case {"type": "item.started", "item": {"type": "mcp_tool_call", "tool": str(tool)} as item}:
            yield acted(tool, item.get("arguments"))
        case {"type": "item.completed", "item": {"type": "file_change", "changes": [change, *_]}}:
            yield acted("edit", change)
            yield Answered()
        case {"type": "item.completed", "item": {"type": "command_execution"}}:
            yield Answered()
        case {"type": "item.completed", "item": {"type": "agent_message", "text": str(text)}}:
            yield Said(text)
        case {"type": "turn.completed", "usage": counts}:
            yield Spent(usage(counts, ("input_tokens",), ("output_tokens",)))
        case {"type": "error", "message": str(message)}:
            yield failed(message, retry_in_ms=0)
        case {"type": "turn.failed", "error": {"message": str(message)}}:
            yield failed(message)
        case str() if rejected := re.search(r"error=patch rejected: ([^;]*)", record):
            # Codex does not name the path.
            yield Denied(f"a patch ({rejected[1]})")


ADAPTER = Adapter(
    program="codex",
    title="Codex",
    package="@openai/codex",
    oldest=(0, 124, 0),
    lacked="hook on its edits",
    login="Run `codex login`",
    limitations=(
        "Codex reports tokens but no cost, so `limits.usd` does not count its units.",
        "Codex uses its default model for every tier, unless `agents.codex.tiers` names others.",
        "Codex's sandbox has no network, unless its config sets `sandbox_workspace_write.network_access`.",
    ),
    headless=_headless,
    interactive=_interactive,
    events=_events,
)
