"""Turns the sandbox off if the base fails only inside it. No unit's work can cause that."""

import time
from collections.abc import Callable
from functools import partial

from msgspec.structs import replace

from abreast.agents.result import Outcome
from abreast.errors import AbreastError
from abreast.plan.model import Sandbox, Unit
from abreast.runner.checks import verification
from abreast.runner.checks.suites import merged_units, suite_for, suites_at
from abreast.runner.engine import checkout_watch
from abreast.runner.engine.owner import OwnedRun
from abreast.runner.execution.commands import Command, fault
from abreast.runner.execution.executor import AgentSink, AttemptResult, AttemptSpec
from abreast.runner.execution.isolation import WAY_OUT, shows_refusal
from abreast.runner.state.events import SandboxChosen
from abreast.runner.state.records import Failure, Verdict
from abreast.text import one_line, some

_POLL_SECONDS = 0.05


def check_base(run: OwnedRun, repo: str) -> Verdict:
    """A base that is red inside the sandbox is tried without it, under `auto`."""
    verifier = run.verifier(repo)
    mode, is_base = verifier.state.run.sandbox, _is_at_base(run, repo)
    try:
        verdict = verification.check_base(verifier)
    except AbreastError as error:
        if error.code != "no_sandbox":
            raise
        verdict = Verdict(failure=Failure("base_red", error.message))
    if mode == "off" or not (failure := verdict.failure) or failure.reason != "base_red":
        return verdict
    withheld = run.isolation(mode).withheld.get(repo)
    hint = (
        f" In the sandbox, gates do not see the checkout's build output: {some(withheld)}."
        if withheld
        else ""
    )
    if mode == "strict" or not is_base:
        return Verdict(failure=replace(failure, advice=f"{failure.advice}{hint} {WAY_OUT}".strip()))
    checkout_watch.snapshot_ignored(run)
    outside = verification.check_base(run.verifier(repo, "off"))
    if outside.failure and outside.failure.reason == "base_red":
        return outside
    _turn_off(run, "The base passes only without it.", failure, hint)
    return outside


def attempt(run: OwnedRun, spec: AttemptSpec, agent: AgentSink) -> AttemptResult:
    """Units start while the base is checked, so one may fail for a sandbox that is about to be turned off."""
    mode, repo = run.state.run.sandbox, spec.unit.repo
    result = run.executor_under(mode).attempt(spec, agent)
    outcome = result.outcome
    if mode != "auto" or repo not in run.state.repos:
        return result
    if not isinstance(outcome, Failure):
        if _is_stuck(outcome) and _is_off_after_base_check(run, spec.unit):
            return replace(result, outcome=_as_stopped(outcome))
        return replace(result, outcome=stopped_if_undecided(run, spec.unit, outcome))
    if outcome.reason != "agent_error" or run.state.units[spec.unit.label].phase != "preparing":
        return result
    # Its setup failed. The check of the base may not have run that, so it is tried here too.
    if not _is_off_after_base_check(run, spec.unit):
        on_base = replace(spec, tip=run.plan.base(repo).commit)
        outside = partial(run.executor_under("off").try_setup, on_base)
        # If it passes now, it may only have been the network.
        inside = run.executor_under(mode).try_setup(on_base)
        if inside and not _turn_off_if_needed(run, f"The setup of {spec.unit.label}", inside, outside):
            return result
    return run.executor.attempt(run.spec(spec.unit.label), agent)


def stopped_if_undecided(run: OwnedRun, unit: Unit, outcome: Outcome) -> Outcome:
    """A refused write is no failure yet, if the run ended before the base could show a need for it."""
    repo = run.state.repos.get(unit.repo)
    if run.plan.sandbox != "auto" or not repo or repo.checked or repo.failure or not _is_stuck(outcome):
        return outcome
    log = f"{run.state.units[unit.label].attempt.folder}/output.log"
    return _as_stopped(outcome) if shows_refusal(log) else outcome


def is_turned_off_for(run: OwnedRun, unit: Unit, failure: Failure, mode: Sandbox) -> bool:
    """Whether to verify again without the sandbox, after a failure under `mode`.

    The check of the base runs no unit's own gates, so the one that failed is tried on the base here.
    """
    state, base = run.state, run.plan.base(unit.repo).commit
    if mode != "auto" or not (base and failure.command and shows_refusal(failure.log)):
        return False
    if state.run.sandbox == "off":
        return True  # Meanwhile, for another unit or repository.
    suite = suite_for(state.plan, [*merged_units(state, unit.repo), unit])
    known = (step for step in (*suite.before, *suite.gates) if step.command == failure.command)
    step = next(known, Command(failure.command))
    if step not in suite.gates:
        before = suite.before[: suite.before.index(step)] if step in suite.before else ()
        suite = suite._replace(before=before, gates=(step,))

    def on_base(mode: Sandbox) -> Failure | None:
        with run.fresh_verifier(unit.repo, mode) as verifier:
            ran = verifier.try_once(base, step, [suite, *suites_at(state, unit.repo, base)])
        return Failure("gate", why, ran.log) if (why := fault(ran)) else None

    if not ((inside := on_base(mode)) and shows_refusal(inside.log)):
        return False
    return _turn_off_if_needed(run, f"`{one_line(step.command, 80)}`", inside, partial(on_base, "off"))


def _turn_off_if_needed(
    run: OwnedRun, what: str, inside: Failure, try_outside: Callable[[], Failure | None]
) -> bool:
    """A unit's own command may be red on the base in any case, for want of that unit's work."""
    checkout_watch.snapshot_ignored(run)
    if (outside := try_outside()) and (shows_refusal(outside.log) or not shows_refusal(inside.log)):
        return False
    _turn_off(run, f"{what} needs more than it allows, even on the base.", inside)
    return True


def _is_stuck(outcome: Outcome) -> bool:
    return outcome.failure == "agent_error" or bool(outcome.result and outcome.result.status == "blocked")


def _as_stopped(outcome: Outcome) -> Outcome:
    return replace(outcome, failure="stopped", result=None)


def _is_at_base(run: OwnedRun, repo: str) -> bool:
    return run.state.repos[repo].tip == run.plan.base(repo).commit


def _is_off_after_base_check(run: OwnedRun, unit: Unit) -> bool:
    repo = unit.repo
    while not (run.state.repos[repo].checked or run.state.repos[repo].failure or run.should_stop(unit.label)):
        time.sleep(_POLL_SECONDS)
    return run.state.run.sandbox == "off"


def _turn_off(run: OwnedRun, why: str, failure: Failure, hint: str = "") -> None:
    log = f" (log: {failure.log})" if failure.log else ""
    run.record(SandboxChosen("off", f"{why} Inside: {failure.why.rstrip('.')}{log}.{hint}"))
