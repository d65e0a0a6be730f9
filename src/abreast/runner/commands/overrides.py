"""Applies --copy, --sandbox and --workers to a plan that has been checked."""

from collections.abc import Sequence
from pathlib import Path

from msgspec.structs import replace

from abreast.errors import InvalidInput
from abreast.globs import Scope
from abreast.plan.model import Plan, Sandbox
from abreast.plan.options import NONE, listed
from abreast.runner.execution.copying import files_to_copy
from abreast.text import one_line


def with_copies(plan: Plan, patterns: Sequence[str]) -> Plan:
    """The plan with `--copy` added. A pattern that finds nothing is a typo, which would cost a whole run."""
    if not patterns:
        return plan
    if not listed("--copy", patterns):
        return plan.with_settings([base.repo for base in plan.bases], copy=())
    repos = [Path(base.repo) for base in plan.bases if base.commit]
    relative = [pattern.lstrip("/") for pattern in patterns]
    for typed, pattern in zip(patterns, relative, strict=True):
        scope = Scope(pattern)
        if not any(scope.covers(path) for repo in repos for path in files_to_copy(repo, [pattern])):
            raise InvalidInput(
                f"`--copy {one_line(typed)}` matches no ignored or untracked file. Give its path from the"
                " root of the repository. Committed files are in every worktree already."
            )
    for base in plan.bases:
        copy = dict.fromkeys((*plan.settings(base.repo).copy, *relative))
        plan = plan.with_settings([base.repo], copy=tuple(copy))
    return plan


def with_sandbox(plan: Plan, sandbox: Sandbox | None) -> Plan:
    return replace(plan, sandbox=sandbox or plan.sandbox)


def with_workers(plan: Plan, address: str | None, allows_plain_tcp: bool) -> Plan:
    """Permission for plain TCP does not carry over to a new address."""
    if address is None:
        return replace(plan, allows_plain_tcp=allows_plain_tcp or plan.allows_plain_tcp)
    if not address.strip():
        raise InvalidInput("`--workers` is empty. To run on this machine, write `--workers none`.")
    return replace(plan, workers=None if address == NONE else address, allows_plain_tcp=allows_plain_tcp)
