"""Ties a decision to what the person saw. A page carries a digest, and the run's owner compares it."""

import hashlib
from collections.abc import Sequence

from msgspec import json

from abreast.errors import InvalidInput
from abreast.runner.state import events as ev
from abreast.runner.state.records import SETTLED, RunState, UnitRecord
from abreast.text import some


def of_units(state: RunState, labels: Sequence[str]) -> str:
    records = (each for label in sorted(labels) for each in (state.units[label], *state.candidates_of(label)))
    return digest([state.run.id, list(map(_decisive_facts, records))])


def of_plan(state: RunState) -> str:
    return digest([state.run.id, list(state.units)])


def of_result(state: RunState) -> str:
    repos = [
        (repo.tip, repo.landed, [(pull.head, pull.url) for pull in repo.pulls.values()])
        for repo in state.repos.values()
    ]
    return digest([state.run.id, state.run.ended_at, repos])


def digest(facts: object) -> str:
    return hashlib.sha256(json.encode(facts)).hexdigest()[:20]


def require(state: RunState, request: ev.Request, labels: Sequence[str], seen: str) -> None:
    """`labels` are the units that it concerns. A typed command has no `seen`, and takes the run as it is."""
    if not seen:
        return
    if isinstance(request, ev.Added):
        if seen != of_plan(state):
            raise stale(f"{next(reversed(state.units))} has been added")
    elif not labels:
        require_result(state, seen)
    elif seen != of_units(state, labels):
        raise stale(some([_in_words(state.units[label]) for label in labels], 5))


def require_result(state: RunState, seen: str) -> None:
    if not seen or seen == of_result(state):
        return
    if state.run.ended_at is None:
        raise stale("the run is at work again")
    facts = [
        f"the result is {repo.tip[:10]}"
        + (f", and has landed on {repo.landed_on}" if repo.landed == repo.tip else "")
        + (", and has been pushed" if any(pull.head for pull in repo.pulls.values()) else "")
        for repo in state.repos.values()
    ]
    raise stale(some(facts) or "the run has ended again")


def stale(now: str) -> InvalidInput:
    return InvalidInput(
        f"Nothing was done, since the page is out of date: {now}. Look again, and then decide."
    )


def _decisive_facts(record: UnitRecord) -> object:
    """A unit that is at work changes all the time, so only a new decision or verdict counts there."""
    settled = (record.phase, record.failure, len(record.attempts), record.changeset.work)
    verdicts = sum(bool(attempt.failure) for attempt in record.attempts)
    decided = (record.halt, record.guidance, record.commits, record.contest)
    return record.label, decided, settled if record.phase in SETTLED else verdicts


def _in_words(record: UnitRecord) -> str:
    if record.halt:
        return f"{record.label} has been told to {record.halt}"
    if record.phase not in SETTLED:
        return f"{record.label} is now {'waiting' if record.phase == 'waiting' else 'at work'}"
    why = f" ({record.reason})" if record.reason else ""
    work = f" at {record.changeset.work[:10]}" if record.changeset.work else ""
    taken = f", with candidate {record.contest.taken}" if record.contest else ""
    edited = ", edited by hand" if record.by_hand and record.failure else ""
    return f"{record.label} is now {record.phase}{why}{work}{taken}{edited}"
