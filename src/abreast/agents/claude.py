"""Claude Code."""

import json
import re
import sys
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from msgspec.structs import replace

from abreast.agents import attachment, result_parsing
from abreast.agents.adapter import Adapter, Launch
from abreast.agents.events import (
    BusForbidden,
    Denied,
    Event,
    Failed,
    GaveResult,
    HookRefused,
    NoRuleAllowed,
    Resets,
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
from abreast.errors import InvalidInput
from abreast.text import one_line

_RESULT_TOOL = "StructuredOutput"
_EDIT_TOOLS = ("Edit", "Write", "NotebookEdit")
# These would take a unit out of its worktree or past its end, or take its findings out of its result.
_NEVER = (
    "EnterWorktree",
    "ExitWorktree",
    "CronCreate",
    "ScheduleWakeup",
    "ReportFindings",
    "Agent(isolation:worktree)",
)
_TIERS = {"write": "sonnet", "mechanical": "haiku"}
# No rule allows an edit of these, wherever they are.
_PROTECTED = """
    .claude .cargo .devcontainer .husky .idea .mvn .vscode .yarn .config/git
    .claude.json .mcp.json .devcontainer.json .gitconfig .gitmodules .envrc .ripgreprc pyrightconfig.json
    .npmrc .yarnrc .yarnrc.yml .pnp.cjs .pnp.loader.mjs .pnpmfile.cjs bunfig.toml .bunfig.toml
    .pre-commit-config.yaml lefthook.yml lefthook.yaml .lefthook.yml .lefthook.yaml
    .bazelrc .bazelversion .bazeliskrc gradle-wrapper.properties maven-wrapper.properties
    .profile .bashrc .bash_profile .bash_login .bash_logout .bash_aliases
    .zshrc .zshenv .zprofile .zlogin .zlogout
"""
_OTHER_LOGINS = ("CLAUDE_CODE_OAUTH_TOKEN", "ANTHROPIC_API_KEY", "ANTHROPIC_AUTH_TOKEN", "CLAUDE_CODE_USE_")
_INPUTS = ("input_tokens", "cache_read_input_tokens", "cache_creation_input_tokens")
_MODEL_INPUTS = ("inputTokens", "cacheReadInputTokens", "cacheCreationInputTokens")


def _headless(task: Task, model: str | None, args: Sequence[str]) -> Launch:
    arguments = [
        *("--print", "--output-format=stream-json", "--verbose"),
        "--permission-mode=dontAsk",
        "--allowedTools=Bash,Read",
        f"--disallowedTools={','.join(_NEVER + _EDIT_TOOLS if task.read_only else _NEVER)}",
        f"--json-schema={json.dumps(result_parsing.schema(strict=False))}",
    ]
    if task.session:
        arguments.append(f"--resume={task.session}")
    elif not task.on_bus:
        arguments.append("--no-session-persistence")
    if model:
        arguments.append(f"--model={model}")
    if task.budget_usd is not None:
        arguments.append(f"--max-budget-usd={task.budget_usd:.9f}")
    # A command in the background would keep Claude Code alive long after its result.
    env = {"CLAUDE_CODE_DISABLE_BACKGROUND_TASKS": "1"}
    settings = {
        "env": dict(env),
        "permissions": {"allow": [] if task.read_only else _edit_rules(task.folder)},
    }
    if task.on_bus:
        env["MCP_TIMEOUT"] = task.env.get("MCP_TIMEOUT") or str(attachment.START_SECONDS * 1000)
        servers, bus_settings = _bus(task.scratch)
        arguments.append(servers)
        settings = attachment.merged(settings, bus_settings)
    theirs, args = _take_settings(args, task.folder)
    if task.tier in _TIERS:
        # As a setting, it gives way to the ANTHROPIC_MODEL that a gateway or Bedrock needs.
        theirs = {"model": _TIERS[task.tier], **theirs}
    return Launch([*arguments, _settings_option(theirs, settings, task.scratch), *args], env)


def _edit_rules(folder: Path) -> list[str]:
    """With absolute paths, since `./` follows the shell from folder to folder."""
    rules = []
    for path in dict.fromkeys([folder.absolute(), folder.resolve()]):
        # Escaped once as a gitignore pattern, and again as the inside of a rule.
        pattern = re.sub(r"[][*?\\]", r"\\\g<0>", str(path))
        rules.append("Edit(/" + re.sub(r"[()\\]", r"\\\g<0>", pattern) + "/**)")
    return rules


def _interactive(args: Sequence[str], scratch: Path, env: Mapping[str, str]) -> Launch:
    servers, settings = _bus(scratch)
    theirs, args = _take_settings(args, Path.cwd())
    return Launch([servers, _settings_option(theirs, settings, scratch), *args])


def _bus(scratch: Path) -> tuple[str, dict[str, object]]:
    """The option that adds our MCP server, and the settings that add our hook."""
    command, *arguments = attachment.server_command()
    # Without `alwaysLoad` the tools are hidden behind a search.
    servers = {attachment.SERVER: {"command": command, "args": arguments, "alwaysLoad": True}}
    hook = attachment.hook_command("claude", scratch)
    settings = {
        # A repository's own settings could otherwise turn our hook off.
        "disableAllHooks": False,
        "hooks": {
            "PreToolUse": attachment.hook_entry(hook, "|".join(_EDIT_TOOLS)),
            "PostToolUse": attachment.hook_entry(hook),
            "PostToolUseFailure": attachment.hook_entry(hook),
        },
        "permissions": {"allow": [f"mcp__{attachment.SERVER}"]},
    }
    # With `=`, an option that takes a list does not swallow the argument after it.
    return f"--mcp-config={json.dumps({'mcpServers': servers})}", settings


def _settings_option(theirs: object, ours: object, scratch: Path) -> str:
    """Only the last `--settings` counts, so the user's own are merged into ours."""
    file = scratch / "claude-settings.json"
    file.touch(mode=0o600)
    file.write_text(json.dumps(attachment.merged(theirs, ours)))
    return f"--settings={file}"


def _take_settings(args: Sequence[str], folder: Path) -> tuple[dict[str, Any], list[str]]:
    rest: list[str] = []
    given, words = "", iter(args)
    for word in words:
        if word == "--":
            rest += [word, *words]
        elif word.partition("=")[0] == "--settings":
            given = word.partition("=")[2] or next(words, "")
        else:
            rest.append(word)
    if given and not given.lstrip().startswith("{"):
        try:
            given = (folder / given).read_text(encoding="utf-8-sig", errors="replace")
        except OSError as error:
            raise InvalidInput(f"Cannot read `--settings {given}`: {error.strerror}.") from None
    return attachment.users_settings(given, "Claude Code's `--settings`"), rest


def _events(record: Any) -> Iterator[Event]:
    match record:
        case {"type": "system", "subtype": "init", "session_id": str(session_id)}:
            yield Started(session_id)
    match record:
        case {"type": "assistant", "message": {"content": list(blocks)} as message}:
            yield Spent(usage(message.get("usage"), _INPUTS, ("output_tokens",)), str(message.get("id")))
            for block in blocks:
                match block:
                    case {"type": "text", "text": str(text)}:
                        yield Said(text)
                    case {
                        "type": "tool_use",
                        "name": str(tool),
                        "id": str(call),
                        "input": {"file_path": str(path)},
                    } if tool in _EDIT_TOOLS:
                        yield acted(tool, block["input"])._replace(call=call, edits=path)
                    case {"type": "tool_use", "name": str(tool)} if tool != _RESULT_TOOL:
                        yield acted(tool, block.get("input"))
        case {"type": "user", "tool_result_meta": [{"id": str(call), "refused_by": "hook"}]}:
            yield HookRefused(call)
        case {"type": "user", "tool_use_result": dict(result)}:
            yield ToolRan(edited="structuredPatch" in result)
        case {"subtype": "permission_denied", "decision_reason_type": "mode", "tool_use_id": str(call)}:
            yield NoRuleAllowed(call)
        case {"rate_limit_info": {"status": "rejected", "resetsAt": int(at)}} if 0 < at < 2**33:
            yield Resets(at)
        case str() if record.startswith("--mcp-config") and "disableSideloadFlags" in record:
            yield BusForbidden()
        case {"type": "system", "subtype": "init", "mcp_servers": list(servers)}:
            for server in servers:
                match server:
                    case {"name": attachment.SERVER, "status": str(status)} if status != "connected":
                        yield Warned(f"Claude Code ran without the bus: its MCP server was {status}.")
        case {"type": "system", "subtype": "api_retry", "error_status": status}:
            yield failed(
                f"{status} {record.get('error', '')}", status, retry_in_ms=record.get("retry_delay_ms") or 0
            )
        case {"type": "system", "tag": "hook_no_verdict"}:
            yield Warned("A hook gave no verdict in time, and Claude Code went ahead without it.")
        case {"type": "result"} if isinstance(record, dict):
            yield from _ending(record)


def _ending(record: dict[str, object]) -> Iterator[Event]:
    # `usage` leaves out what sub-agents spent.
    by_model = record.get("modelUsage")
    models = by_model.values() if isinstance(by_model, dict) else ()
    parts = [usage(counts, _MODEL_INPUTS, ("outputTokens",)) for counts in models]
    total = replace(
        usage({}, (), (), record.get("total_cost_usd")),
        input_tokens=sum(part.input_tokens for part in parts),
        output_tokens=sum(part.output_tokens for part in parts),
    )
    yield Spent(total, total=True, whole_session=True)
    denials = record.get("permission_denials")
    for denial in denials if isinstance(denials, list) else ():
        if isinstance(denial, dict):
            yield from _refusal(denial, str(denial.get("tool_use_id")))
    match record:
        case {"structured_output": dict(value)}:
            yield GaveResult(value)
        case {"subtype": "error_max_budget_usd"}:
            yield Failed("budget", "the budget is spent")
        case {"is_error": True, "errors": [str(message), *_]} | {"is_error": True, "result": str(message)}:
            yield failed(message, record.get("api_error_status"))
        case {"is_error": True}:
            yield failed(record.get("subtype"))


def _refusal(denial: dict[str, object], call: str) -> Iterator[Event]:
    match denial.get("tool_name"), denial.get("tool_input"):
        case tool, {"file_path": str(path)} | {"notebook_path": str(path)} if tool in _EDIT_TOOLS:
            yield Denied(path, call)
        case "Agent" | "Task", {"isolation": "worktree"}:
            pass
        case "Bash", {"command": str(command)}:
            yield Warned(
                f"Claude Code refused the command `{one_line(command[:2000], 120)}`. It writes a path that "
                "Claude Code protects, or your permission rules do not allow it.",
                call,
            )
        case str(tool), _:
            name = one_line(tool[:80])
            way = f"add `--allowedTools={name}` to `agents.claude.args`, and remove any rule against it"
            yield refused("Claude Code", name, way, call)


def _login_advice(env: Mapping[str, str]) -> str | None:
    if sys.platform != "darwin" or any(name.startswith(_OTHER_LOGINS) and env[name] for name in env):
        return None
    return (
        "On macOS, several Claude Codes that renew one keychain login at once can log each other out. "
        "To avoid that, run `claude setup-token` and set CLAUDE_CODE_OAUTH_TOKEN."
    )


ADAPTER = Adapter(
    program="claude",
    title="Claude Code",
    package="@anthropic-ai/claude-code",
    oldest=(2, 0, 63),
    lacked="`--no-session-persistence`",
    login="Run `claude` and log in, set ANTHROPIC_API_KEY, or renew your cloud provider's credentials",
    login_advice=_login_advice,
    unwritable=[f"**/{name}" for name in _PROTECTED.split()],
    result_tool=_RESULT_TOOL,
    headless=_headless,
    interactive=_interactive,
    reopen=lambda session, scratch, env: Launch([f"--resume={session}"]),
    events=_events,
)
