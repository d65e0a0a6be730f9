"""Matches the lines that an agent pasted to the commands that it had to run.

Evidence shows that the agent looked. It decides nothing else, as abreast runs each command itself, so a
doubt goes in the agent's favour.
"""

import posixpath
import re
from collections.abc import Sequence
from itertools import dropwhile
from typing import NamedTuple

from abreast.agents.result import Evidence
from abreast.protect import shell

_INTERPRETER = re.compile(r"python[\d.]*|node")
_SHOW_STATUS = re.compile(r"echo .*\$(?:\?|\{PIPESTATUS).*")
_SHOW_OUTPUT = ("tail", "tee", "cat")
_PROGRAM_FOLDER = re.compile(r"^(?:.*bin/|\./)")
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
    text = command.strip().strip("`").removeprefix("$ ")
    calls = [call for call in shell.steps(text) if not _is_incidental(call)]
    steps: list[_Step] = []
    for call in calls:
        # `pytest || true` and `pytest | grep passed` stay one step, as the last line may not be pytest's.
        joint = "|" * call.after.count("|")
        if not (joint and steps):
            steps.append(_words(call))
        elif joint == "||" or call.program not in _SHOW_OUTPUT:
            steps[-1] += (joint, *_words(call))
    return _Command(calls[0].folder if calls else ".", tuple(steps))


def _is_incidental(call: shell.Invocation) -> bool:
    """The shell around `sh -c '...'`, a `popd`, or an `echo $?`."""
    is_bare = len(call.words) == 1 and (call.is_shell or call.program == "popd")
    return is_bare or bool(_SHOW_STATUS.fullmatch(" ".join(call.words)))


def _words(call: shell.Invocation) -> _Step:
    """`sh -e test.sh` is `./test.sh`, and `uv run python -m pytest` is `.venv/bin/pytest`."""
    words = call.words
    if call.is_shell or _INTERPRETER.fullmatch(call.program):
        words = list(dropwhile(lambda word: word.startswith("-"), words[1:])) or words
    # Agents often quote a command differently when they paste it.
    unquoted = re.sub("[\"']", "", " ".join([*call.assignments, *words])).split()
    return tuple(word if "=" in word else _PROGRAM_FOLDER.sub("", word) for word in unquoted)


def _same_folder(seen: str, wanted: str) -> bool:
    """`cd web && npm test` says nothing of `cd api && npm test`."""
    return "." in (seen, wanted) or posixpath.basename(seen) == posixpath.basename(wanted)
