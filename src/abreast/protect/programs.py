"""Which words of one command are files that it runs, or that configure it."""

import posixpath
import re
from collections.abc import Iterator
from itertools import pairwise

from abreast.protect.defaults import TASK_FILES
from abreast.protect.shell import Invocation

NODE_CLIENTS = {"npm", "pnpm", "yarn", "bun", "run-s", "run-p", "npm-run-all"}

_INTERPRETER = re.compile(
    r"(?:python|pypy|ruby|perl|php|lua)[\d.]*|(?:ba|da|z|k)?sh|node(?:js)?|deno|bun|tsx|ts-node|go|java|pwsh"
    r"|Rscript|julia|elixir|coverage|source|\.|\$\{?\w*PYTHON\w*\}?"
)
_TEST_RUNNERS = {"pytest", "py.test", "unittest", "mocha", "jest", "vitest", "ava", "tap", "bats", "rspec"}
_TEST_RUNNERS |= {"node --test", "tsx --test", "deno test", "bun test"}
_CHECKERS = {"eslint", "prettier", "playwright", "tsc", "ruff", "mypy", "pyright", "flake8", "pylint"}
_CHECKERS |= {*_TEST_RUNNERS, "black", "isort", "tox", "nox"}
_KNOWN = {*_CHECKERS, *NODE_CLIENTS, *TASK_FILES}
_ONLY_MENTION = {"echo", "printf", "grep", "egrep", "rg", "git", "test", "[", "[[", "which"}
_CONFIGURATION_OPTIONS = ("-c", "--config", "--config-file", "--rcfile", "--project", "--require")
_OPTION_WITH_VALUE = re.compile(
    r"-(?:[WXrI]|[eux]*o|cp|tags)|--(?:require|import|loader|env-file|conditions|(?:ts)?config|rcfile|source)"
)
_SCRIPT_ENDINGS = (".py", ".sh", ".js", ".ts", ".rb")
_MODULE_ENDINGS = (".py", "/__main__.py")


def tool_of(step: Invocation) -> str:
    """`pytest` for `python -m pytest`, and `node --test` apart from `node`."""
    if module := _module(step):
        return module
    mode = f"{step.program} --test" if "--test" in step.words else " ".join(step.words[:2])
    return mode if mode in _TEST_RUNNERS else step.program


def runs_own_module(step: Invocation) -> bool:
    return _module(step) not in (None, "coverage", *_TEST_RUNNERS)


def values(step: Invocation, *options: str) -> Iterator[str]:
    for word, following in pairwise((*step.words, "")):
        option, joined, value = word.partition("=")
        if option in options:
            yield value if joined else following


def configuration(step: Invocation) -> Iterator[str]:
    if tool_of(step) in _CHECKERS:
        yield from values(step, *_CONFIGURATION_OPTIONS)
    # `python -m` looks in the current folder first, so a file there would stand in for the tool.
    if (module := _module(step)) in (*_CHECKERS, "coverage", "doctest"):
        yield from (f"{module}{ending}" for ending in (*_MODULE_ENDINGS, "/__init__.py"))


def handed_on(step: Invocation) -> list[str]:
    """What an unknown program seems to start, as in `docker compose run app python check.py`."""
    if step.program in _ONLY_MENTION or (_is_known(step.program) and step.program not in NODE_CLIENTS):
        return []
    starts = (at for at, word in enumerate(step.words) if at and word != "." and _is_known(word))
    return step.words[next(starts, len(step.words)) :]


def files_run(step: Invocation) -> Iterator[str]:
    """A file that is only an argument, to a script or to a program such as grep, is not run."""
    if step.words and ("/" in step.words[0] or step.program.endswith(_SCRIPT_ENDINGS)):
        yield step.words[0]
    if tool_of(step) in _TEST_RUNNERS:
        yield from (word.partition("::")[0] for word in step.words[1:] if "." in word and word[0] != "-")
    elif _INTERPRETER.fullmatch(step.program):
        yield from _interpreted(step)


def _interpreted(step: Invocation) -> Iterator[str]:
    for before, word in pairwise(step.words):
        if word in ("-c", "--run") or (word in ("-e", "-p", "--eval") and not step.program.endswith("sh")):
            return
        if before == "-m" and word != "coverage":
            yield from (word.replace(".", "/") + ending for ending in _MODULE_ENDINGS)
            return
        if _OPTION_WITH_VALUE.fullmatch(before):
            yield from [word] if "." in word else []
        elif not word.startswith("-") and word not in ("run", "coverage", "<"):
            yield word.lstrip("<")
            if step.program == "node" and "." not in posixpath.basename(word):
                yield f"{word}.js"
            if step.program == "go" and word.startswith("./") and not word.endswith(".go"):
                yield f"{word}/*.go"
            return


def _module(step: Invocation) -> str | None:
    may_be_python = step.program.startswith("$") or _INTERPRETER.fullmatch(step.program)
    for before, word in pairwise(step.words if may_be_python else ()):
        if before == "-m":
            return word
        if not word.startswith("-") and not _OPTION_WITH_VALUE.fullmatch(before):
            break
    return None


def _is_known(word: str) -> bool:
    return word in _KNOWN or _INTERPRETER.fullmatch(word) is not None
