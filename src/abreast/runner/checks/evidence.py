"""Matches the lines that an agent pasted to the commands that it had to run.

Evidence shows that the agent looked. It decides nothing else, as abreast runs each command itself, so a
doubt goes in the agent's favour.
"""

import posixpath
import re
from collections.abc import Sequence
from typing import NamedTuple

from abreast.agents.result import Evidence

_SHELL_WRAPPER = re.compile(r"""(?:\S*/)?(?:ba|z)?sh -l?c (["'])(.*)\1""", re.DOTALL)
_CHANGE_FOLDER = re.compile(r"(?:cd|pushd|popd)(?: (.*))?")
_SHOW_STATUS = re.compile(r"echo .*\$(?:\?|\{PIPESTATUS).*")
_SHOW_OUTPUT = re.compile(r"2>&1|\|&? ?(?:tail|tee|cat)\b[^|]*")
_LAUNCHER = re.compile(
    r"""^((?:\w+=\S*+\ )*+) (?:\S*/)?
    (?: (?:ba|da|z)?sh | python[\d.]* | node | npx | env | time | timeout\ \d\S*
      | (?:uv|poetry|pdm|pipenv|hatch)\ run | (?:pnpm|bundle)\ exec
    ) (?:\ -\S++)*+ \ """,
    re.VERBOSE,
)
_MOST_LAUNCHERS = 4
_PROGRAM_FOLDER = re.compile(r"^(?:.*bin/|\./)")
_WORD = re.compile(r"[|&<>]+|[^\s|&<>]+")
_SETTING = re.compile(r"-.*|\w+=.*")
_NEVER_SILENT = re.compile(r"(?:(?:\S*python\S* -m|uv run) )?(?:pytest|unittest|cargo test|go test)\b[^|>]*")


_Step = tuple[str, ...]


class _Command(NamedTuple):
    folder: str
    """Where `cd` leads before the first step."""
    steps: tuple[_Step, ...]
    """The words of each, without quotes, or what only serves to start the program or to show its output."""


def missing(evidence: Sequence[Evidence], commands: Sequence[str], item: str | None = None) -> list[str]:
    """The commands without a last line. An empty one will do, unless the command always prints."""
    return [command for command in dict.fromkeys(commands) if not _is_pasted(evidence, command, item)]


def claim_for(evidence: Sequence[Evidence], command: str, item: str | None = None) -> str | None:
    """The line that the agent pasted for its last run of `command`, with or without its item written out."""
    wanted = _parse(command, item)
    ran = [(_parse(shown.command, item), shown.last_line) for shown in reversed(evidence)]
    near = [(seen, line) for seen, line in ran if _same_folder(seen.folder, wanted.folder)]
    exact = [line for seen, line in near if seen == wanted]
    # After `source venv/bin/activate && pytest`, the last line is still pytest's.
    ending = [line for seen, line in near if _are_runs_of(seen.steps[-len(wanted.steps) :], wanted.steps)]
    if exact or ending:
        return (exact or ending)[0]
    one_by_one = [[line for seen, line in near if _are_runs_of(seen.steps, [step])] for step in wanted.steps]
    return one_by_one[-1][0] if one_by_one and all(one_by_one) else None


def _are_runs_of(seen: Sequence[_Step], wanted: Sequence[_Step]) -> bool:
    return len(seen) == len(wanted) and all(map(_is_run_of, seen, wanted))


def _is_run_of(seen: _Step, wanted: _Step) -> bool:
    """It may add options and variables, such as `-q` or `CI=1`, but no file or test to choose from."""
    found = 0
    for word in seen:
        if wanted[found : found + 1] == (word,):
            found += 1
        elif not _SETTING.fullmatch(word):
            return False
    return found == len(wanted)


def _is_pasted(evidence: Sequence[Evidence], command: str, item: str | None) -> bool:
    claim = claim_for(evidence, command, item)
    return claim is not None and bool(claim.strip() or not _NEVER_SILENT.fullmatch(command.strip()))


def _parse(command: str, item: str | None) -> _Command:
    if item is not None:
        command = command.replace("${ABREAST_ITEM}", item).replace("$ABREAST_ITEM", item)
    text = command.replace("\\\n", " ").strip().strip("`").removeprefix("$ ")
    if wrapped := _SHELL_WRAPPER.fullmatch(text):
        text = wrapped[2]
    folders: list[str] = []
    steps: list[_Step] = []
    for piece in re.split(r"&&|;|\n", text):
        step = " ".join(re.sub(r"""["'()]""", "", piece).split())
        if moved := _CHANGE_FOLDER.fullmatch(step):
            if not steps:
                folders.append(moved[1] or "")
        elif step and not _SHOW_STATUS.fullmatch(step):
            steps.append(_words(_SHOW_OUTPUT.sub("", step)))
    return _Command(posixpath.normpath(posixpath.join("", *folders)), tuple(steps))


def _words(step: str) -> _Step:
    """`sh -e test.sh` is `./test.sh`, and `uv run python -m pytest` is `.venv/bin/pytest`."""
    for _ in range(_MOST_LAUNCHERS):
        step = _LAUNCHER.sub(r"\1", step)
    return tuple(word if "=" in word else _PROGRAM_FOLDER.sub("", word) for word in _WORD.findall(step))


def _same_folder(seen: str, wanted: str) -> bool:
    """`cd web && npm test` says nothing of `cd api && npm test`."""
    return "." in (seen, wanted) or posixpath.basename(seen) == posixpath.basename(wanted)
