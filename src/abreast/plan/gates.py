"""Notes on gates that are missing, or that may pass whatever a unit did."""

import os
import re
from collections.abc import Iterator

from abreast.plan.model import Gate, Plan
from abreast.plan.problems import quoted
from abreast.text import some

_HIDES_FAILURE = re.compile(r"(?:(?<!\|)\| *(?:tail|head|tee|cat)\b[^;&|\n]*+|(?:\|\||;) *true *)\Z")


def notes_on_gates(plan: Plan) -> list[str]:
    return [*_on_missing(plan), *_on_doubtful(plan)]


def _on_missing(plan: Plan) -> Iterator[str]:
    writers = [unit for unit in plan.main_units if unit.writes]
    ungated = [quoted(unit.label) for unit in writers if not (plan.settings(unit.repo).gates or unit.checks)]
    if ungated and len(ungated) == len(writers):
        yield "There are no gates or `proves`, so nothing will be verified."
    elif ungated and any(settings.gates for settings in plan.by_repo.values()):
        yield f"These units have no gates, and nor have their repositories: {some(ungated)}."
    elif ungated:
        yield f"The plan has no gates, and these units have none of their own: {some(ungated)}."


def _on_doubtful(plan: Plan) -> Iterator[str]:
    writers = [unit for unit in plan.units if unit.writes and not unit.in_place]
    repos = dict.fromkeys(unit.repo for unit in writers)
    gates = [gate for repo in repos for gate in plan.settings(repo).gates]
    gates += [gate for unit in writers for gate in (*unit.gates, *map(Gate, unit.proves))]
    for gate in dict.fromkeys(gates):
        name = f"The gate {quoted(gate.run)}"
        if not gate.junit and "pipefail" not in gate.run and _HIDES_FAILURE.search(gate.run.strip()):
            yield f"{name} passes even if its tests fail: only its last command's exit code counts."
        if any(repo in gate.run and _enters(repo, gate.run) for repo in repos):
            yield f"{name} goes to your checkout, which has no unit's work. It starts in the right folder."
        if gate.junit and os.path.normpath(gate.junit).startswith(("/", "../")):
            yield (
                f"The report {quoted(gate.junit)} is outside the worktree. It is deleted before each check, "
                "and checks that run at once may read each other's."
            )


def _enters(folder: str, command: str) -> bool:
    return re.search(rf"""\bcd +["']?{re.escape(folder)}(?![\w.-])""", command) is not None
