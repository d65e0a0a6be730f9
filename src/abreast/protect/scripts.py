"""The files that commands run, also by way of package.json, a Makefile or a shell script."""

import posixpath
import re
import shlex
from collections import defaultdict
from collections.abc import Callable, Iterable
from contextlib import suppress
from fnmatch import fnmatchcase
from functools import cache

from abreast.globs import BadPattern, Scope
from abreast.protect import defaults, programs
from abreast.protect.discovery import Discovery
from abreast.protect.keys import FORMATS
from abreast.protect.programs import values
from abreast.protect.shell import Invocation, steps

_HARNESS = re.compile(
    r"(?<![a-z])(?:(?:self|smoke|unit|run)?(?:test|check)s?|verify|validate|prove|proof|lint|spec|gate|harness"
    r"|smoke|e2e|ci)(?![a-z])|\.(?:ba)?sh$|^(?:scripts?|tools)/"
)
_SOURCE_FOLDERS = ("src/", "lib/", "app/", "cmd/")
_RULE = re.compile(r"^([^\s#:=][^#:=\n]*)::?(?![:=])(.*)((?:\n(?:\t.*|#.*|))*)", re.MULTILINE)
_INCLUDE = re.compile(r"^-?include +(.*)", re.MULTILINE)
_MAX_FOLDERS_OF_A_SCRIPT = 50


class Reach:
    """What `commands` run. `read` gives the text of a file of the repository, or nothing.

    `exists` also knows of folders and empty files.
    """

    def __init__(
        self, commands: Iterable[str], read: Callable[[str], str], exists: Callable[[str], bool] | None = None
    ):
        self.scripts: set[str] = set()
        """Files that give a verdict."""
        self.subjects: set[str] = set()
        """Files that are run too, but look like the code under test."""
        self.configuration: set[str] = set()
        self.tools: set[str] = set()
        self.steps: list[Invocation] = []
        self._globs: dict[str, Scope] = {}
        self._folders: defaultdict[str, set[str]] = defaultdict(set)
        self._read = cache(read)
        self._exists = exists or (lambda path: bool(self._read(path)))
        self._targets: set[str] = set()
        """Of make. Once a file or folder has such a name, make finds nothing to do."""
        self._pending = [(command, ".", True) for command in commands]
        seen = set()
        while self._pending:
            if (item := self._pending.pop()) not in seen:
                seen.add(item)
                for step in steps(*item[:2]):
                    self.steps.append(step)
                    self._visit(step, is_direct=item[2])
                    self._visit_handed_on(step)
        self._discovery = Discovery(self.steps, self._read, self._exists)

    def is_test(self, path: str) -> bool:
        return defaults.is_test(path, self.tools) or self._discovery.finds(path)

    def configures(self, path: str) -> bool:
        return path in self.configuration or any(f"{path}/".startswith(f"{name}/") for name in self._targets)

    def is_script(self, path: str) -> bool:
        return path in self.scripts or any(glob.covers(path) for glob in self._globs.values())

    def _visit(self, step: Invocation, is_direct: bool) -> None:
        self.tools.add(programs.tool_of(step))
        if step.program in ("make", "gmake"):
            self._visit_make(step)
        elif step.program in programs.NODE_CLIENTS or step.words[:2] == ["node", "--run"]:
            self._visit_package(step)
        self.configuration.update(map(step.path, programs.configuration(step)))
        runs_source = programs.runs_own_module(step) or step.is_read
        for path in map(step.path, programs.files_run(step)):
            is_harness = _HARNESS.search(path.lower())
            if is_harness and "*" in path:
                with suppress(BadPattern):
                    self._globs[path] = Scope([path])
            elif is_harness or (is_direct and not runs_source and not path.startswith(_SOURCE_FOLDERS)):
                self.scripts.add(path)
                self._visit_script(step, path)
            elif is_direct:
                self.subjects.add(path)

    def _visit_handed_on(self, step: Invocation) -> None:
        if words := programs.handed_on(step):
            for guess in steps(shlex.join(words), step.folder):
                self._visit(guess, is_direct=False)

    def _visit_script(self, step: Invocation, path: str) -> None:
        # A script that changes folder and starts itself would be followed for ever.
        self._folders[path].add(step.folder)
        if len(self._folders[path]) > _MAX_FOLDERS_OF_A_SCRIPT:
            return
        text = self._read(path)
        if path.endswith("sh") or re.match(r"#!.*sh\b", text):
            own_folder = posixpath.relpath(f"/{posixpath.dirname(path)}", f"/{step.folder}")
            text = re.sub(r'\$\(dirname "?\$\{?(?:0|BASH_SOURCE)[^)]*\)', lambda _: own_folder, text)
            self._pending.append((text, step.folder, False))

    def _visit_package(self, step: Invocation) -> None:
        folder = step.path(next(values(step, "--prefix", "--cwd", "--dir", "-C", "-w", "--workspace"), "."))
        text = self._read(posixpath.normpath(f"{folder}/package.json"))
        scripts = (FORMATS["package.json"].parse(text.encode()) or {}).get("scripts")
        if isinstance(scripts, dict):
            words = ["test" if word == "t" else word for word in step.words[1:]]
            names = [name for name in scripts if any(fnmatchcase(name, word) for word in words)]
            names += words
            found = (scripts.get(f"{when}{name}") for name in names for when in ("pre", "", "post"))
            self._pending += [(script, folder, False) for script in found if isinstance(script, str)]

    def _visit_make(self, step: Invocation) -> None:
        inside = step._replace(folder=step.path(next(values(step, "-C", "--directory"), ".")))
        named = [inside.path(name) for name in values(step, "-f", "--file", "--makefile")]
        self.configuration.update(named)
        paths = named or [inside.path(name) for name in ("GNUmakefile", "makefile", "Makefile")]
        text = self._with_includes(paths, inside)
        rules: dict[str, list[tuple[str, str]]] = {}
        for targets, needs, recipe in _RULE.findall(text):
            for target in targets.split():
                rules.setdefault(target, []).append((needs, recipe))
        goals = [word for word in step.words[1:] if word in rules]
        goals = goals or [target for target in rules if not target.startswith(".")][:1]
        phony = {name for needs, _ in rules.get(".PHONY", []) for name in needs.split()}
        while goals:
            goal = goals.pop()
            for needs, recipe in rules.pop(goal, []):
                goals += needs.split()
                may_be_skipped = phony.isdisjoint([goal, *needs.split()]) and ("\t" in recipe or ";" in needs)
                if may_be_skipped and not self._exists(inside.path(goal)):
                    self._targets.add(inside.path(goal))
                for line in (needs.partition(";")[2], *recipe.splitlines()):
                    command = re.sub(r"\$\((\w+)\)", r"${\1}", line.replace("$(MAKE)", "make"))
                    self._pending.append((command.lstrip(" \t@+-"), inside.folder, False))

    def _with_includes(self, makefiles: list[str], step: Invocation) -> str:
        texts: dict[str, str] = {}
        while makefiles:
            if (path := makefiles.pop(0)) not in texts:
                texts[path] = self._read(path).replace("\\\n", " ")
                included = [
                    step.path(name) for line in _INCLUDE.findall(texts[path]) for name in line.split()
                ]
                self.configuration.update(included)
                makefiles += included
        return "\n".join(texts.values())


def named_outright(command: str) -> set[str]:
    """Every path that a word of `command` may stand for, as `tests/a.py::test_b` and `tests.a` do."""
    paths = set()
    for step in steps(command):
        for word in step.words:
            value = word.rpartition("=")[2] if word.startswith("-") else word.lstrip("<")
            paths |= {step.path(name) for name in (value, value.partition(":")[0], *_modules(value))}
    return paths


def _modules(word: str) -> list[str]:
    names = word.split(".") if re.fullmatch(r"[\w.]+", word) else []
    return ["/".join(names[:end]) + ".py" for end in range(1, len(names) + 1)]
