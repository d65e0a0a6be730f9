"""Has agents and gates import the worktree's Python code, where the user's checkout is installed."""

import os
import re
from collections.abc import Iterator, Mapping, Sequence
from functools import partial
from pathlib import Path

from abreast.editable.installs import Install, installs
from abreast.editable.sites import sites
from abreast.editable.startup import sitecustomize
from abreast.git.command import ask
from abreast.protect.scripts import Reach
from abreast.protect.shell import Invocation
from abreast.text import one_line

__all__ = ["Editable", "find"]

_STARTUP = os.path.dirname(sitecustomize.__file__)
_OWN_ENVIRONMENT = (
    "Start abreast outside that environment, and give each worktree its own: "
    "`setup: python3 -m venv .venv && .venv/bin/pip install -e .`, with gates that run from `.venv/bin`."
)


def find(repo: Path, env: Mapping[str, str], commands: Sequence[str]) -> "Editable":
    """Look for installs of `repo` in the environments that `env` and `commands` lead to."""
    return Editable(repo, env, Reach(commands, partial(_read, repo)).steps)


class Editable:
    def __init__(self, repo: Path, env: Mapping[str, str], steps: Sequence[Invocation]):
        self._repo = repo
        self._place = partial(
            sitecustomize.place_in_checkout, repository=sitecustomize.repository_of(str(repo))
        )
        self._inherited = [path for path in env.get("PYTHONPATH", "").split(os.pathsep) if path]
        is_python = any((repo / name).exists() for name in ("pyproject.toml", "setup.py", "setup.cfg"))
        self._sites = sites(repo, env, steps, may_start=is_python)
        self._before = self._installs()
        self._ours = [install for install in self._before.values() if self._place(install.source)]
        self._roots = [place for i in self._ours for root in i.roots() if (place := self._place(root))]
        # A Python project may also be installed where no command shows, so it always gets the hook.
        self._is_needed = is_python or bool(self._ours) or any(map(self._place, self._inherited))
        self.problems = list(dict.fromkeys(self._problems(steps)))
        """Why gates could not be made to test the worktree's code, each with its way out."""

    @property
    def installed(self) -> list[str]:
        """The packages that are imported from the checkout."""
        return [install.name for install in self._ours if install.is_editable]

    def environment(self, worktree: Path) -> dict[str, str]:
        """The variables to add for a command in `worktree`."""
        if not self._is_needed:
            return {}
        worktree = worktree.absolute()
        inherited = [str(worktree / p) if (p := self._place(path)) else path for path in self._inherited]
        paths = dict.fromkeys((_STARTUP, *inherited, *(str(worktree / root) for root in self._roots)))
        return {
            "PYTHONPATH": os.pathsep.join(path for path in paths if os.pathsep not in path),
            sitecustomize.WORKTREE_VARIABLE: str(worktree),
        }

    def repointed(self) -> list[str]:
        """A sentence for each install of the repository that has changed since `find`, with its repair."""
        now, sentences = self._installs(), []
        for old in self._ours:
            new = now.get((old.site, old.name))
            if not new or (new.source, new.is_editable) != (old.source, old.is_editable):
                fate = f"now comes from {new.source}" if new else "no longer does"
                repair = old.command("install", "--no-deps", *["-e"] * old.is_editable, old.source)
                sentences.append(
                    f"`{old.name}` in {old.site} came from {old.source}, and {fate}. Run: {repair}"
                )
        for key, new in now.items():
            is_from_worktree = self._place(new.source) or not os.path.exists(new.source)
            if key not in self._before and is_from_worktree and Path(new.source) != self._repo:
                sentences.append(
                    f"`{new.name}` was installed in {new.site} from {new.source} during the run. "
                    f"Run: {new.command('uninstall', new.name)}"
                )
        return sentences

    def _installs(self) -> dict[tuple[Path, str], Install]:
        return {(i.site, i.name): i for site, python in self._sites.items() for i in installs(site, python)}

    def _problems(self, steps: Sequence[Invocation]) -> Iterator[str]:
        for install in self._ours:
            start = f"`{install.name}` is installed from this repository in {install.site}"
            if compiled := next(filter(self._is_built, install.extensions()), None):
                yield (
                    f"{start} with a compiled extension ({compiled}), so gates would not test a unit's "
                    f"changes to it. {_OWN_ENVIRONMENT}"
                )
            elif any("/__editable__." in root for root in install.roots()):
                repair = install.command("install", "--no-deps", "-e", install.source)
                yield f"{start} in strict mode, whose links cannot follow a worktree. Run: {repair}"
            elif not install.roots() and not install.mapping():
                yield f"{start} in a way that abreast cannot point at a worktree. {_OWN_ENVIRONMENT}"
            for step in steps:
                if cause := _drops_python_path(step):
                    command = one_line(" ".join((*step.assignments, *step.words)), 80)
                    yield f"{start}, and `{command}` would import that copy, not the worktree's. {cause}"

    def _is_built(self, extension: str) -> bool:
        """One that is committed comes along to each worktree."""
        place = self._place(extension)
        return not (place and ask(self._repo, "ls-files", "--", place))


def _drops_python_path(step: Invocation) -> str | None:
    exported = step.words[1:] if step.program == "export" else []
    for word in (*step.assignments, *exported):
        if word.startswith("PYTHONPATH=") and not re.search(r"\$\{?PYTHONPATH", word):
            return f"Keep what abreast puts in PYTHONPATH: write `{word}:$PYTHONPATH`."
    options = " ".join(step.words[1:])
    if step.program.startswith("python") and re.match(r"(?:-[a-bd-ln-zA-Z]+ )*-[bBdOqsuv]*[IE]", options):
        return "Leave out `-I` or `-E`, which makes Python ignore PYTHONPATH."
    return None


def _read(repo: Path, path: str) -> str:
    if os.path.isabs(path) or not os.path.isfile(repo / path) or not os.access(repo / path, os.R_OK):
        return ""
    with (repo / path).open(errors="replace") as file:
        return file.read(2**18)
