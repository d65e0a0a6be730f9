"""What abreast needs from this machine, and whether it is there."""

import os
import shutil
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta
from functools import partial
from typing import Literal, NamedTuple

from abreast import agents, sandbox
from abreast.agents.protocol import AgentSettings
from abreast.errors import AbreastError, InvalidInput
from abreast.git.version import require_git
from abreast.plan import workers
from abreast.serve import activation
from abreast.serve.access import configured_token
from abreast.store import clock, open_store, repository_location, shown, user_location
from abreast.store.location import is_postgres
from abreast.text import count

_HARMLESS_LEAD_MS = 60_000


class Finding(NamedTuple):
    verdict: Literal["ok", "note", "FAIL"]
    subject: str
    detail: str


def check_machine() -> Iterator[Finding]:
    found_git = _finding("git", require_git)
    yield found_git
    for subject, location in _stores(in_repository=found_git.verdict == "ok").items():
        yield from _store(subject, location)
    # Each starts a program that takes a second or more.
    with ThreadPoolExecutor() as threads:
        found_agents = threads.map(_agent, agents.BUILT_IN)
        yield _finding("activation", activation.check_stdio)
        yield _sandbox()
        yield from found_agents


def check_server(url: str) -> Iterator[Finding]:
    yield _finding("activation", partial(activation.check_url, url, configured_token()))


def check_workers(address: str, *, allows_plain_tcp: bool) -> Iterator[Finding]:
    from abreast.runner.cluster import preflight
    from abreast.runner.cluster.placement import Needs
    from abreast.runner.cluster.protocol import Probe

    if problem := workers.problem_with(address, allows_plain_tcp=allows_plain_tcp):
        raise InvalidInput(problem)
    try:
        found = preflight.survey(address, Probe(tuple(map(AgentSettings, agents.BUILT_IN))))
    except AbreastError as error:
        yield Finding("FAIL", "scheduler", error.message)
        return
    if not found:
        yield Finding("FAIL", "scheduler", f"{address} {preflight.why_no_worker(found, Needs())}")
        return
    yield Finding("ok", "scheduler", f"{address} has {count(len(found), 'worker')}")
    for worker in found:
        report = worker.capabilities
        if problem := worker.why_unfit(Needs()):
            yield Finding("FAIL", "worker", f"{worker.address}: {problem}")
            continue
        yield Finding("ok", "worker", f"{worker.address}: {count(worker.slots, 'slot')}, {report.versions}")
        yield Finding("ok", "  git", f"{report.git}, {'with' if report.has_lfs else 'without'} git-lfs")
        yield Finding(
            "ok" if report.sandbox else "note", "  sandbox", report.sandbox or report.why_no_sandbox
        )
        for name, problem in report.agents.items():
            yield Finding("note" if problem else "ok", f"  {name}", problem or "its login was not checked")


def reset_clocks() -> Iterator[Finding]:
    """Only where the clock is far ahead, since a reset ends every grant."""
    for subject, location in _stores(in_repository=True).items():
        with open_store(location) as store:
            with store.read() as tx:
                is_ahead = clock.lead_ms(tx) > _HARMLESS_LEAD_MS
            if is_ahead:
                store.reset_clock()
        yield Finding(
            "ok", subject, f"{shown(location)}: the clock {'was reset' if is_ahead else 'is right'}"
        )


def _finding(subject: str, check: Callable[[], str]) -> Finding:
    try:
        return Finding("ok", subject, check())
    except AbreastError as error:
        return Finding("FAIL", subject, error.message)


def _sandbox() -> Finding:
    # Runs go on without one, so that is no failure.
    if not (found := sandbox.detect()).program:
        return Finding("note", "sandbox", f"{found.problem} {found.advice}")
    return Finding("ok", "sandbox", f"bubblewrap {found.version}")


def _stores(*, in_repository: bool) -> dict[str, str]:
    stores = {"store": user_location()}
    if in_repository and (location := repository_location()) != stores["store"]:
        stores["run store"] = location
    return stores


def _store(subject: str, location: str) -> Iterator[Finding]:
    try:
        with open_store(location) as store, store.write() as tx:
            lead_ms = clock.lead_ms(tx)
    except AbreastError as error:
        yield Finding("FAIL", subject, error.message)
        return
    yield Finding("ok", subject, shown(store.location))
    if not is_postgres(location) and os.stat(store.location).st_mode & 0o077:
        yield Finding("note", subject, "Other users may read this file. To stop that, `chmod 600` it.")
    if lead_ms > _HARMLESS_LEAD_MS:
        yield Finding(
            "note",
            subject,
            f"Its clock is {timedelta(seconds=lead_ms // 1000)} ahead, after the machine's jumped."
            " Leases last as long as they should, but the times shown are wrong."
            " `abreast doctor --reset-clock` fixes that and ends every grant, so stop the workers first.",
        )


def _agent(name: str) -> Finding:
    # Nobody needs all four, so one that is missing is no failure.
    if problems := agents.problems(AgentSettings(name)):
        return Finding("note", name, " ".join(problems))
    if advice := agents.login_advice(name):
        return Finding("note", name, " ".join(advice))
    return Finding("ok", name, f"{shutil.which(name)} (its login was not checked)")
