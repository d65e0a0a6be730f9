"""Runs in brief, for a list of them."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from functools import cache
from itertools import islice

from msgspec import Struct

from abreast.agents.result import Usage
from abreast.runner.report import RunOutcome, report
from abreast.runner.state import runs
from abreast.store import Store, open_store
from abreast.text import one_line, some
from abreast.views import repositories, words
from abreast.views.timeline import Timeline, run_events

_MOST_IN_NEED = 10


class RunBrief(Struct, kw_only=True):
    run: str
    outcome: RunOutcome
    goal: str
    labels: list[str]
    done: int
    landed: bool
    created_at: int
    age_ms: int
    elapsed_ms: int
    """The time for which a runner was at work on it."""
    cost_usd: float | None
    input_tokens: int
    output_tokens: int
    next: str
    repos: list[str]
    """The shortest names that tell them apart."""
    needs_you: list[str]
    """What waits for a decision: labels, or the reason for which a whole repository is blocked."""

    @property
    def title(self) -> str:
        return one_line(self.goal) or some(self.labels)

    @property
    def state(self) -> str:
        return words.shown_outcome(self.outcome, landed=self.landed)

    @property
    def cost(self) -> str:
        return words.cost(Usage(self.input_tokens, self.output_tokens, self.cost_usd))


def brief(store: Store, run_id: str) -> RunBrief:
    state = runs.load(store, run_id)
    found = report(state)
    with store.read() as tx:
        timeline, now = Timeline(run_events(tx, run_id)), tx.now
    timeline.catch_up(state, now)
    landed = words.is_landed(found)
    # Whoever lands a part of a run has decided on the rest.
    blockers = [] if landed and not state.live else found.blockers
    return RunBrief(
        run=run_id,
        outcome=found.outcome,
        goal=found.goal,
        labels=[unit.label for unit in found.main_units],
        done=found.units_done,
        landed=landed,
        created_at=state.run.created_at,
        age_ms=now - state.run.created_at,
        elapsed_ms=timeline.elapsed,
        cost_usd=found.cost_usd,
        input_tokens=found.input_tokens,
        output_tokens=found.output_tokens,
        next=found.next,
        repos=list(repositories.short_names(found).values()),
        needs_you=[blocker.unit or blocker.reason for blocker in blockers],
    )


@contextmanager
def stores() -> Iterator[Callable[[str], Store]]:
    """Gives the store at a location, and opens each only once."""
    with ExitStack() as opened:
        yield cache(lambda location: opened.enter_context(open_store(location)))


def briefs(links: Sequence[runs.Link], store_at: Callable[[str], Store]) -> list[RunBrief]:
    return [brief(store_at(link.store), link.run_id) for link in links]


def in_need(links: Sequence[runs.Link], store_at: Callable[[str], Store]) -> list[RunBrief]:
    """The newest of those that wait for a decision, however far down the list they are."""
    stuck = {
        location: runs.possibly_blocked(store_at(location)) for location in {link.store for link in links}
    }
    found = (brief(store_at(link.store), link.run_id) for link in links if link.run_id in stuck[link.store])
    return list(islice((each for each in found if each.needs_you), _MOST_IN_NEED))
