"""Says why the gates fail on the base, and what is most likely to help."""

import re
import shlex
from collections.abc import Collection
from pathlib import Path, PurePath

from msgspec.structs import replace

from abreast import process
from abreast.checkout import needs
from abreast.checkout.leads import paths_into
from abreast.checkout.walking import read_text_start
from abreast.git import worktrees
from abreast.protect.defaults import CODE
from abreast.runner.execution import gate_output
from abreast.runner.state.records import Failure
from abreast.text import one_line, some

_WAYS_OUT = (
    "If a new worktree lacks something, add `setup` or `copy` (abreast resume --setup CMD)."
    " If the tests are red already, use a `junit` gate, or `proves`."
    " If the command is wrong: abreast resume --gate CMD."
)
_SETTING = re.compile(r"(?m)^(?:export +)?([A-Z][A-Z0-9_]{3,})=")


def explained(failure: Failure, repo: Path, copied: Collection[str]) -> Failure:
    """Of a red gate or setup command. `copied` are the checkout's files that its worktree had."""
    log = Path(failure.log or "")
    errors = gate_output.errors(log)
    command, ends, _ = failure.why.partition('` ends "')
    if ends and errors and errors[0] not in failure.why:
        failure = replace(failure, why=f'{command}` fails with "{errors[0]}"', details=tuple(errors[1:4]))
    if found := _sibling(process.tail(log, 64_000), repo):
        return replace(failure, advice=found[0], offer=found[1])

    lacking = {path: kind for path, kind in needs.survey(repo).items() if path not in copied}
    # What it reached in the checkout itself is not what it lacks.
    said = paths_into([str(repo)]).sub(
        "", "\n".join([failure.command or "", *errors, process.last_line(log)])
    )
    named = [path for path in lacking if _is_named(repo, path, said)]
    if wanted := [path for path in named if lacking[path] != "output"]:
        advice = f"It seems to need {some(wanted)}, which git ignores. Copy it with `--copy`."
        options = [word for path in wanted[:3] for word in ("--copy", path)]
        return replace(failure, advice=advice, offer=shlex.join(["abreast", "resume", *options]))
    if named:
        advice = (
            f"It seems to need {some(named)}, which looks like build output. A copy would stand in for a"
            " unit's change, so have the gate build it first, or make it with --setup."
        )
        gate = shlex.quote(f"BUILD && {failure.command}")
        return replace(failure, advice=advice, offer=f"abreast resume --gate {one_line(gate, 1000)}")
    unasked = [path for path, kind in lacking.items() if kind in ("private", "large")]
    hint = f" Not copied, as they may be secret or are large: {some(unasked, 5)}. Use --copy PATH for those."
    advice = _WAYS_OUT + (hint if unasked else "")
    # An error often names a package, and not the file that its build makes.
    if output := [path for path, kind in lacking.items() if kind == "output"]:
        advice += (
            f" Not copied, as it looks like build output: {some(output, 5)}."
            " If that is needed, have the gate build it first."
        )
    return replace(failure, advice=advice + worktrees.dot_folder_advice(repo))


def _sibling(output: str, repo: Path) -> tuple[str, str] | None:
    """Advice and a command, if the output names something beside the checkout that worktrees lack."""
    beside = worktrees.root(repo)
    for name in re.findall(rf"(?:{re.escape(str(beside))}|(?<![\w.])\.\.)/(\w[\w.@-]*\w|\w)", output):
        if name != repo.name and (repo.parent / name).exists() and not (beside / name).exists():
            link = shlex.join(["ln", "-s", str(repo.parent / name), str(beside / name)])
            advice = f"It needs ../{name}, which is beside your checkout but not beside the worktrees."
            return advice, f"{link} && abreast resume"
    return None


def _is_named(repo: Path, path: str, text: str) -> bool:
    """As a file, as a module, or by one of the variables that it sets."""
    name = PurePath(path)
    words = [
        name.name,
        *([name.stem] if CODE.search(path) else []),
        *_SETTING.findall(read_text_start(repo / path)),
    ]
    return any(re.search(rf"(?<![\w-]){re.escape(word)}(?![\w-])", text) for word in words)
