"""What each agent's CLI sends to a hook, and the answers that it understands."""

import json
import os
from typing import Any, NamedTuple

from abreast.errors import InvalidInput
from abreast.text import one_line

MAX_FILES = 500
_BEFORE = ("PreToolUse", "BeforeTool")
_AFTER = ("PostToolUse", "PostToolUseFailure", "AfterTool")

# For each tool that can edit: the argument that says where, and whether that is a path, patch or command.
EDITING_TOOLS = {
    "claude": {
        "Edit": ("file_path", "path"),
        "MultiEdit": ("file_path", "path"),
        "NotebookEdit": ("notebook_path", "path"),
        "Write": ("file_path", "path"),
    },
    "codex": {"apply_patch": ("command", "patch"), "Bash": ("command", "command")},
    "gemini": {"replace": ("file_path", "path"), "write_file": ("file_path", "path")},
    "opencode": {
        "apply_patch": ("patchText", "patch"),
        "edit": ("filePath", "path"),
        "multiedit": ("filePath", "path"),
        "patch": ("patchText", "patch"),
        "write": ("filePath", "path"),
    },
}


class Call(NamedTuple):
    event: str
    folder: str
    edits: list[str]
    """The files that the tool is about to change: absolute, and with links followed."""

    @property
    def has_run(self) -> bool:
        return self.event in _AFTER


def read(cli: str, given: bytes) -> Call:
    if cli not in EDITING_TOOLS:
        raise InvalidInput(f"`{one_line(cli, 40)}` is none of {', '.join(EDITING_TOOLS)}.")
    try:
        hook = json.loads(given)
    except (ValueError, RecursionError) as error:
        raise InvalidInput(f"Its input is not JSON that it can read: {error}.") from None
    event = _text(hook, "hook_event_name")
    folder = os.path.abspath(_path(_text(hook, "cwd")) if hook.get("cwd") else ".")
    named = _named_paths(cli, hook, folder) if event in _BEFORE else []
    if len(named) > MAX_FILES:
        raise InvalidInput(f"The patch names more than {MAX_FILES} files. Send it in parts.")
    targets = (target for path in named for target in _targets(folder, _path(path)))
    return Call(event, folder, list(dict.fromkeys(targets)))


def _text(holder: object, key: str) -> str:
    value = holder.get(key) if isinstance(holder, dict) else None
    if not isinstance(value, str) or not value:
        raise InvalidInput(f"Its input has no text under `{key}`.")
    return value


def _path(text: str) -> str:
    try:
        if b"\0" not in (name := os.fsencode(text)) and len(name) <= 4096:
            return text
    except UnicodeError:
        pass
    raise InvalidInput(f"No file can be called {one_line(text, 80)}.")


def _named_paths(cli: str, hook: dict[str, Any], folder: str) -> list[str]:
    if not (tool := EDITING_TOOLS[cli].get(_text(hook, "tool_name"))):
        return []
    argument, kind = tool
    text = _text(hook.get("tool_input"), argument)
    if cli == "gemini":
        return _as_gemini_reads(_path(text), folder, replaces=bool(hook["tool_input"].get("old_string")))
    if kind == "path":
        return [os.path.expanduser(text) if cli == "claude" and text.startswith("~/") else text]
    from abreast.hook import patches

    return patches.paths_in(text) if kind == "patch" else patches.paths_in_command(text)


def _as_gemini_reads(path: str, folder: str, *, replaces: bool) -> list[str]:
    """Gemini CLI hands over the path as the model wrote it, and may then edit another."""
    # If it names nothing, the CLI drops a leading `@`, and `replace` searches for a path that ends like it.
    is_guessed = not os.path.isabs(path) and (replaces or path.startswith("@"))
    if is_guessed and not os.path.exists(os.path.join(folder, path)):
        raise InvalidInput(f"There is no {one_line(path)} in {folder}. Give the file's absolute path.")
    if "%" not in path:
        return [path]
    from urllib.parse import unquote

    # It decodes the path as it would a URL, unless one of the escapes is malformed.
    return [path, unquote(path)]


def _targets(folder: str, path: str) -> list[str]:
    """After a link, `..` means one thing to the system and another to a CLI that normalizes it first."""
    full = os.path.join(folder, path)
    return [os.path.realpath(spelling) for spelling in dict.fromkeys((full, os.path.normpath(full)))]


def denial(cli: str, reason: str) -> str:
    if cli == "gemini":
        return json.dumps({"decision": "deny", "reason": reason})
    verdict = {
        "hookEventName": "PreToolUse",
        "permissionDecision": "deny",
        "permissionDecisionReason": reason,
    }
    return json.dumps({"hookSpecificOutput": verdict})


def context(call: Call, text: str) -> str:
    return json.dumps({"hookSpecificOutput": {"hookEventName": call.event, "additionalContext": text}})
