"""What tools and agent CLIs must be able to write outside a worktree, under `strict`."""

import os
import shutil
from collections.abc import Mapping
from pathlib import Path

# Each is a program, a variable that moves its folder, the default in the home, and what it writes there.
# Folders of programs and settings, such as ~/.cargo/bin, are left out: they would run outside the sandbox.
_CACHES = (
    ("sh", "XDG_CACHE_HOME", ".cache", [""]),
    ("npm", "npm_config_cache", ".npm", [""]),
    ("pnpm", "XDG_DATA_HOME", ".local/share", ["pnpm/store"]),
    ("yarn", "YARN_GLOBAL_FOLDER", ".yarn/berry", [""]),
    ("bun", "BUN_INSTALL", ".bun", ["install/cache"]),
    ("cargo", "CARGO_HOME", ".cargo", ["registry", "git"]),
    ("", "CARGO_HOME", ".cargo", [".package-cache", ".package-cache-mutate", ".global-cache"]),
    ("go", "GOPATH", "go", ["pkg"]),
    ("gradle", "GRADLE_USER_HOME", ".gradle", ["caches", "daemon", "native", "wrapper", ".tmp"]),
    ("mvn", "", ".m2", ["repository"]),
    ("dotnet", "NUGET_PACKAGES", ".nuget/packages", [""]),
)
_CACHE_VARIABLES = (
    "CCACHE_DIR",
    "GOCACHE",
    "GOMODCACHE",
    "PIP_CACHE_DIR",
    "UV_CACHE_DIR",
    "YARN_CACHE_FOLDER",
)
_STATE = {
    "claude": [("CLAUDE_CONFIG_DIR", ".claude", ""), ("XDG_CACHE_HOME", ".cache", "claude-cli-nodejs")],
    "codex": [("CODEX_HOME", ".codex", "")],
    "gemini": [("GEMINI_CLI_HOME", "", ".gemini")],
    "opencode": [
        ("XDG_CACHE_HOME", ".cache", "opencode"),
        ("XDG_CONFIG_HOME", ".config", "opencode"),
        ("XDG_DATA_HOME", ".local/share", "opencode"),
        ("XDG_STATE_HOME", ".local/state", "opencode"),
    ],
}


def tool_caches(env: Mapping[str, str]) -> tuple[str, ...]:
    """Those that exist, and those that an installed program would make at its first use."""
    caches = [
        str(path)
        for program, variable, usual, names in _CACHES
        for path in (_folder(env, variable, usual) / name for name in names)
        if os.path.exists(path) or (program and shutil.which(program, path=env.get("PATH")))
    ]
    return (*caches, *(env[name] for name in _CACHE_VARIABLES if os.path.isabs(env.get(name, ""))))


def agent_state(name: str, env: Mapping[str, str]) -> tuple[str, ...]:
    """Where a built-in CLI keeps its login and its sessions. Nothing for any other agent."""
    paths = [_folder(env, variable, usual) / inner for variable, usual, inner in _STATE.get(name, ())]
    if name == "claude" and os.path.exists(file := _folder(env, "", ".claude.json")):
        paths.append(file)
    return tuple(map(str, paths))


def _folder(env: Mapping[str, str], variable: str, usual: str) -> Path:
    moved = env.get(variable, "")
    return Path(moved) if os.path.isabs(moved) else Path(env.get("HOME") or Path.home(), usual)
