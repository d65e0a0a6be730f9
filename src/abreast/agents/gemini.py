"""Gemini CLI."""

import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from abreast.agents import attachment, gemini_home, gemini_sessions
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
from abreast.agents.gemini_home import Home
from abreast.agents.protocol import Task
from abreast.errors import InvalidInput
from abreast.text import one_line

_TIERS = {"mechanical": "flash"}
_TRUST = 'give the server `"trust": true` in Gemini CLI\'s settings.json'
# At the lowest priority, so that the user's own rules come first.
_ALLOW_SHELL = (
    '[[rule]]\ntoolName = "run_shell_command"\ndecision = "allow"\npriority = 0\nallowRedirection = true\n'
)
# Not `trust` in our entry: a project that registers the server itself replaces that.
_ALLOW_BUS = f'[[rule]]\nmcpName = "{attachment.SERVER}"\ntoolName = "*"\ndecision = "allow"\npriority = 0\n'
_DENY_EDITS = '[[rule]]\ntoolName = ["write_file", "replace"]\ndecision = "deny"\npriority = 999\n'
_REFUSED_EDIT = re.compile(
    r"Error executing tool (write_file|replace): "
    r'(?:Path not in workspace: Attempted path "(.*?)"|Tool execution denied by policy|Tool "\w+" not found)'
)
_REFUSED_CALL = re.compile(
    r'Error executing tool (\S+): (?:Tool execution denied by policy|Tool "mcp_(?!abreast_)\S+" not found)'
)


def _headless(task: Task, model: str | None, args: Sequence[str]) -> Launch:
    if task.on_bus:
        gemini_sessions.prepare(task)
    home = Home(task.scratch, task.env)
    home.add_policy("shell", _ALLOW_SHELL)
    approves_itself = any(re.match(r"-y$|--yolo|--approval-mode", word) for word in args)
    has_own_rules = approves_itself or any(word.startswith(("--policy", "--allowed-")) for word in args)
    warnings = [
        f"Gemini CLI hid the tools of the MCP server {one_line(name, 80)}. To allow them, {_TRUST}."
        for name in ([] if has_own_rules else home.hidden_servers())
        if name != attachment.SERVER
    ]
    if task.read_only:
        home.add_policy("read-only", _DENY_EDITS)
    if task.on_bus:
        _attach(home, task.scratch, task.env)
    arguments = ["--output-format=stream-json", "--skip-trust"]
    if task.session:
        arguments.append(f"--resume={task.session}")
    if not task.read_only and not approves_itself:
        arguments.append("--approval-mode=auto_edit")
    # A Gemini CLI that dispatched the run has marked the environment, and another would refuse to start.
    env = {**home.save(), "GEMINI_CLI_IN_SHELL": "", "GEMINI_CLI_NESTED_SESSION": ""}
    arguments += home.with_policies(args)
    model = model or task.env.get("GEMINI_MODEL") or _TIERS.get(task.tier)
    return Launch(arguments, {**env, "GEMINI_MODEL": model} if model else env, warnings)


def _interactive(args: Sequence[str], scratch: Path, env: Mapping[str, str]) -> Launch:
    home = Home(scratch, env)
    _attach(home, scratch, env)
    return Launch(home.with_policies(args), home.save())


def _reopen(session: str, scratch: Path, env: Mapping[str, str]) -> Launch:
    return Launch(["--skip-trust", f"--resume={session}"], Home(scratch, env).save())


def _attach(home: Home, scratch: Path, env: Mapping[str, str]) -> None:
    command, *arguments = attachment.server_command()
    # Gemini CLI drops variables that look secret, and under GitHub Actions nearly all, unless they are named.
    passed = {name: f"${{{name}:-}}" for name in attachment.server_variables(env)}
    server = {"command": command, "args": arguments, "env": passed}
    hook = attachment.hook_command("gemini", scratch)
    hooks = {
        event: attachment.hook_entry(hook, tools, timeout=attachment.HOOK_SECONDS * 1000, env=passed)
        for event, tools in (("BeforeTool", "^(write_file|replace)$"), ("AfterTool", ".*"))
    }
    security = {"environmentVariableRedaction": {"allowed": list(passed)}}
    ours = {"hooksConfig": {"enabled": True}, "hooks": hooks, "security": security}
    home.settings = attachment.merged(home.settings, ours)
    home.add_policy("bus", _ALLOW_BUS)
    home.add_server(attachment.SERVER, server)


def _tidy(task: Task) -> None:
    gemini_home.remove_secrets(task.scratch)
    gemini_sessions.undo_rewind(task)


def _events(record: Any) -> Iterator[Event]:
    match record:
        case {"type": "init", "session_id": str(session_id)}:
            yield Started(session_id)
        case {"type": "message", "role": "assistant", "content": str(text)}:
            yield Said(text, continues=True)
        case {"type": "tool_use", "tool_name": str(tool)}:
            yield acted(tool, record.get("parameters"))
        case {"type": "tool_result", "status": "success"}:
            yield ToolRan()
        case {"type": "result"}:
            yield Spent(usage(record.get("stats"), ("input_tokens",), ("output_tokens",)), total=True)
            match record.get("error"):
                case {"message": message}:
                    yield failed(message)
        case str() if re.match(r"Attempt \d+ failed", record):
            yield failed(record, retry_in_ms=0)
        case str() if re.match(
            r"Please set an Auth method|When using (Gemini API|Vertex AI), you must", record
        ):
            yield failed(record, 401)
        case str() if edit := _REFUSED_EDIT.match(record):
            yield Denied(edit[2] or f"a call of {edit[1]}")
        case str() if call := _REFUSED_CALL.match(record):
            way = _TRUST if call[1].startswith("mcp_") else "change the policy in ~/.gemini/policies"
            yield refused("Gemini CLI", call[1], way)
        case str() if record.startswith("MCP issues detected"):
            yield Warned("Gemini CLI could not start one of its MCP servers, which may have been the bus.")


def _login_advice(env: Mapping[str, str]) -> str | None:
    with suppress(InvalidInput, OSError):
        match gemini_home.users_settings(env):
            case {"security": {"auth": {"selectedType": "oauth-personal"}}}:
                return (
                    "Gemini CLI is set to log in with Google, which no longer serves personal accounts. "
                    "If yours is one, set GEMINI_API_KEY and choose it with `/auth` in `gemini`."
                )
    return None


ADAPTER = Adapter(
    program="gemini",
    title="Gemini CLI",
    package="@google/gemini-cli",
    oldest=(0, 39, 1),
    lacked="`--skip-trust`",
    login="Set GEMINI_API_KEY and choose it with `/auth` in `gemini`",
    login_exit_code=41,
    login_advice=_login_advice,
    limitations=("Gemini CLI reports tokens but no cost, so `limits.usd` does not count its units.",),
    headless=_headless,
    interactive=_interactive,
    reopen=_reopen,
    events=_events,
    tidy=_tidy,
)
