"""Runs the plan's `notify` command, which is the user's own. What it is told reaches it only on stdin."""

import math
import os
import tempfile
import threading
import time
from contextlib import suppress
from pathlib import Path
from typing import Literal

from msgspec import Struct, json

from abreast import process
from abreast.errors import AbreastError
from abreast.runner import report
from abreast.runner.engine.owner import OwnedRun
from abreast.runner.state.events import Warned
from abreast.runner.state.records import RunState
from abreast.text import one_line

_TIMEOUT_SECONDS = 30
_LAST_SECONDS = 5
"""How long a run that has ended waits for the command, since that can't outlive it."""


class Notice(Struct, kw_only=True):
    event: Literal["blocked", "ended"]
    run: str
    outcome: report.RunOutcome
    text: str
    unit: str | None = None
    reason: str | None = None
    command: str | None = None
    question: str | None = None


class Notifier:
    def __init__(self, run: OwnedRun) -> None:
        self._run, self._state = run, run.state
        self._notified = self._blockers(run.state).keys()
        self._threads: list[threading.Thread] = []
        self._deadline = math.inf

    def poll(self) -> None:
        """Sends a notice for each blocker that is new since the last call."""
        if (state := self._run.state) is self._state or not state.plan.notify:
            return
        blockers = self._blockers(state)
        for blocker in (blocker for key, blocker in blockers.items() if key not in self._notified):
            self._send(
                Notice(
                    event="blocked",
                    run=self._run.id,
                    outcome="running",
                    text=one_line(f"{blocker.unit or 'The run'} needs you: {blocker.why}", 500),
                    unit=blocker.unit,
                    reason=blocker.reason,
                    command=blocker.commands[0],
                    question=blocker.question,
                )
            )
        self._state, self._notified = state, blockers.keys()

    def end(self, error: str | None = None) -> None:
        if self._run.plan.notify:
            final = report.report(self._run.state)
            text = one_line(f"Run {final.run} has ended: {error or final.next}", 500)
            self._send(Notice(event="ended", run=final.run, outcome=final.outcome, text=text))
        self._deadline = time.monotonic() + _LAST_SECONDS
        for thread in self._threads:
            thread.join()

    @staticmethod
    def _blockers(state: RunState) -> dict[object, report.RunBlocker]:
        # Whoever stopped a unit knows of that.
        found = (blocker for blocker in report.blockers_of(state) if blocker.reason != "stopped")
        return {(b.unit, b.reason, b.why, b.unit and len(state.units[b.unit].attempts)): b for b in found}

    def _send(self, notice: Notice) -> None:
        thread = threading.Thread(target=self._deliver, args=[notice], name="notify")
        thread.start()
        self._threads.append(thread)

    def _deliver(self, notice: Notice) -> None:
        try:
            problem = self._run_command(notice)
        except (AbreastError, OSError) as error:
            problem = f"could not start: {error}"
        if problem:
            with suppress(AbreastError):
                self._run.record(Warned(f"The `notify` command {problem}"))

    def _run_command(self, notice: Notice) -> str | None:
        plan = self._run.plan
        with tempfile.TemporaryDirectory(prefix="notify-", dir=self._run.folder) as scratch:
            stdin, log = Path(scratch, "notice.json"), Path(scratch, "output.log")
            stdin.write_bytes(json.encode(notice) + b"\n")
            command, folder = process.shell(plan.notify or ""), Path(plan.bases[0].repo)
            job = process.Job(command, folder, dict(os.environ), log, stdin, _TIMEOUT_SECONDS)
            ended = process.run(job, lambda: time.monotonic() > self._deadline)
            if ended.timed_out or ended.stopped:
                return "took too long, and was ended."
            said = one_line(process.last_line(log))
            return f"failed with exit code {ended.code}{f': {said}' if said else '.'}" if ended.code else None
