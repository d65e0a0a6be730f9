"""A home for one Gemini CLI process, which takes settings from nowhere else that we may write.

It holds copies of the user's settings and policies, and links to the rest: login, instructions, extensions.
"""

import json
import re
import shutil
from collections.abc import Mapping, Sequence
from pathlib import Path

from abreast.agents import attachment

_STRING_OR_COMMENT = re.compile(r'("(?:\\.|[^"\\])*")|//[^\n]*|/\*.*?\*/', re.DOTALL)


class Home:
    def __init__(self, scratch: Path, env: Mapping[str, str]):
        users = Path(env.get("GEMINI_CLI_HOME") or env.get("HOME") or Path.home()).absolute()
        self._root = scratch / "gemini-home"
        self._folder = self._root / ".gemini"
        self._policies: list[Path] = []
        shutil.rmtree(self._root, ignore_errors=True)
        (self._folder / "policies").mkdir(parents=True)
        own = {users / ".gemini/settings.json", users / ".gemini/policies"}
        for pattern in (".agents", ".env", ".gemini/*"):
            for path in set(users.glob(pattern)) - own:
                (self._root / path.relative_to(users)).symlink_to(path)
        # Gemini CLI passes over a policy that is a link.
        for path in filter(Path.is_file, users.glob(".gemini/policies/*.toml")):
            shutil.copyfile(path, self._folder / "policies" / path.name)
        source = users / ".gemini/settings.json"
        text = source.read_text(encoding="utf-8-sig", errors="replace") if source.is_file() else ""
        without_comments = _STRING_OR_COMMENT.sub(lambda found: found[1] or "", text)
        self.settings = attachment.users_settings(without_comments, str(source))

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
