"""A home for one Gemini CLI process, which takes settings from nowhere else that we may write.

It holds copies of the user's settings and policies, and links to the rest: login, instructions, extensions.
"""

import json
import re
import shutil
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from abreast.agents import attachment

_STRING_OR_COMMENT = re.compile(r'("(?:\\.|[^"\\])*")|//[^\n]*|/\*.*?\*/', re.DOTALL)
_NAME = "gemini-home"


def users_home(env: Mapping[str, str]) -> Path:
    return Path(env.get("GEMINI_CLI_HOME") or env.get("HOME") or Path.home()).absolute()


def users_settings(env: Mapping[str, str]) -> dict[str, Any]:
    source = users_home(env) / ".gemini/settings.json"
    text = source.read_text(encoding="utf-8-sig", errors="replace") if source.is_file() else ""
    return attachment.users_settings(_STRING_OR_COMMENT.sub(lambda found: found[1] or "", text), str(source))


def remove_secrets(scratch: Path) -> None:
    """A renewed token takes the place of our link to the old one, and settings can hold keys too."""
    for path in (scratch / _NAME).glob(".gemini/*"):
        if not path.is_dir():
            with suppress(OSError):
                path.unlink()


class Home:
    def __init__(self, scratch: Path, env: Mapping[str, str]):
        users = users_home(env)
        self._root = scratch / _NAME
        self._folder = self._root / ".gemini"
        self._policies: list[Path] = []
        shutil.rmtree(self._root, ignore_errors=True)
        (self._folder / "policies").mkdir(parents=True)
        own = {users / ".gemini/settings.json", users / ".gemini/policies"}
        for pattern in (".agents", ".env", ".gemini/*"):
            for path in set(users.glob(pattern)) - own:
                (self._root / path.relative_to(users)).symlink_to(path)
        # Gemini CLI ignores a policy that is a link.
        for path in filter(Path.is_file, users.glob(".gemini/policies/*.toml")):
            shutil.copyfile(path, self._folder / "policies" / path.name)
        self.settings = users_settings(env)

    def hidden_servers(self) -> list[str]:
        """The user's MCP servers that nothing approves. With nobody to ask, Gemini CLI hides their tools."""
        servers = self.settings.get("mcpServers")
        policies = "".join(file.read_text(errors="replace") for file in self._folder.glob("policies/*.toml"))
        approvals = policies + json.dumps([self.settings.get("mcp"), self.settings.get("tools")])
        return [
            name
            for name, server in (servers.items() if isinstance(servers, dict) else ())
            if isinstance(server, dict) and not server.get("trust") and name not in approvals
        ]

    def add_policy(self, name: str, rules: str) -> None:
        file = self._folder / f"policies/abreast-{name}.toml"
        file.write_text(rules)
        self._policies.append(file)
        # This setting takes the place of the folder.
        if self.settings.get("policyPaths"):
            self.settings = attachment.merged(self.settings, {"policyPaths": [str(file)]})

    def with_policies(self, args: Sequence[str]) -> list[str]:
        """A `--policy` among the user's arguments takes the place of both the folder and the setting."""
        if not any(word.partition("=")[0] == "--policy" for word in args):
            return list(args)
        return [*(f"--policy={file}" for file in self._policies), *args]

    def add_server(self, name: str, server: object) -> None:
        """In place of any that the user has under this name."""
        for value in (None, server):
            self.settings = attachment.merged(self.settings, {"mcpServers": {name: value}})
        match self.settings:
            case {"mcp": {"allowed": [_, *_]}}:
                self.settings = attachment.merged(self.settings, {"mcp": {"allowed": [name]}})

    def save(self) -> dict[str, str]:
        """The environment that makes Gemini CLI use this home."""
        file = self._folder / "settings.json"
        file.touch(mode=0o600)
        file.write_text(json.dumps(self.settings))
        return {"GEMINI_CLI_HOME": str(self._root)}
