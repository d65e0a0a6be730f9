"""What would stop a run on this machine, or make its verdicts false."""

from pathlib import Path

from abreast.errors import InvalidInput
from abreast.git import refs
from abreast.plan.model import Plan
from abreast.runner.engine.owner import Editables
from abreast.text import one_line, plain


def require(plan: Plan) -> Editables:
    """Returns the installs that it had to look at."""
    editables = Editables(plan)
    if found := _problems(plan, editables):
        listed = "".join(f"\n  {problem}" for problem in found)
        raise InvalidInput(f"Nothing was started:{listed}")
    return editables


def problems(plan: Plan) -> list[str]:
    return _problems(plan, Editables(plan))


def _problems(plan: Plan, editables: Editables) -> list[str]:
    found = []
    for base in plan.bases:
        if any(plan.gates or unit.gates or unit.proves for unit in plan.writers(base.repo)):
            found += editables[base.repo].problems
        if (name := f"{base.repo} {base.branch}") != plain(name):
            found.append(f"The path or branch of {one_line(base.repo)} is not plain UTF-8 text. Rename it.")
        elif base.commit and refs.tip(Path(base.repo), "abreast"):
            found.append(
                f"{base.repo} has a branch named `abreast`, so git can't make abreast/… branches there."
                " Rename it: git branch -m abreast NEW."
            )
    return found
