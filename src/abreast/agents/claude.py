"""Claude Code."""

import json
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from abreast.agents import attachment, handover
from abreast.agents.adapter import Adapter, Launch
from abreast.agents.events import (
    Answered,
    Denied,
    Event,
    Failed,
    Guarded,
    Handed,
    Said,
    Spent,
    Warned,
    acted,
    failed,
    usage,
)
from abreast.agents.protocol import Task
from abreast.errors import InvalidInput

_RESULT_TOOL = "StructuredOutput"
_EDIT_TOOLS = ("Edit", "Write", "NotebookEdit")
# These would take a unit out of its worktree or past its end, or take its findings out of its result.
_NEVER = ("EnterWorktree", "ExitWorktree", "CronCreate", "ScheduleWakeup", "ReportFindings")
_INPUTS = ("input_tokens", "cache_read_input_tokens", "cache_creation_input_tokens")
_MODEL_INPUTS = ("inputTokens", "cacheReadInputTokens", "cacheCreationInputTokens")


def _headless(task: Task, model: str | None, args: Sequence[str]) -> Launch:
    allowed = ["Bash", "Read", *([] if task.read_only else ["Edit(./**)"])]
    arguments = [
        *("--print", "--output-format=stream-json", "--verbose", "--no-session-persistence"),
        "--permission-mode=dontAsk",
        f"--allowedTools={','.join(allowed)}",
        f"--disallowedTools={','.join(_NEVER + _EDIT_TOOLS if task.read_only else _NEVER)}",
        f"--json-schema={json.dumps(handover.schema(strict=False))}",
    ]
    if model:
        arguments.append(f"--model={model}")
    if task.budget_usd is not None:
        arguments.append(f"--max-budget-usd={task.budget_usd:.9f}")
    if not task.on_bus:
        return Launch([*arguments, *args])
    patience = {"MCP_TIMEOUT": task.env.get("MCP_TIMEOUT") or str(attachment.START_SECONDS * 1000)}
    return Launch([*arguments, *_attached(args, task.scratch, task.folder)], patience)


def _interactive(args: Sequence[str], scratch: Path, env: Mapping[str, str]) -> Launch:
    return Launch(_attached(args, scratch, Path.cwd()))


def _attached(args: Sequence[str], scratch: Path, folder: Path) -> list[str]:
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
    # Only the last `--settings` counts, so the user's own are merged into ours.
    theirs, args = _take_settings(args, folder)
    settings = attachment.merged(theirs, settings)
    file = scratch / "claude-settings.json"
    file.touch(mode=0o600)
    file.write_text(json.dumps(settings))
    # With `=`, an option that takes a list does not swallow the argument after it.
    return [f"--mcp-config={json.dumps({'mcpServers': servers})}", f"--settings={file}", *args]


def _take_settings(args: Sequence[str], folder: Path) -> tuple[object, list[str]]:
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
        case {"type": "assistant", "message": {"content": list(blocks)} as message}:
            yield Spent(usage(message.get("usage"), _INPUTS, ("output_tokens",)), str(message.get("id")))
            for block in blocks:
                match block:
                    case {"type": "text", "text": str(text)}:
                        yield Said(text)
                    case {"type": "tool_use", "name": str(tool)} if tool != _RESULT_TOOL:
                        yield acted(tool, block.get("input"))
        case {"type": "user", "tool_result_meta": [{"id": str(call), "refused_by": "hook"}]}:
            yield Guarded(call)
        case {"type": "user", "tool_use_result": dict()}:
            yield Answered()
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
    yield Spent(usage({}, (), (), record.get("total_cost_usd")), total=True)
    for counts in by_model.values() if isinstance(by_model, dict) else ():
        yield Spent(usage(counts, _MODEL_INPUTS, ("outputTokens",)))
    denials = record.get("permission_denials")
    for denial in denials if isinstance(denials, list) else ():
        match denial:
            case {"tool_name": tool, "tool_input": {"file_path": str(path)}} if tool in _EDIT_TOOLS:
                yield Denied(path, str(denial.get("tool_use_id")))
    match record:
        case {"structured_output": dict(value)}:
            yield Handed(value)
        case {"subtype": "error_max_budget_usd"}:
            yield Failed("budget", "the budget is spent")
        case {"is_error": True, "errors": [str(message), *_]} | {"is_error": True, "result": str(message)}:
            yield failed(message, record.get("api_error_status"))
        case {"is_error": True}:
            yield failed(record.get("subtype"))


ADAPTER = Adapter(
    program="claude",
    title="Claude Code",
    package="@anthropic-ai/claude-code",
    oldest=(2, 0, 63),
    lacked="`--no-session-persistence`",
    login="Run `claude` and log in, or set ANTHROPIC_API_KEY",
    tiers={"write": "sonnet", "mechanical": "haiku"},
    result_tool=_RESULT_TOOL,
    headless=_headless,
    interactive=_interactive,
    events=_events,
)
