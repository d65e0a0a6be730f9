"""The forge and the branch that pull requests go to, and whether they can take a run's work."""

import shlex
from pathlib import Path

from abreast import forge, text
from abreast.errors import AbreastError, InvalidInput
from abreast.git import remotes, trees
from abreast.plan.model import Base, Plan
from abreast.runner.commands.readiness import NotLanded


def preflight(plan: Plan, into: str | None) -> None:
    """Refuses `run --pr` before any agent is paid, if the push at its end is sure to be refused."""
    try:
        for base in (base for base in plan.bases if base.commit and plan.writers(base.repo)):
            own_gates = any(unit.gates or unit.proves for unit in plan.writers(base.repo))
            if not (plan.settings(base.repo).gates or own_gates):
                raise InvalidInput(
                    f"{base.repo} has no gates, and --pr pushes only verified work. Give one with"
                    " --gate CMD or the key `gates`, or let `abreast init` propose some."
                )
            where = remotes.of_branch(Path(base.repo), base.branch)
            logged_in(Path(base.repo), where)
            tip_containing_base(base, where.upstream, into or default_branch(base))
    except AbreastError as error:
        raise InvalidInput(f"Nothing was started, since --pr would fail. {error.message}") from None


def logged_in(repo: Path, where: remotes.Remotes) -> forge.Forge:
    try:
        host = forge.connect(repo, where)
        host.require_login()
    except forge.ForgeError as error:
        way_out = "To push without a pull request, use `abreast pr --push-only`."
        raise forge.ForgeError(f"{error.message}\n{way_out}") from None
    return host


def default_branch(base: Base) -> str:
    if not base.branch:
        raise NotLanded(f"The run's base in {base.repo} is no local branch. Name one with --into BRANCH.")
    return remotes.upstream_name(Path(base.repo), base.branch)


def tip_containing_base(base: Base, remote: str, into: str) -> str:
    """Refuses a branch that lacks the base: a pull request would publish the user's unpushed commits."""
    assert base.commit
    path = Path(base.repo)
    push = shlex.join(["git", "push", remote, f"{base.commit[:10]}:refs/heads/{into}"])
    if not (tip := remotes.tips(path, remote, [into]).get(into)):
        raise NotLanded(f"{remote} has no branch {into}. Name one with --into BRANCH, or push it: {push}")
    if unpushed := trees.commits_between(path, tip, base.commit):
        raise NotLanded(
            f"The run's base has {text.count(len(unpushed), 'commit')} that {remote}/{into} lacks,"
            f" which a pull request would publish: {text.some([commit[:10] for commit in unpushed])}."
            f" Push it first ({push}), or name a branch that has it with --into BRANCH."
        )
    return tip
