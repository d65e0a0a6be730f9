"""Carries out what a page asks for, by running the command that the person would have typed.

Each is a process of its own, which outlives `ui`. The run's owner compares `seen` as it applies the request.
"""

from contextlib import suppress
from typing import Annotated, Literal

from msgspec import Meta, Struct

from abreast import flock
from abreast.errors import InvalidInput
from abreast.runner.commands import steer
from abreast.runner.commands.detached import detached
from abreast.runner.commands.stop import stop
from abreast.runner.engine import inbox
from abreast.runner.state import runs, seen
from abreast.runner.state.records import RunState
from abreast.serve.ui import offers
from abreast.serve.ui.comments import Comment, feedback
from abreast.store import Store
from abreast.text import some
from abreast.views.html.run_view import RunView
from abreast.views.timeline import run_events

_ENDING_SECONDS = 10
_Filled = Annotated[str, Meta(min_length=1)]


class Action(Struct, forbid_unknown_fields=True):
    name: offers.Name
    run: _Filled
    seen: Annotated[str, Meta(pattern="^[0-9a-f]{20}$")]
    label: str = ""
    text: str = ""
    comments: tuple[Comment, ...] = ()
    into: str = ""
    repo: str = ""
    """The one that an added task is for, where the run has several."""
    flags: tuple[Literal["partial", "unverified", "each", "draft", "push-only"], ...] = ()


def perform(action: Action) -> str:
    """Returns what to tell the person, once the request has been accepted."""
    with runs.opened(action.run) as (store, run_id):
        steer.refuse_inside(run_id)
        if action.name == "stop" and not action.label:
            _stop_run(store, run_id, action.seen)
            return "The run has stopped, and its work is saved."
        _await_ending(state := runs.load(store, run_id))
        if action.repo and action.repo not in (base.repo for base in state.plan.bases):
            raise InvalidInput("The run has no such repository. Choose one from the list.")
        before = runs.last_event(store, run_id)
        detached(run_id, command_line(action, run_id), as_seen=action.seen, folder=action.repo or None)
        notices = _notices(store, run_id, before) if action.name in ("land", "pr") else []
        return "\n".join([_confirmation(action, runs.load(store, run_id)), *notices])


def command_line(action: Action, run_id: str) -> list[str]:
    """What a person typed is always joined to its option or comes after `--`, so it is never an option."""
    name, label = action.name, action.label
    match name:
        case "answer":
            return ["resume", run_id, f"--answer={label}={_text(action)}"]
        case "retry" | "accept" | "skip":
            return ["resume", run_id, f"--{name}={label}"]
        case "resume":
            return ["resume", run_id]
        case "revise":
            return ["revise", f"--run={run_id}", "--", label, _text(action)]
        case "stop":
            return ["stop", run_id, f"--unit={label}"]
        case "drop":
            # `seen` covers the units that the page said would go with it, and no others.
            return ["drop", f"--run={run_id}", "--cascade", "--", label]
        case "pick":
            return ["pick", f"--run={run_id}", "--", *label.rsplit(".", 1)]
        case "add":
            return ["add", f"--run={run_id}", f"--prompt={_text(action)}"]
        case "land" | "pr":
            into = [f"--into={action.into.strip()}"] if action.into.strip() else []
            return [name, run_id, *into, *(f"--{flag}" for flag in action.flags)]


def _text(action: Action) -> str:
    if not (text := feedback(action.text, action.comments)):
        raise InvalidInput("There is no text to send. Write something first.")
    return text


def _await_ending(state: RunState) -> None:
    """A page shows a run as ended a moment before its runner lets go of it."""
    if state.run.ended_at is not None:
        with suppress(flock.Held), flock.held(runs.owner_lock(state.run), patience=_ENDING_SECONDS):
            pass


def _stop_run(store: Store, run_id: str, as_seen: str) -> None:
    # While we hold the turn, nobody can resume the run between the check and the stop.
    with inbox.turn(runs.record(store, run_id)):
        run = RunView(store, run_id)
        if not run.state.live:
            raise seen.stale("the run has ended")
        if as_seen != offers.seen_while_live(run):
            raise seen.stale("the run has been resumed")
        stop(store, run_id)


def _notices(store: Store, run_id: str, after_id: int) -> list[str]:
    """What the command has printed for a terminal, such as that it left a closed pull request alone."""
    with store.read() as tx:
        events = run_events(tx, run_id, after_id)
    return [event.payload["text"] for event in events if event.type in ("notice", "warning")]


def _confirmation(action: Action, state: RunState) -> str:
    repos = state.repos.values()
    label = action.label
    if_accepted = "can be picked" if label and state.plan.unit(label).candidate_of else "merges"
    return {
        "answer": f"{label} has your answer, and goes on.",
        "retry": f"{label} gets another try.",
        "accept": f"{label} is accepted. It {if_accepted} if it passes the other checks.",
        "skip": f"{label} keeps its old version.",
        "revise": f"{label} is being revised.",
        "stop": f"{label} is being stopped. Its work is saved.",
        "drop": f"{label} is dropped. Its work stays on its branch.",
        "pick": f"{label} is picked.",
        "resume": "The run goes on.",
        "add": f"Added {next(reversed(state.units))}.",
        "land": f"Landed on {some(sorted({repo.landed_on for repo in repos if repo.landed_on}))}.",
        "pr": "Finished.",
    }[action.name]
