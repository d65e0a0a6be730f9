"""Where each agent CLI looks, within a project, for MCP servers and for skills."""

import os
import shutil
import sys
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

from abreast.agents import attachment

# Codex gives a server only the variables that are named, and the runs that it starts need these.
_RUN_VARIABLES = [
    *("ABREAST_BUS", "ABREAST_CLONE", "ABREAST_ROLE", "ABREAST_STORE", "ABREAST_WORKTREES"),
    *("DEV_ROOT", "VIRTUAL_ENV"),
    *("XDG_CONFIG_HOME", "XDG_STATE_HOME", "CODEX_HOME"),
    *("ANTHROPIC_API_KEY", "CODEX_API_KEY", "GEMINI_API_KEY", "OPENAI_API_KEY"),
]


class Host(NamedTuple):
    settings_files: tuple[str, ...]
    """The first that exists is used, or else the first."""
    section: str
    entry: Callable[[list[str]], dict[str, object]]
    skills: str
    consent: str
    """What is left for the user to allow. abreast grants itself nothing."""
    new_file: str = ""
    startup_wait: tuple[str, int] | None = None
    """A top-level TOML setting, without which the CLI would start its first turn before the server is up."""


def _command(argv: list[str]) -> dict[str, object]:
    return {"command": argv[0], "args": argv[1:]}


HOSTS = {
    "claude": Host(
        (".mcp.json",),
        "mcpServers",
        _command,
        ".claude/skills",
        "Claude Code will ask once whether to use the abreast server.",
    ),
    "codex": Host(
        (".codex/config.toml",),
        "mcp_servers",
        lambda argv: (
            _command(argv) | {"startup_timeout_sec": 30, "tool_timeout_sec": 900, "env_vars": _RUN_VARIABLES}
        ),
        ".agents/skills",
        "Codex reads .codex/config.toml only once you have told it to trust this project.",
        # `required = true` would wait too, but would stop Codex for a teammate who has no abreast.
        startup_wait=("mcp_optional_startup_grace_ms", 30_000),
    ),
    "gemini": Host(
        (".gemini/settings.json",),
        "mcpServers",
        # Gemini CLI keeps a variable that looks secret from a server, unless it is named.
        lambda argv: _command(argv) | {"env": {"GEMINI_API_KEY": "${GEMINI_API_KEY:-}"}},
        ".agents/skills",
        "Gemini CLI reads .gemini/settings.json only once you have told it to trust this folder.",
    ),
    "opencode": Host(
        ("opencode.json", "opencode.jsonc"),
        "mcp",
        lambda argv: {"type": "local", "command": argv},
        ".agents/skills",
        "opencode finds the server and the skills when it next starts.",
        # opencode would add this line itself, and so change a committed file.
        new_file='{\n  "$schema": "https://opencode.ai/config.json"\n}\n',
    ),
}


def server_command() -> list[str]:
    """By name, which suits a file that a team shares, unless an agent might not find it that way."""
    found, active = shutil.which("abreast"), os.environ.get("VIRTUAL_ENV")
    only_while_active = active and Path(active).resolve() == Path(sys.prefix).resolve()
    return ["abreast", "mcp"] if found and not only_while_active else attachment.server_command()
