"""What the live table and the timeline make of a run's records."""

import dataclasses
from typing import get_args

from hypothesis import given, settings
from hypothesis import strategies as st
from msgspec.structs import replace

from abreast.agents.result import Result
from abreast.plan.model import Base, Plan, Unit
from abreast.runner.report import report
from abreast.runner.state.records import (
    TAKEN_OVER,
    Attempt,
    Changeset,
    Failure,
    Phase,
    RunRecord,
    RunState,
    UnitRecord,
)
from abreast.store.events import Event
from abreast.text import clock_time, plain
from abreast.views import words
from abreast.views.live import table as live_table
from abreast.views.timeline import Span, Timeline
from support.views import HOSTILE


def run_in(phases, said="", label="unit"):
    failure = Failure("gate", said or "it is red")
    units = {
        f"{label}-{n}": UnitRecord(label=f"{label}-{n}", phase=phase, action=said, failure=failure)
        for n, phase in enumerate(phases)
    }
    planned = tuple(Unit(label=label, repo="/r") for label in units)
    plan = Plan(goal=said, bases=(Base("/r", None, None),), units=planned)
    return RunState(plan, RunRecord(id="r", folder="", created_at=0), {}, units, live=True)


def frame(state, width=80, height=23):
    return live_table.draw(state, Timeline(), {}, 0, width, height)


def at(seconds, type, phase=None, kind="first"):
    return Event(0, seconds * 1000, "run", "r", "a", type, {"phase": phase, "errand": kind})


@settings(max_examples=60)
@given(
    phases=st.lists(st.sampled_from(get_args(Phase)), min_size=1, max_size=60),
    said=st.sampled_from(["", HOSTILE, "翻訳" * 200, "two\nlines\tand a tab"]),
    label=st.sampled_from(["a", "long" * 15]),
    width=st.integers(10, 200),
    height=st.integers(1, 70),
)
def test_a_frame_always_fits_its_screen(phases, said, label, width, height):
    lines = frame(run_in(phases, said, label), width, height)
    assert 1 <= len(lines) <= height
    for line in lines:
        assert line.cell_len <= width and plain(line.plain) == line.plain and "\n" not in line.plain


def test_of_fifty_units_those_at_work_keep_their_rows_and_trouble_is_on_top():
    state = run_in(["done"] * 20 + ["failed", "verifying", "queued", "working"] + ["waiting"] * 26)
    state = dataclasses.replace(state, run=replace(state.run, alerts={"a": "unit-23: the spec is wrong"}))
    lines = [line.plain for line in frame(state)]
    assert "20/50 done · 1 failed" in lines[0]
    assert lines[1:3] == ["✗ unit-20: it is red", "▲ unit-23: the spec is wrong"]
    assert [line.split()[1:3] for line in lines[4:8]] == [
        *(["unit-20", "failed"], ["unit-21", "verifying"], ["unit-22", "queued"], ["unit-23", "working"])
    ]
    assert lines[8:] == [
        "  … 46 more: 26 waiting, 20 done",
        "Merge queue: verifying unit-21 · next unit-22",
        "From another terminal: abreast resume --retry unit-20",
    ]
    assert len(frame(state, height=60)) == 56


def test_files_count_from_the_first_edit_that_a_hook_sees():
    state = run_in(["working"])
    state.units["unit-0"] = replace(state.units["unit-0"], changeset=Changeset(changed=("a", "b")))
    assert frame(state)[-1].plain.split()[1:] == ["unit-0", "working", "2"]


def test_many_blockers_do_not_crowd_out_a_broadcast():
    state = run_in(["blocked"] * 30)
    state = dataclasses.replace(state, run=replace(state.run, alerts={"a": "the spec is wrong"}))
    assert [line.plain for line in frame(state)[4:6]] == [
        "▲ the spec is wrong",
        "  … 27 more: abreast status",
    ]


def test_the_timeline_stands_still_between_runners_even_after_a_crash():
    timeline = Timeline(
        [
            *(at(100, "run_started"), at(101, "phase", "working"), at(104, "phase", "saving")),
            *(at(105, "phase", "failed"), at(106, "run_ended")),
            *(at(5000, "run_resumed"), at(5001, "phase", "working", "retry"), at(5003, "notice")),
            *(at(9000, "run_resumed"), at(9001, "phase", "queued", "retry")),
        ]
    )
    timeline.advance(9_003_000)
    assert timeline.spans("a") == [
        Span("working", "first", 1000, 5000),
        Span("working", "retry", 7000, 10_000),
        Span("queued", "retry", 10_000, 12_000),
    ]
    assert (timeline.busy("a"), timeline.resumes) == (9000, [6000, 9000])


def test_figures_keep_to_their_columns():
    assert [words.duration(s * 1000) for s in (-5, 59, 61, 3600, 359_999)] == [
        *("0s", "59s", "1m01s", "1h00m", "99h59m")
    ]
    assert [words.size(n) for n in (999, 1234, 999_999, 10**9)] == ["999 B", "1.23 kB", "1 MB", "1 GB"]
    assert [words.money(usd) for usd in (0, 0.001, 1234.5)] == ["$0.00", "<$0.01", "$1,234.50"]


def test_what_a_person_did_to_a_unit_is_named_and_a_waiting_run_offers_its_command():
    state = run_in(["blocked", "blocked", "skipped"], label="u")
    failures = [Failure("stopped", "stopped by you"), Failure("stopped", TAKEN_OVER), Failure("dropped", "")]
    for unit, failure in zip(state.units.values(), failures, strict=True):
        unit.failure = failure
    headline, *rows, last = (line.plain for line in frame(state))
    assert [row.split()[2] for row in rows[-3:]] == ["stopped", "opened", "dropped"]
    assert "waits for you" in headline and last.endswith("abreast resume --retry u-0")
    assert report(state).next == "waits for you; blocked on u-0, u-1 — abreast resume --retry u-0"
    assert report(state).blockers[0].commands == ["abreast resume --retry u-0", "abreast resume --skip u-0"]


def test_an_opened_unit_is_not_the_next_step_while_another_needs_a_decision():
    state = run_in(["blocked", "blocked"], label="u")
    state.units["u-0"].failure = Failure("stopped", TAKEN_OVER, advice="Take your time.")
    lines = [line.plain for line in frame(state)]
    assert "✗ u-0: taken over by you. Take your time." in lines
    assert lines[-1] == "From another terminal: abreast resume --retry u-1"
    state.units["u-1"].phase = "done"
    assert frame(state)[-1].plain == "If you leave it unchanged: abreast resume --retry u-0"


def test_a_waiting_run_names_the_units_that_a_blocker_holds_back():
    state = run_in(["blocked", "waiting"], label="u")
    state.plan, state.units["u-1"].failure = replace(state.plan, schedule="rolling"), None
    assert frame(state)[-1].plain == "To start u-1 meanwhile: abreast resume --keep-going"
    assert any("Not started: u-1" in warning for warning in report(state).warnings)


def test_work_that_a_person_finished_is_not_summed_up_by_the_agent_that_gave_up():
    state = run_in(["done"], label="u")
    attempt = Attempt(kind="first", folder="", started_at=0, result=Result("blocked", "Unsure"))
    state.units["u-0"].attempts, state.units["u-0"].by_hand = (attempt,), True
    assert report(state).units[0].summary == "finished by hand"
    assert frame(state)[-1].plain.endswith("finished by hand")


def test_a_sleeping_run_says_when_it_goes_on():
    state = run_in(["waiting"])
    state.units["unit-0"].wakes_at = 10**12
    headline, _, row = (line.plain for line in frame(state, width=120))
    assert "asleep" in row
    assert all(f"until {clock_time(10**12)}" in text for text in (headline, row, report(state).next))
