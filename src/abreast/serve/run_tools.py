"""The `abreast.*` tools, for a main agent. They start programs, so units never get them."""

import time
from functools import partial
from pathlib import Path
from typing import Annotated, Any

from msgspec import Meta, Struct, field, json

from abreast import templates
from abreast.errors import AbreastError
from abreast.operations import Context, Family, Json, Operation
from abreast.plan.load import plan_from_object
from abreast.plan.outline import Outline, outline
from abreast.runner.commands import start
from abreast.runner.commands.detached import detached
from abreast.runner.commands.stop import stop as stop_run
from abreast.runner.report import Report, report
from abreast.runner.state import runs
from abreast.runner.state.records import SETTLED, RunState
from abreast.store import events

_POLL_SECONDS = 0.2

RunName = Annotated[str, Meta(description="The id that `dispatch` gave. Without it, the latest run.")]
Labels = Annotated[tuple[str, ...], Meta(description="Labels of units, or their unique starts.")]
Label = Annotated[str, Meta(description="A unit's label, or its unique start.")]
Wait = Annotated[bool, Meta(description="With only blocked units left, wait for a decision and do not end.")]


class PlanInput(Struct, forbid_unknown_fields=True):
    plan: Annotated[dict[str, Any], Meta(description=templates.render("plan-format.md"))]


class Dispatch(PlanInput):
    wait: Wait = False


class RunInput(Struct, forbid_unknown_fields=True):
    run: RunName | None = None


class Collect(RunInput):
    wait_seconds: Annotated[float, Meta(ge=0, le=3600, description="How long to wait for news.")] = 50


class Resume(RunInput):
    answer: Annotated[dict[str, str], Meta(description="The user's answers, by label.")] = field(
        default_factory=dict
    )
    retry: Labels = ()
    skip: Labels = ()
    accept: Labels = ()
    verify: Annotated[
        tuple[str, ...], Meta(description="Units that were finished by hand: no agent starts.")
    ] = ()
    plan: Annotated[dict[str, Any], Meta(description="A corrected plan, with the same units.")] | None = None
    setup: Annotated[tuple[str, ...], Meta(description="Commands in place of the plan's setup.")] = ()
    gate: Annotated[tuple[str, ...], Meta(description="Commands in place of the plan's gates.")] = ()
    copy: Annotated[tuple[str, ...], Meta(description="More ignored files for each worktree.")] = ()
    usd: Annotated[float, Meta(gt=0, description="A new limit on spending.")] | None = None
    keep_going: bool = False
    wait: Wait = False


class Add(RunInput, kw_only=True):
    plan: Annotated[
        dict[str, Any], Meta(description="Just `units`, as for `dispatch`. They may need the run's.")
    ]


class Revise(RunInput, kw_only=True):
    label: Label
    feedback: str


class Drop(RunInput, kw_only=True):
    label: Label
    cascade: Annotated[bool, Meta(description="Also drop the units that need it.")] = False


class Stop(RunInput):
    unit: Annotated[str, Meta(description="A label, to stop only that unit.")] | None = None


class Started(Struct):
    run: str


def _check(_context: Context, given: PlanInput) -> Outline:
    plan = plan_from_object(given.plan, Path.cwd())
    start.preflight(plan)
    return outline(plan)


def _dispatch(_context: Context, given: Dispatch) -> Started:
    with start.new_run(plan_from_object(given.plan, Path.cwd())) as run:
        run_id = run.id
    detached(run_id, ["resume", run_id, *["--wait"] * given.wait])
    return Started(run_id)


def _resume(_context: Context, given: Resume) -> Started:
    options = [f"--answer={label}={text}" for label, text in given.answer.items()]
    for name in ("retry", "skip", "accept", "verify", "setup", "gate", "copy"):
        options += [f"--{name}={value}" for value in getattr(given, name)]
    options += [f"--usd={given.usd}"] * (given.usd is not None) + ["--keep-going"] * given.keep_going
    options += ["--wait"] * given.wait
    run_id = runs.find(given.run).run_id
    if given.plan is not None:
        options.append("--plan=-")
    detached(run_id, ["resume", run_id, *options], json.encode(given.plan) if given.plan is not None else b"")
    return Started(run_id)


def _add(_context: Context, given: Add) -> Started:
    return _ask(given, "add", ["-"], json.encode(given.plan))


def _revise(_context: Context, given: Revise) -> Started:
    return _ask(given, "revise", ["--", given.label, given.feedback])


def _drop(_context: Context, given: Drop) -> Started:
    return _ask(given, "drop", [*["--cascade"] * given.cascade, "--", given.label])


def _ask(given: RunInput, command: str, arguments: list[str], stdin: bytes = b"") -> Started:
    run_id = runs.find(given.run).run_id
    detached(run_id, [command, f"--run={run_id}", *arguments], stdin)
    return Started(run_id)


def _collect(context: Context, given: Collect) -> Report:
    deadline = time.monotonic() + given.wait_seconds
    with runs.opened(given.run) as (store, run_id):
        key = f"shown of run {run_id}"
        shown = context.connection.get(key, 0)
        while True:
            # Events first, so that the report is at least as new as they are.
            with store.read() as tx:
                latest = events.since(tx, run_id, shown)
            state = runs.load(store, run_id)
            shown = latest[-1].id if latest else shown
            should_answer = not state.live or any(_is_news(event, state) for event in latest)
            if should_answer or time.monotonic() >= deadline:
                context.connection[key] = shown
                return report(state)
            if context.cancelled.wait(_POLL_SECONDS):
                return report(state)


def _is_news(event: events.Event, state: RunState) -> bool:
    if event.source == "run" and event.type == "phase":
        # A blocker that has been answered since is no news.
        return event.payload["phase"] in SETTLED and state.units[event.actor].phase in SETTLED
    return event.source == "run" and event.type in ("alert", "blocker")


def _stop(_context: Context, given: Stop) -> Report:
    with runs.opened(given.run) as (store, run_id):
        if given.unit is None:
            stop_run(store, run_id)
        else:
            detached(run_id, ["stop", run_id, f"--unit={given.unit}"])
        return report(runs.load(store, run_id))


def _refusal(error: AbreastError) -> Json:
    return {"error": error.code, "message": error.message, "details": error.details}


_tool = partial(Operation[Any, Any], for_agents=False)

FAMILY = Family(
    name="abreast",
    instructions=(
        "The abreast.* tools run independent tasks in parallel, each by an agent in its own worktree, and"
        " merge only what passes the tests. Check a plan, dispatch it, then collect until the outcome"
        " is no longer `running`. Show the user a blocker first, and never retry or skip one on your own."
    ),
    operations=[
        _tool(
            "abreast.check",
            "Check a plan and change nothing. Gives its waves, or every problem and how to fix it.",
            PlanInput,
            Outline,
            _check,
            read_only=True,
        ),
        _tool(
            "abreast.dispatch",
            "Start all the units of a plan. Answers at once; the run goes on even if you disconnect.",
            Dispatch,
            Started,
            _dispatch,
        ),
        _tool(
            "abreast.collect",
            "A run's report, as soon as there is news that you have not been shown: a unit ended, a blocker,"
            " or high drift. Call it again while `outcome` is `running`.",
            Collect,
            Report,
            _collect,
            read_only=True,
        ),
        _tool(
            "abreast.resume",
            "Pass on the user's decision, at once if the run is still going; or continue an interrupted run."
            " Then collect.",
            Resume,
            Started,
            _resume,
        ),
        _tool(
            "abreast.add",
            "Add units to a run, going or ended, under its gates. Then collect.",
            Add,
            Started,
            _add,
        ),
        _tool(
            "abreast.revise",
            "Have a fresh agent change a unit that is done, as the feedback says. Then collect.",
            Revise,
            Started,
            _revise,
        ),
        _tool(
            "abreast.drop",
            "Take a unit out of a run, merged or not, if the user says so. The rest is verified again."
            " Then collect.",
            Drop,
            Started,
            _drop,
        ),
        _tool(
            "abreast.stop",
            "End a run's agents, or one unit's, and save their work. Gives the report.",
            Stop,
            Report,
            _stop,
        ),
    ],
    refusal=_refusal,
)
