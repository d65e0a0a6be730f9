"""A rough reading of a shell command: the programs that it starts, and in which folders."""

import posixpath
import re
import shlex
from collections.abc import Iterator
from typing import NamedTuple

_OPERATORS = "();|&\n`"
_REDIRECTION = re.compile(r"(?<![^\s;])(?:\d?>>?|&>)\s*(?:&\d|[\w./$-]+)")
_COMMENT = re.compile(r"^[ \t]*#.*|[ \t]#(?:[ \t][^'\"\n]{0,500}+)?$", re.MULTILINE)
_ASSIGNMENT = re.compile(r"\w+=.*", re.DOTALL)
# A folder in a variable is most often the current one, or the repository's root.
_HERE = re.compile(r"^\$(?:\w+|\{\w+\})/")
_SHELLS = {"sh", "bash", "dash", "zsh", "ksh"}
_KEYWORDS = "! { if then elif else while until do exec command time"
_LAUNCHERS = "env cross-env sudo xargs nice nohup timeout stdbuf xvfb-run npx bunx uvx c8 nyc"
_WRAPPERS = {
    *_KEYWORDS.split(),
    *_LAUNCHERS.split(),
    "time -p",
    *(f"{tool} run" for tool in ("uv", "poetry", "pipenv", "pdm", "hatch", "pixi", "conda")),
    *(f"{tool} exec" for tool in ("bundle", "npm", "pnpm", "yarn")),
}
_WRAPPER_OPTION_WITH_VALUE = re.compile(
    r"-[npus]|--(?:with|from|extra|group|python|package|project|env-file)"
)


class Invocation(NamedTuple):
    folder: str
    words: list[str]
    """The program and its arguments, without what only wraps it, such as `env` or `uv run`."""
    assignments: list[str]
    """The `NAME=value` words before the program."""
    is_read: bool
    """Whether another program gets its output."""
    after: str
    """The operators between it and the program before, such as `&&` or `)|`."""
    wrappers: tuple[str, ...] = ()
    """All the words before the program."""

    @property
    def program(self) -> str:
        return posixpath.basename(self.words[0]) if self.words else ""

    @property
    def is_shell(self) -> bool:
        return self.program in _SHELLS

    def path(self, word: str) -> str:
        return posixpath.normpath(posixpath.join(self.folder, _HERE.sub("", word)))


def steps(command: str, folder: str = ".") -> Iterator[Invocation]:
    outer: list[str] = []
    words: list[str] = []
    is_captured, after = False, ""
    for token in (*_tokens(command), ";"):
        if token.strip(_OPERATORS) or not token:
            words.append(token)
            continue
        is_piped = "|" in token.replace("||", "")
        step = _unwrapped(folder, words, is_captured or is_piped, after)
        after = token if words else after + token
        is_captured = "`" in token or (token == "(" and "".join(words).endswith(("$", "<")))
        words = []
        if step.program in ("cd", "pushd") and len(step.words) > 1:
            folder = folder if "$" in step.words[1] else step.path(step.words[1])
        elif step.is_shell and (inline := _inline_script(step.words)):
            yield step._replace(words=step.words[:1])
            yield from steps(inline, folder)
        elif step.words or step.assignments:
            yield step
        for mark in token:
            if mark == "(":
                outer.append(folder)
            elif mark == ")" and outer:
                folder = outer.pop()


def _tokens(command: str) -> list[str]:
    text = _REDIRECTION.sub("", _COMMENT.sub("", command.replace("\\\n", " ")))
    lexer = shlex.shlex(text, posix=True, punctuation_chars=_OPERATORS)
    lexer.whitespace, lexer.whitespace_split, lexer.commenters = " \t\r", True, ""
    try:
        return list(lexer)
    except ValueError:  # A lone quote, as in a here-document.
        return _tokens(re.sub(r"""["'\\]""", "", text))


def _unwrapped(folder: str, words: list[str], is_read: bool, after: str) -> Invocation:
    at, assignments = 0, []
    while at < len(words):
        word = words[at]
        if _ASSIGNMENT.fullmatch(word):
            assignments.append(word)
        elif " ".join(words[at : at + 2]) in _WRAPPERS or (at and _WRAPPER_OPTION_WITH_VALUE.fullmatch(word)):
            at += 1
        elif posixpath.basename(word) not in _WRAPPERS and not (
            at and re.fullmatch(r"-.*|[\d.]+[smh]?", word)
        ):
            break
        at += 1
    return Invocation(folder, words[at:], assignments, is_read, after, tuple(words[:at]))


def _inline_script(words: list[str]) -> str | None:
    flags = [at for at, word in enumerate(words[:-1]) if re.fullmatch(r"-[a-z]*c", word)]
    return words[flags[0] + 1] if flags else None
