"""Puts the person in a unit's conversation, while the rest of the run goes on."""

import os
import signal
import subprocess
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

from abreast import agents, flock
from abreast.errors import AbreastError, InvalidInput
from abreast.runner.commands import steer
from abreast.runner.execution import file_hashes
from abreast.runner.state import runs
from abreast.runner.state.events import Decided, Halted
from abreast.runner.state.records import STUCK, RunState
from abreast.store import Store

_POLL_SECONDS = 0.1


def take_over(store: Store, run_id: str, label: str, say: Callable[[str], None]) -> Decided | None:
    """Returns what to ask of the run afterwards, if anything."""
    before = runs.load(store, run_id)
    unit, session = before.plan.unit(label), before.units[label].session
    if not session or not agents.has_hooks(settings := before.plan.agents[session.agent]):
        raise InvalidInput(
            f"{label} has no conversation to open: only a built-in agent that has begun keeps one."
            f" To work on it yourself, edit its worktree and run `abreast resume --verify {label}`."
        )
    state = _halted(store, run_id, label)
    record = state.units[label]
    if not (folder := unit.repo if unit.in_place else record.candidate.worktree):
        raise AbreastError(
            f"{label} got no worktree: {record.failure.why if record.failure else record.phase}"
        )
    say(f"This is the conversation of {label}, in {folder}. What you change is verified when you leave.")
    start = record.candidate.work or state.plan.base(unit.repo).commit
    with flock.held(runs.open_lock(state.run, label)), tempfile.TemporaryDirectory() as scratch:
        files = start and file_hashes.of_checkout(Path(folder), start)
        argv, env = agents.reopen(settings, (record.session or session).id or "", Path(scratch))
        _interact(argv, folder, {**os.environ, **env, "PWD": folder})
        if start and files != file_hashes.of_checkout(Path(folder), start):
            return Decided(verify=(label,))
    return Decided(skip=(label,)) if before.units[label].phase == "done" and not unit.in_place else None


def _halted(store: Store, run_id: str, label: str) -> RunState:
    while True:
        with steer.asking(store, run_id, lambda _: Halted(label, "open")):
            pass
        while (state := runs.load(store, run_id)).live and state.units[label].halt:
            time.sleep(_POLL_SECONDS)
        # Otherwise its runner has died meanwhile, and this process must finish the step.
        if not state.units[label].halt and state.units[label].phase in STUCK:
            return state


def _interact(argv: list[str], folder: str, env: dict[str, str]) -> None:
    # Ctrl-C is for the agent. A handler, unlike ignoring it, is not passed on.
    before = signal.signal(signal.SIGINT, lambda *_: None)
    try:
        subprocess.run(argv, cwd=folder, env=env, check=False)
    finally:
        signal.signal(signal.SIGINT, before)
