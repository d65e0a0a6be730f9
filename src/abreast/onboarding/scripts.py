"""Tells whether a command can serve as a gate, by following it through a project's scripts."""

import json
import re
from collections import defaultdict
from collections.abc import Callable, Collection, Iterator
from fnmatch import fnmatchcase
from typing import Any, Literal

from abreast.text import one_line

_MAX_SCRIPTS = 500
_MAX_COMMAND = 2000


def _any_of(*signs: str) -> re.Pattern[str]:
    """Each sign is one or more whole words of a command."""
    return re.compile(rf"(?<![^\s/=])(?:{'|'.join(signs)})(?!=(?:false|0)\b)(?![^\s=])")


_REWRITES = _any_of(
    r"--(?:fix|fix-only|write|apply|apply-unsafe|autofix|auto-?correct(?:-all)?|in-place|bless)",
    r"--?update(?:-?[sS]napshots?)?|--(?:snapshot-update|test-update-snapshots|force-regen)",
    r"--inline-snapshot=\S*(?:fix|create|update)\S*|UPDATE_[A-Z_]+=(?:1|true)|INSTA_UPDATE=always",
    r"(?:prettier|gofmt|gofumpt|goimports|shfmt) (?:\S+ )*-[a-z]?w[a-z]?",
    r"(?:jest|vitest|ava|playwright|test) (?:\S+ )*-u",
    r"rubocop (?:\S+ )*-[aAx]|clang-format (?:\S+ )*-i",
    r"(?:cargo|gts|ultracite|php-cs-fixer) fix|go fmt|phpcbf|spotless:?[aA]pply|lint-staged|pre-commit run",
)
_REWRITES_BY_DEFAULT = _any_of(
    r"black|isort|rustfmt|oxfmt|pint|(?:ruff|mix|dotnet|dart) format|(?:cargo|deno|dprint|terraform|zig) fmt",
    r"vue-cli-service lint",
)
_ONLY_CHECKS = _any_of(
    r"--?check(?:-only|-formatted)?|--(?:diff|dry-run|test|no-fix|verify-no-changes|list-different|version)",
    r"(?:install|add) .*",
)
_WATCHES = _any_of(r"--watch(?:All)?|(?:tsc|vue-tsc|mocha) (?:\S+ )*-w|vitest watch")

_RUNS_SCRIPTS = _any_of(r"npm|pnpm|yarn|bun|nr|run-[sp]|npm-run-all2?|concurrently|node --run|turbo|nx|lerna")
_IN_PACKAGES = _any_of(r"turbo|nx|lerna|-[rwCF]|-ws|--(?:recursive|filter|prefix|dir|cwd)|(?:--)?workspaces?")
_RUNS_MAKE = _any_of(r"g?make")
_MAKE_RULE = re.compile(r"^([^\s:=#][^:=#\n]*)::?(?![:=])(.*)((?:\n(?:\t.*|#.*|(?=\n)))*+)", re.MULTILINE)
_MAKE_VARIABLE = re.compile(r"^(\w+) *[:?+]?=(.*)", re.MULTILINE)

Script = tuple[Literal["root", "package", "make", "file"], str]
"""Where it is defined, and its name. A `package` is any package.json below the root."""


def read_package(text: str) -> dict[str, Any] | None:
    try:
        package = json.loads(text)
    except (ValueError, RecursionError):
        return None
    return package if isinstance(package, dict) else None


def rewrites_files(command: str) -> bool:
    return bool(
        _REWRITES.search(command)
        or (_REWRITES_BY_DEFAULT.search(command) and not _ONLY_CHECKS.search(command))
    )


class Scripts:
    """The scripts in package.json files, the targets of the Makefile, and shell files."""

    def __init__(self, files: Collection[str], read: Callable[[str], str]):
        self.files = files
        self.read = read
        self.bodies: dict[Script, str] = defaultdict(str)
        packages = [file for file in files if f"/{file}".endswith("/package.json")]
        for file in sorted(packages, key=len)[:_MAX_SCRIPTS]:
            scripts = (read_package(read(file)) or {}).get("scripts")
            for name, body in scripts.items() if isinstance(scripts, dict) else ():
                self.bodies["package" if "/" in file else "root", name] += f"{body}\n"
        makefile = "\n".join(map(read, ("GNUmakefile", "makefile", "Makefile"))).replace("\\\n", " ")
        self.variables = dict(_MAKE_VARIABLE.findall(makefile)) | {"MAKE": "make"}
        for targets, prerequisites, recipe in _MAKE_RULE.findall(makefile):
            for target in targets.split()[:20]:
                self.bodies["make", target] += f"make {prerequisites}{recipe}\n"

    def __contains__(self, script: Script) -> bool:
        return script in self.bodies

    def commands(self, script: Script) -> Iterator[str]:
        """The simple commands that it runs, itself or through other scripts."""
        found = [script]
        for current in found:
            in_package = current[0] == "package"
            for command in self._own_commands(current):
                yield command
                in_package |= command.startswith("cd ")
                for called in self._called(command, in_package):
                    if len(found) < _MAX_SCRIPTS and called not in found:
                        found.append(called)
            found += [hook for hook in self._hooks(current) if hook not in found]

    def why_not_a_gate(self, script: Script) -> str | None:
        """Why it is no gate. One that fixes what it finds would pass work that is still broken."""
        for command in self.commands(script):
            if rewrites_files(command):
                return f"`{one_line(command, 80)}` rewrites files"
            if _WATCHES.search(command):
                return f"`{one_line(command, 80)}` never ends"
        return None

    def _own_commands(self, script: Script) -> list[str]:
        kind, name = script
        text = self.read(name) if kind == "file" else self.bodies[script]
        if kind == "make":
            text = re.sub(
                r"\$[({](\w+)[)}]", lambda use: self.variables.get(use[1], use[1].lower())[:200], text
            )
        text = re.sub(r"(?:^|\s)#.*", "", text.replace("\\\n", " "), flags=re.MULTILINE)
        parts = (re.sub(r"[\"'`()]", " ", part[:_MAX_COMMAND]) for part in re.split(r"[;&|\n]", text))
        commands = (" ".join(part.split()).lstrip("@+-") for part in parts)
        return [command for command in commands if command and not command.startswith(("echo ", "printf "))]

    def _hooks(self, script: Script) -> list[Script]:
        kind, name = script
        hooks = [(kind, when + name) for when in ("pre", "post")]
        return [hook for hook in hooks if kind in ("root", "package") and hook in self]

    def _called(self, command: str, in_package: bool) -> Iterator[Script]:
        words = [re.sub(r"^(?:\./|(?:p?npm|yarn|bun):)", "", word) for word in command.split()]
        yield from (("file", word) for word in words if word in self.files and self._is_shell(word))
        if _RUNS_MAKE.search(command):
            yield from (("make", word) for word in words if ("make", word) in self)
        if _RUNS_SCRIPTS.search(command) and not re.search(r"\b(?:exec|dlx) ", command):
            kind: Literal["root", "package"] = (
                "package" if in_package or _IN_PACKAGES.search(command) else "root"
            )
            for word in words[1:]:
                # pnpm takes a regular expression, such as /^lint:.*/.
                pattern = re.sub(r"\A/\^?([\w:-]+).*/\Z", r"\1*", word)
                if "*" in pattern:
                    yield from (s for s in self.bodies if s[0] == kind and fnmatchcase(s[1], pattern))
                elif (kind, word) in self:
                    yield kind, word

    def _is_shell(self, file: str) -> bool:
        return file.endswith((".sh", ".bash")) or bool(re.match(r"#!.*sh\b", self.read(file)[:100]))
