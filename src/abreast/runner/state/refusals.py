"""Says why a request can't apply to a run as it is. This is pure, and comes before anything is changed."""

import shlex

from abreast.errors import InvalidInput
from abreast.placeholders import refuse_placeholder
from abreast.plan.waves import in_order
from abreast.runner.state import candidates
from abreast.runner.state import events as ev
from abreast.runner.state.reasons import RULES
from abreast.runner.state.records import ACTIVE, IN_QUEUE, STUCK, WITH_AGENT, RunState
from abreast.runner.state.runs import unit_named
from abreast.text import some

MAX_GUIDANCE = 500_000
"""Characters of an answer, or of feedback. It has room for all that `pr --sync` gives one revision."""
_WAIVABLE = ", ".join(reason for reason, rule in RULES.items() if rule.is_waivable)


def check(state: RunState, request: ev.Request, *, is_live: bool) -> None:
    """Raises InvalidInput."""
    match request:
        case ev.Decided():
            _check_decisions(state, request, is_live)
        case ev.Revised():
            _check_revision(state, request)
        case ev.Halted():
            _check_halt(state, request)
        case ev.Picked():
            _check_pick(state, request, is_live)
        case ev.Added():
            _check_addition(state, request)


def with_dependants(state: RunState, label: str) -> list[str]:
    """The unit, and then all that need it or have its commits, directly or not, and are still in the run."""
    found, units, known = {label: None}, list(in_order(state.plan.main_units)), 0
    while known < len(found):  # Stacked branches come in any order.
        known = len(found)
        for unit in units:
            if found.keys() & {*unit.needs, *state.units[unit.label].changeset.stacked_on}:
                found[unit.label] = None
    return [other for other in found if other == label or state.units[other].phase != "skipped"]


def not_for_a_branch(state: RunState, label: str) -> InvalidInput:
    """The refusal of a request that needs an agent."""
    ref = state.plan.unit(label).branch or ""
    if state.units[label].phase == "done":
        way = f"It is done. To check newer commits, start a run: abreast verify {shlex.quote(ref)}"
    else:
        way = f"Commit your change there, then run: abreast resume --retry {label}"
    return InvalidInput(f"{label} is the branch {ref}, so it has no agent. {way}")


def _not_for_a_candidate(state: RunState, label: str) -> InvalidInput:
    task, _, number = label.rpartition(".")
    if state.units[label].phase == "done":
        way = f"To continue from its work, run `abreast pick {task} {number}`, and then do this with {task}."
    else:
        way = f"To guide it, use `abreast resume --answer`. To leave it out: abreast resume --skip {label}"
    return InvalidInput(f"{label} is a candidate of {task}, and never merges itself. {way}")


def _is_at_work(label: str) -> InvalidInput:
    return InvalidInput(f"{label} is at work. To step in, first run: abreast stop --unit {label}")


def _needs_skipped(label: str, need: str) -> InvalidInput:
    return InvalidInput(f"{label} needs {need}, which was skipped. Use --retry {need}.")


def _check_addition(state: RunState, request: ev.Added) -> None:
    if request.plan.units[: len(state.units)] != state.plan.units:
        raise InvalidInput("The run's plan has changed meanwhile. Try again.")
    for unit in request.plan.units[len(state.units) :]:
        for need in filter(None, map(state.units.get, unit.needs)):
            if task := state.plan.unit(need.label).candidate_of:
                raise InvalidInput(f"{need.label} is only a candidate. {unit.label} can need {task}.")
            if need.phase == "skipped" or need.halt in ("skip", "drop"):
                raise InvalidInput(f"{unit.label} needs {need.label}, which was skipped or dropped.")


def _check_pick(state: RunState, request: ev.Picked, is_live: bool) -> None:
    record, label = unit_named(state, request.label), request.label
    unit = state.plan.unit(label)
    if unit.candidate_of:
        raise InvalidInput(
            f"Give the unit and the number separately: abreast pick {' '.join(label.rsplit('.', 1))}"
        )
    if not unit.best_of:
        raise InvalidInput(f"{label} has no candidates, since it was not given `best_of`.")
    if not 1 <= request.number <= len(unit.best_of):
        raise InvalidInput(f"The candidates of {label} are numbered from 1 to {len(unit.best_of)}.")
    if not record.contest:
        raise InvalidInput(f"The candidates of {label} have not been compared yet. See `abreast status`.")
    if (candidate := state.candidates_of(label)[request.number - 1]).phase != "done":
        way = "--accept" if candidate.failure and candidate.failure.rule.is_waivable else "--retry"
        raise InvalidInput(
            f"{candidate.label} has not passed its checks ({candidate.reason or candidate.phase})."
            + (
                f" Before you pick it, run: abreast resume {way} {candidate.label}"
                if candidate.failure
                else ""
            )
        )
    if record.halt or (is_live and record.phase in WITH_AGENT):
        raise _is_at_work(label)
    if skipped := [need for need in unit.needs if state.units[need].phase == "skipped"]:
        raise _needs_skipped(label, skipped[0])


def _check_decisions(state: RunState, decided: ev.Decided, is_live: bool) -> None:
    labels = decided.named
    for label in labels:
        record, unit = unit_named(state, label), (decided.plan or state.plan).unit(label)
        failure = record.failure if record.phase in STUCK else None
        if labels.count(label) > 1:
            raise InvalidInput(f"There are two decisions on {label}. Give one.")
        if unit.branch and (record.phase == "done" or label in decided.answers):
            raise not_for_a_branch(state, label)
        if record.phase == "done" and unit.candidate_of:
            raise _not_for_a_candidate(state, label)
        if record.phase == "done":
            revise = (
                f'run: abreast revise {label} "TEXT"' if unit.prompt else "add a unit with `abreast add`."
            )
            raise InvalidInput(f"{label} is done. To change its work, {revise}")
        if label in decided.answers and unit.run:
            raise InvalidInput(f"{label} is a command, so it can't be answered. Use --retry {label}.")
        _check_guidance(decided.answers.get(label, ""), "your answer")
        everyone = [record, *map(state.units.__getitem__, candidates.open_candidates(state, label))]
        if is_live and any(each.phase in ACTIVE for each in everyone) and label not in decided.skip:
            raise _is_at_work(label)
        if label in decided.verify and not record.attempts:
            raise InvalidInput(f"{label} has not begun, so there is nothing to verify.")
        if label in decided.answers and record.phase in IN_QUEUE:
            raise InvalidInput(
                f"{label} has finished, so no agent would read that. Run `abreast resume`, and then:"
                f' abreast revise {label} "TEXT"'
            )
        # Skipping a revision leaves the old version, which is all that others need.
        dropped = [need for need in unit.needs if need in decided.skip and not state.units[need].revised_at]
        if label not in (*decided.skip, *decided.accept) and dropped:
            raise InvalidInput(f"{label} needs {dropped[0]}, so it can't go on if you skip that.")
        skipped = {need for need in unit.needs if state.units[need].phase == "skipped"}
        if label not in decided.skip and (lacking := skipped.difference(decided.retry, decided.verify)):
            raise _needs_skipped(label, min(lacking))
        if label in decided.accept and not (failure and failure.rule.is_waivable):
            retry = f"use --retry {label}"
            way = (
                f"fix {unit.branch} and {retry}"
                if unit.branch
                else f"{retry}, or edit its worktree and resume"
            )
            raise InvalidInput(
                f"--accept is for a unit that is blocked as one of {_WAIVABLE}. But {label} is"
                f" {record.phase}{f' ({failure.reason})' if failure else ''}. Work that fails its checks"
                f" never merges: {way}."
            )


def _check_guidance(text: str, what: str) -> None:
    refuse_placeholder(text, what)
    if len(text) > MAX_GUIDANCE:
        raise InvalidInput(
            f"The text is longer than {MAX_GUIDANCE:,} characters. Put it in a file, and give its path."
        )


def _check_revision(state: RunState, request: ev.Revised) -> None:
    record, label = unit_named(state, request.label), request.label
    if state.plan.unit(label).branch:
        raise not_for_a_branch(state, label)
    if state.plan.unit(label).candidate_of:
        raise _not_for_a_candidate(state, label)
    if not request.feedback.strip():
        raise InvalidInput(f'Say what should change: abreast revise {label} "TEXT".')
    _check_guidance(request.feedback, "what should change")
    if state.plan.unit(label).run:
        raise InvalidInput(f"{label} is a command, so there is no agent to take feedback.")
    if record.phase in IN_QUEUE:
        raise InvalidInput(
            f"{label} is not done: it has yet to be verified. Wait for that, or run `abreast resume` if the"
            " run has stopped. Then revise it."
        )
    if record.phase != "done":
        raise InvalidInput(f'{label} is not done. To guide it, run: abreast resume --answer {label}="TEXT"')


def _check_halt(state: RunState, request: ev.Halted) -> None:
    record, label = unit_named(state, request.label), request.label
    if record.halt in ("skip", "drop") or (request.halt == "drop" and record.reason == "dropped"):
        raise InvalidInput(f"{label} was skipped or dropped already.")
    if request.halt == "stop" and record.phase not in (*ACTIVE, "waiting"):
        raise InvalidInput(f"{label} is {record.phase}, so there is nothing to stop.")
    if request.halt == "open" and state.plan.unit(label).branch:
        raise not_for_a_branch(state, label)
    if request.halt == "open" and record.phase == "skipped":
        raise InvalidInput(f"{label} was {record.reason}. To bring it back: abreast resume --retry {label}")
    if request.halt == "open" and state.is_undecided(label):
        raise InvalidInput(f"{label} has no work of its own yet. Open a candidate: abreast open {label}.1")
    if state.plan.unit(label).candidate_of and (request.halt == "drop" or record.phase == "done"):
        raise _not_for_a_candidate(state, label)
    if request.halt != "drop":
        return
    _, *dependants = labels = with_dependants(state, label)
    if dependants and not request.cascade:
        raise InvalidInput(
            f"{label} is needed by {some(dependants, 12)}. To drop all of them, add --cascade."
        )
    for unit in map(state.plan.unit, labels):
        if unit.in_place and unit.writes and state.units[unit.label].attempts:
            raise InvalidInput(
                f"{unit.label} works in place, so only you can undo its changes in {unit.repo}."
            )
