"""The transitions and the scheduler, through thousands of histories, with no git and no process."""

import ast
import re
from pathlib import Path
from types import ModuleType
from typing import get_args

import pytest
from hypothesis import HealthCheck, Phase, settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, rule, run_state_machine_as_test
from msgspec.structs import replace

from abreast.agents.result import Outcome
from abreast.plan.model import Base, Limits, Plan, Unit
from abreast.runner.state import attempts, draft, events, merging, reasons, schedule, transitions
from abreast.runner.state.records import Failure
from support.run_model import REPO, Model, plans

ROOT = Path(__file__).parents[1]
PLANTED = {
    "needs": (schedule, " or state.unmet_needs(record.label)", ""),
    "overlap": (schedule, 'plan.overlap in ("refuse", "serialize")', 'plan.overlap == "refuse"'),
    "capacity": (
        schedule,
        "len(others) >= self.plan.limits.writers",
        "len(others) > self.plan.limits.writers",
    ),
    "budget": (schedule, "free = unoffered_budget(state)", "free = left"),
    "a blocker stops new work": (schedule, 'record.reason != "stopped"', "False"),
    "fixes": (merging, "record.fixes_spent += 1", "pass"),
    "only verified work is done": (attempts, "(unit.writes and changeset.changed_count) or ", ""),
    "nothing is left in progress": (transitions, 'elif phase == "verifying":', "elif False:"),
    "it can be finished": (
        transitions,
        "repo.checked, repo.excused_failures = True,",
        "repo.checked, repo.excused_failures = False,",
    ),
    "an agent is asked again once": (attempts, " or missing in record.asked_again", ""),
    "no agent starts against the person's word": (merging, " or record.hold_if_red", ""),
}


def explore(histories):
    """Returns the changes of phase that it saw."""
    moves = set()

    class Run(RuleBasedStateMachine):
        @initialize(plan=plans)
        def begin(self, plan):
            self.model = Model(plan, transitions, schedule, moves)

        # Each byte is one choice, since a rule costs Hypothesis more than a dozen steps cost the runner.
        @rule(choices=st.binary(min_size=12, max_size=12))
        def work(self, choices):
            for choice in choices:
                self.model.step(choice)

        @rule(choices=st.binary(min_size=14, max_size=14), is_live=st.booleans())
        def work_and_steer(self, choices, is_live):
            self.work(choices[2:])
            self.model.steer(*choices[:2], is_live=is_live)

        def teardown(self):
            if hasattr(self, "model"):
                self.model.finish()

    chosen = settings(
        max_examples=histories,
        stateful_step_count=5,
        derandomize=True,
        database=None,
        deadline=None,
        phases=[Phase.generate],
        report_multiple_bugs=False,
        suppress_health_check=list(HealthCheck),
    )
    run_state_machine_as_test(Run, settings=chosen)
    return moves


def test_the_laws_hold_and_the_diagram_shows_every_change_of_phase():
    diagram = re.findall(r"^ +(\w+) --> (\w+)", (ROOT / "docs/architecture.md").read_text(), re.MULTILINE)
    # Giving up a revision is one of the person's moves, which the diagram leaves out.
    seen = {(old, new) for old, new in explore(2000) if new != "done" or old in ("saving", "verifying")}
    assert seen <= set(diagram)
    assert len(set(diagram) - seen) <= 2, "all but the rarest moves come up"


@pytest.mark.parametrize(
    "law", [pytest.param(law, marks=pytest.mark.full if "person" in law else ()) for law in PLANTED]
)
def test_a_planted_bug_is_caught(law, monkeypatch):
    module, right, wrong = PLANTED[law]
    source = Path(module.__file__).read_text()
    assert source.count(right) == 1
    broken = ModuleType(module.__name__)
    exec(source.replace(right, wrong), broken.__dict__)
    for name, value in vars(broken).items():
        if callable(value):
            monkeypatch.setattr(module, name, value)
    with pytest.raises(AssertionError) as caught:
        explore(2000)
    assert law in f"{caught.value} {caught.value.__context__}"


def test_one_line_of_the_source_sets_a_phase():
    places = [
        path.name
        for path in (ROOT / "src").rglob("*.py")
        for node in ast.walk(ast.parse(path.read_text()))
        if (isinstance(node, ast.Attribute) and node.attr == "phase" and isinstance(node.ctx, ast.Store))
        or (
            isinstance(node, ast.Call)
            and ast.unparse(node.func) == "replace"
            and "phase=" in ast.unparse(node)
        )
    ]
    assert places == ["draft.py"]


def test_every_reason_has_a_rule():
    assert set(reasons.RULES) == set(get_args(reasons.Reason))


def model_of(*units, **keys):
    units = [Unit(**{"repo": REPO, "prompt": "Work.", "writes": (unit["label"],)} | unit) for unit in units]
    return Model(Plan(bases=(Base(REPO, "base", "main"),), units=tuple(units), **keys), transitions, schedule)


def test_the_end_of_an_earlier_attempt_is_refused():
    model = model_of({"label": "a"})
    model.step(0)
    with pytest.raises(draft.InvalidTransition):
        model.record(events.AgentEnded("a", 0, 0, Outcome(failure="timeout")))


@pytest.mark.parametrize("phase", ["blocked", "queued"])
def test_an_edit_after_the_queue_broke_down_is_checked_from_the_start(phase):
    model = model_of({"label": "a"})
    while model.state.units["a"].phase != "queued":
        model.step(0)
    model.record(events.RepoBlocked(REPO, Failure("machine", "The disk is full.")))
    model.crash()
    if phase == "queued":
        model.ask(events.Decided())
        model.step(0)
    record = model.state.units["a"]
    assert record.phase == phase
    model.record(events.Saved("a", replace(record.changeset, work="edited"), is_edited=True))
    model.ask(events.Decided())
    assert (model.state.units["a"].phase, model.state.units["a"].by_hand) == ("saving", True)


def test_what_was_accepted_does_not_hold_for_an_edit_before_it_is_checked_again():
    model = model_of({"label": "a"})
    while model.state.units["a"].phase != "queued":
        model.step(0)
    model.record(events.Held("a", Failure("tests_changed", "an old test fails")))
    model.ask(events.Decided(accept=("a",)))
    record = model.state.units["a"]
    assert (record.phase, record.accepted) == ("saving", ("tests_changed",))
    model.record(events.Saved("a", replace(record.changeset, work="edited"), is_edited=True))
    assert model.state.units["a"].accepted == ()


def test_agents_that_start_together_share_the_budget():
    model = model_of(*({"label": label} for label in "abcd"), limits=Limits(writers=4, usd=1))
    assert [start.share for start in model.scheduler.ready(model.state)] == [0.25] * 4


@pytest.mark.parametrize(("kind", "has_started"), [("rolling", True), ("waves", False)])
def test_only_a_wave_waits_for_a_slow_sibling(kind, has_started):
    model = model_of(
        {"label": "first"}, {"label": "slow"}, {"label": "next", "needs": ("first",)}, schedule=kind
    )
    while model.state.units["first"].phase != "queued":
        model.step(0)
    while model.state.units["first"].phase != "done":
        model._queue(0)
    model.start()
    assert (model.state.units["next"].phase == "preparing") == has_started


def test_the_queue_waits_for_siblings_only_so_long():
    model = model_of({"label": "quick"}, {"label": "slow"})
    model.record(events.BaseChecked(REPO))
    while model.state.units["quick"].phase != "queued":
        model.step(0)
    assert schedule.batch(model.state, REPO, waited=0.5) == ()
    assert schedule.batch(model.state, REPO, waited=schedule.GATHER_SECONDS) == ("quick",)
