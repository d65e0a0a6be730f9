"""Puts the person in a unit's conversation, while the rest of the run goes on."""

import os
import signal
import subprocess
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

from abreast import agents, flock
from abreast.agents.protocol import AgentSettings
from abreast.errors import AbreastError, InvalidInput
from abreast.runner.commands import steer
from abreast.runner.engine.owner import local_record
from abreast.runner.execution import file_hashes
from abreast.runner.state import refusals, runs
from abreast.runner.state.events import Decided, Halted
from abreast.runner.state.records import ACTIVE, STUCK, RunState
from abreast.store import Store

_POLL_SECONDS = 0.1


def take_over(store: Store, run_id: str, label: str, say: Callable[[str], None]) -> Decided | None:
    """Returns what to ask of the run afterwards, if anything."""
    before = runs.load(store, run_id)
    unit, session = before.plan.unit(label), before.units[label].session
    if unit.branch:
        raise refusals.not_for_a_branch(before, label)
    if before.plan.workers:
        raise InvalidInput(
            f"{label} can't be opened, since its conversation and its worktree are on a worker. Steer it with"
            " `abreast message`, `abreast resume --answer` or `abreast revise`. Or stop it, commit on its"
            f" branch, and run `abreast resume --verify {label}`."
        )
    if not session or not agents.has_hooks(settings := before.plan.agents[session.agent]):
        problem = f"{label} has no conversation to open: only a built-in agent that has begun keeps one."
        raise InvalidInput(f"{problem} {_other_way(before, label)}".rstrip())
    steer.refuse_inside(run_id)
    try:
        with flock.held(runs.open_lock(local_record(store, run_id), label), patience=0.5):
            state = _halted(store, run_id, label)
            is_changed = _converse(state, label, settings, say)
    except flock.Held:
        raise InvalidInput(f"{label} is open in another terminal.") from None
    record = state.units[label]
    was_done = not record.round and len(record.guidance) == record.attempt.guidance_seen
    if was_done and not (is_changed or unit.in_place):
        return Decided(skip=(label,))
    was_finished = was_done or (record.reason == "stopped" and record.round and record.is_submitted)
    return Decided(verify=(label,)) if is_changed or was_finished else None


def _converse(state: RunState, label: str, settings: AgentSettings, say: Callable[[str], None]) -> bool:
    """Returns whether any file changed."""
    unit, record = state.plan.unit(label), state.units[label]
    if not (folder := unit.repo if unit.in_place else record.changeset.worktree) or not record.session:
        raise AbreastError(
            f"{label} can't be opened: {record.failure.why if record.failure else record.phase}"
        )
    say(f"This is the conversation of {label}, in {folder}. What you change is verified when you leave.")
    start = record.changeset.work or state.plan.base(unit.repo).commit
    files = start and file_hashes.of_checkout(Path(folder), start)
    with tempfile.TemporaryDirectory() as scratch:
        argv, env = agents.reopen(settings, record.session.id or "", Path(scratch))
        if code := _interact(argv, folder, {**os.environ, **env, "PWD": folder}):
            say(f"{argv[0]} exited with {code}.")
    return bool(start) and files != file_hashes.of_checkout(Path(folder), start or "")


def _other_way(state: RunState, label: str) -> str:
    record = state.units[label]
    if record.phase == "done":
        return (
            f'To change its work, run: abreast revise {label} "TEXT"' if state.plan.unit(label).prompt else ""
        )
    if not record.attempts:
        return ""
    stop = f"run `abreast stop --unit {label}`, " if state.live and record.phase in ACTIVE else ""
    return f"To work on it yourself, {stop}edit its worktree and run `abreast resume --verify {label}`."


def _halted(store: Store, run_id: str, label: str) -> RunState:
    while True:
        with steer.sending(store, run_id, lambda _: Halted(label, "open")):
            pass
        while (state := runs.load(store, run_id)).live and state.units[label].halt:
            time.sleep(_POLL_SECONDS)
        # Otherwise its runner has died meanwhile, and this process must finish the step.
        if not state.units[label].halt and state.units[label].phase in STUCK:
            return state


def _interact(argv: list[str], folder: str, env: dict[str, str]) -> int:
    # Ctrl-C is for the agent. A handler, unlike ignoring it, is not passed on.
    before = signal.signal(signal.SIGINT, lambda *_: None)
    try:
        return subprocess.run(argv, cwd=folder, env=env, check=False).returncode
    finally:
        signal.signal(signal.SIGINT, before)
