"""Whether a cluster can run a plan."""

from collections.abc import Collection, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path

from abreast.errors import AbreastError
from abreast.git.command import ask, git_folder
from abreast.plan import workers as addresses
from abreast.plan.model import Plan
from abreast.runner.cluster.connection import Connection, Unreachable
from abreast.runner.cluster.placement import Needs, Worker
from abreast.runner.cluster.protocol import Capabilities, Probe
from abreast.runner.state.hidden_gates import disclosed_plan
from abreast.text import some

_ASKED_AT_ONCE = 32


def problems(plan: Plan) -> list[str]:
    """Each says how to fix it. It connects only if the plan itself has no problem."""
    assert plan.workers
    if found := list(_of_plan(plan)):
        return found
    try:
        workers = survey(plan.workers, probe_for(plan))
    except AbreastError as error:
        return [f"{error.message} To work on this machine instead, add `--workers none`."]
    lacking = (why_no_worker(workers, needs) for needs in _all_needs(plan))
    return [f"The cluster at {plan.workers} {why}" for why in dict.fromkeys(lacking) if why]


def survey(address: str, probe: Probe) -> list[Worker]:
    def ask(worker: str) -> Capabilities:
        try:
            return connection.capabilities(worker, probe)
        except Unreachable as error:
            return Capabilities(problem=error.message)

    with closing(Connection(address)) as connection, ThreadPoolExecutor(_ASKED_AT_ONCE) as threads:
        if problem := connection.scheduler_problem():
            raise AbreastError(problem)
        listed = connection.workers()
        return list(map(Worker.of, listed, listed.values(), threads.map(ask, listed)))


def probe_for(plan: Plan, run: str = "") -> Probe:
    return Probe(
        tuple(plan.agents[name] for name in _agents(plan)),
        {base.repo: disclosed_plan(plan).commands(base.repo) for base in plan.bases},
        run,
    )


def needs_of(plan: Plan, repo: str, agent: str | None) -> Needs:
    return Needs(agent, bool(repo) and uses_lfs(Path(repo)), plan.sandbox == "strict")


def uses_lfs(repo: Path) -> bool:
    """Also if it is set up for LFS, but has no such file yet."""
    if any((git_folder(repo) / "lfs/objects").glob("??")):
        return True
    is_named = (rules := repo / ".gitattributes").is_file() and b"filter=lfs" in rules.read_bytes()
    return is_named and bool(ask(repo, "config", "filter.lfs.clean"))


def why_no_worker(workers: Collection[Worker], needs: Needs) -> str:
    """Completes "The cluster at ADDRESS …". Empty if some worker can do such a job."""
    if not workers:
        return "has no workers. Start one with `dask worker`."
    if not all(causes := [worker.why_unfit(needs) for worker in workers]):
        return ""
    if (basic := why_no_worker(workers, needs._replace(agent=None))) if needs.agent else "":
        return basic
    by_cause: dict[str, list[str]] = {}
    for worker, cause in zip(workers, causes, strict=True):
        by_cause.setdefault(cause, []).append(worker.address)
    details = " ".join(f"On {some(where, 2)}: {cause}" for cause, where in list(by_cause.items())[:3])
    return f"has no worker that can run {f'`{needs.agent}`' if needs.agent else 'this plan'}. {details}"


def _agents(plan: Plan) -> list[str]:
    return list(
        dict.fromkeys([*(name for unit in plan.units for name in unit.agents), *[plan.agent] * plan.judge])
    )


def _all_needs(plan: Plan) -> set[Needs]:
    by_repo = {base.repo: needs_of(plan, base.repo, None) for base in plan.bases}
    agents = {by_repo[unit.repo]._replace(agent=name) for unit in plan.units for name in unit.agents}
    return {*by_repo.values(), *agents, *([needs_of(plan, "", plan.agent)] if plan.judge else [])}


def _of_plan(plan: Plan) -> Iterator[str]:
    if problem := addresses.problem_with(plan.workers or "", allows_plain_tcp=plan.allows_plain_tcp):
        yield problem
    if labels := [unit.label for unit in plan.units if unit.in_place]:
        yield (
            f"{some(labels)} works in place, in a folder that workers don't have. Run it without workers, or"
            " in a git repository without `in_place`."
        )
    if labels := [unit.label for unit in plan.units if unit.push]:
        yield f"{some(labels)} has `push`, but workers lack your remotes and keys. Use `abreast pr`."
