"""Codex."""

import hashlib
import json
import re
import sys
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from pathlib import Path

from abreast import process
from abreast.agents import attachment, result_parsing
from abreast.agents.adapter import Adapter, Launch
from abreast.agents.events import (
    Denied,
    Event,
    Said,
    Spent,
    Started,
    ToolRan,
    Warned,
    acted,
    failed,
    refused,
    usage,
)
from abreast.agents.protocol import Task

# Each event's name in Codex's record of trust, and its tools. A shell command may hold a patch.
_HOOKS = {"PreToolUse": ("pre_tool_use", "apply_patch|Bash"), "PostToolUse": ("post_tool_use", "*")}
# Codex opens loopback only through its proxy, which lets nothing out until a domain is allowed.
_PROXY = {"features.network_proxy": {"enabled": True, "allow_local_binding": True}}
_NETWORK_SETTING = re.compile(r"^[^#\n]*\bnetwork_(access|proxy)\b", re.MULTILINE)
_REFUSED_WRITE = re.compile(
    r"(?<![\w.-])(\.(?:agents|codex)(?:/[^\s'\":]{0,200})?)"
    r"\W{1,3} (?:Read-only file system|Operation not permitted)"
)


def _headless(task: Task, model: str | None, args: Sequence[str]) -> Launch:
    schema = task.scratch / "result.schema.json"
    schema.write_text(json.dumps(result_parsing.schema(strict=True)))
    # As settings, not as flags: Codex refuses a flag twice, and the user's own flags should win.
    config: dict[str, object] = {
        "approval_policy": "never",
        "sandbox_mode": "read-only" if task.read_only else "workspace-write",
    }
    if model:
        config["model"] = model
    flags = ["--json", "--skip-git-repo-check", f"--output-schema={schema}"]
    if not task.read_only:
        flags += [f"--add-dir={folder}" for folder in (*_caches(task.env), task.git_folder) if folder]
        if not _user_chose_network(task, args) and _has_proxy(task):
            config |= {"sandbox_workspace_write.network_access": True, **_PROXY}
    if task.on_bus:
        args = _interactive(args, task.scratch, task.env).arguments
    # Codex would otherwise go back to the folder in which the session began.
    resume = [f"--cd={task.folder}", "resume", task.session] if task.session else []
    return Launch(["exec", *flags, *_overrides(config), *args, *resume, "-"])


def _home(env: Mapping[str, str]) -> Path:
    return Path(env.get("HOME") or Path.home())


def _caches(env: Mapping[str, str]) -> Iterator[Path]:
    """Go, uv and others fail if they cannot write here."""
    folders = [Path(env.get("XDG_CACHE_HOME") or _home(env) / ".cache")]
    if sys.platform == "darwin":
        folders.append(_home(env) / "Library/Caches")
    for folder in filter(Path.is_absolute, folders):
        with suppress(OSError):
            folder.mkdir(mode=0o700, exist_ok=True)
            yield folder.resolve()


def _user_chose_network(task: Task, args: Sequence[str]) -> bool:
    texts = list(args)
    for folder in (
        task.env.get("CODEX_HOME") or _home(task.env) / ".codex",
        task.folder / ".codex",
        "/etc/codex",
    ):
        for file in filter(Path.is_file, Path(folder).glob("*config.toml")):
            with suppress(OSError):
                texts.append(file.read_text(errors="replace"))
    return any(map(_NETWORK_SETTING.search, texts))


def _has_proxy(task: Task) -> bool:
    """Without it, `network_access` would open the whole network."""
    log = task.scratch / "codex-features.log"
    argv = ["codex", *_overrides(_PROXY), "features", "list"]
    process.run(
        process.Job(argv, task.folder, task.env, log, timeout=min(30, task.timeout), wrapper=task.wrapper)
    )
    return bool(re.search(r"(?m)^network_proxy .* true$", process.tail(log, 100_000)))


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
        case {"type": "thread.started", "thread_id": str(session_id)}:
            yield Started(session_id)
        case {"type": "item.started", "item": {"type": "command_execution", "command": str(command)}}:
            wrapped = re.fullmatch(r"""\S*sh -l?c (['"]?)(.*)\1""", command, re.DOTALL)
            yield acted("shell", {"command": wrapped[2] if wrapped else command})
        case {"type": "item.started", "item": {"type": "mcp_tool_call", "tool": str(tool)} as item}:
            yield acted(tool, item.get("arguments"))
        case {"type": "item.completed", "item": {"type": "file_change", "changes": [change, *_]}}:
            yield acted("edit", change)
            yield ToolRan()
        case {"type": "item.completed", "item": {"type": "command_execution"} as item}:
            yield ToolRan()
            if write := _REFUSED_WRITE.search(str(item.get("aggregated_output"))[-4000:]):
                yield Denied(write[1])
        case {"item": {"server": str(server), "tool": str(tool), "error": {"message": str(message)}}}:
            if "requires approval" in message:
                setting = f"mcp_servers.{server[:80]}.tools.{tool[:80]}.approval_mode"
                yield refused(
                    "Codex", f"{tool} of {server}", f'set `{setting} = "approve"` in its config.toml'
                )
        case {"type": "item.completed", "item": {"type": "agent_message", "text": str(text)}}:
            yield Said(text)
        case {"type": "turn.completed", "usage": counts}:
            yield Spent(usage(counts, ("input_tokens",), ("output_tokens",)), total=True, whole_session=True)
        case {"type": "error", "message": str(message)}:
            yield failed(message, retry_in_ms=0)
        case {"type": "turn.failed", "error": {"message": str(message)}}:
            yield failed(message)
        case str() if rejected := re.search(r"error=patch rejected: ([^;]*)", record):
            # Codex does not name the path.
            yield Denied(f"a patch ({rejected[1]})")
            if "outside of the project" in record:
                yield Warned(ADAPTER.cannot_write("outside its worktree, or in .agents or .codex,"))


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
        "Codex's sandbox has no network beyond its own loopback, unless its config sets "
        "`sandbox_workspace_write.network_access`.",
    ),
    unwritable=(".agents", ".codex"),
    headless=_headless,
    interactive=_interactive,
    reopen=lambda session, scratch, env: Launch(["resume", session]),
    events=_events,
)
