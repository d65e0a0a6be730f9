"""What tools and agent CLIs must be able to write outside a worktree, under `strict`."""

import os
from collections.abc import Mapping
from pathlib import Path

# Each is a variable that moves a folder, its default in the home, and what may be written in it.
# Folders of programs and settings, such as ~/.cargo/bin, are left out: they would run outside the sandbox.
_CACHES = (
    ("XDG_CACHE_HOME", ".cache", [""]),
    ("npm_config_cache", ".npm", [""]),
    ("XDG_DATA_HOME", ".local/share", ["pnpm/store"]),
    ("YARN_GLOBAL_FOLDER", ".yarn/berry", [""]),
    ("BUN_INSTALL", ".bun", ["install/cache"]),
    ("CARGO_HOME", ".cargo", ["registry", "git", ".package-cache", ".package-cache-mutate", ".global-cache"]),
    ("GOPATH", "go", ["pkg"]),
    ("GRADLE_USER_HOME", ".gradle", ["caches", "daemon", "native", "wrapper", ".tmp"]),
    ("", ".m2", ["repository"]),
    ("NUGET_PACKAGES", ".nuget/packages", [""]),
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
    """Those that exist, and the two that most tools would make at their first use."""
    known = [_folder(env, variable, usual) / name for variable, usual, names in _CACHES for name in names]
    caches = [str(path) for index, path in enumerate(known) if index < 2 or os.path.exists(path)]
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
