"""Random plans, run by careless agents and a restless person, and the oracle that judges what came of it."""

import random
from contextlib import ExitStack, closing

from support.cluster import Cluster
from support.random_runs.oracle import Oracle
from support.random_runs.person import Person
from support.random_runs.scenario import Scenario


def play(project, seed, *, is_steered=True):
    """Raises `Violation` if a promise is broken. Returns how often each feature came up.

    The seed fixes the plan and the agents. When the person's moves arrive also depends on the machine.
    """
    scenario = Scenario(project, random.Random(seed))
    with ExitStack() as stack:
        cluster = None
        if scenario.is_on_workers:
            cluster = Cluster(project.root / "cluster", {"NOTES": str(project.notes)})
            stack.enter_context(closing(cluster)).start("one", "two")
        oracle = Oracle(project, scenario)
        person = Person(project, scenario, oracle, cluster, random.Random(f"person {seed}"))
        person.work(is_steered)
    return person.tally + scenario.tally
