"""How a request gets from another process to a run's owner: through files in the run's folder.

Senders take turns, so there is one request at most. It is accepted when its id is in the run's record, which
is stored together with its effect. So none is lost or applied twice, whichever side crashes.
"""

import secrets
import time
from collections.abc import Callable
from contextlib import AbstractContextManager, ExitStack
from pathlib import Path
from typing import Self, get_args

from msgspec import convert, json

from abreast import flock
from abreast.errors import AbreastError, InvalidInput, StoreUnavailable
from abreast.files import write_atomically, write_json
from abreast.runner.engine import requests
from abreast.runner.engine.faults import cause_of
from abreast.runner.engine.owner import OwnedRun, RunIsLive, in_use
from abreast.runner.state import runs
from abreast.runner.state.events import Request
from abreast.runner.state.records import RunRecord
from abreast.store import Store

_KINDS = {kind.__name__: kind for kind in get_args(Request)}
_POLL_SECONDS = 0.03
_TIMEOUT_SECONDS = 10
"""For an owner that takes no requests: it is starting, ending, or landing."""


def turn(run: RunRecord) -> AbstractContextManager[None]:
    return flock.held(Path(run.folder, "request.lock"))


def deliver(store: Store, run: RunRecord, request: Request, as_seen: str = "") -> bool:
    """During a `turn`. False if the run has no owner, and nothing was done. Raises the owner's refusal."""
    request_id, file = secrets.token_hex(8), _file(run)
    write_atomically(file, json.encode([request_id, type(request).__name__, request, as_seen]))
    try:
        # Locked after writing, so that a killed sender's file is never taken for this request.
        with flock.held(_sending(run)):
            return _await_answer(store, run, request_id)
    finally:
        file.unlink(missing_ok=True)


def _await_answer(store: Store, run: RunRecord, request_id: str) -> bool:
    deadline, refusal = time.monotonic() + _TIMEOUT_SECONDS, _refusal(run)
    while True:
        has_owner = flock.is_held(runs.owner_lock(run))
        if runs.record(store, run.id).last_request == request_id:
            return True
        if refusal.exists() and (answer := json.decode(refusal.read_bytes()))[0] == request_id:
            raise (RunIsLive if answer[1] == RunIsLive.code else InvalidInput)(answer[2])
        if not has_owner:
            return False
        if flock.is_held(_listening(run)):
            deadline = time.monotonic() + _TIMEOUT_SECONDS
        elif time.monotonic() > deadline:
            raise in_use(run.id)
        time.sleep(_POLL_SECONDS)


class Inbox(ExitStack):
    """The owner's end, open while its loop runs."""

    def __init__(self, run: OwnedRun) -> None:
        super().__init__()
        self._run, self._answered = run, run.state.run.last_request

    def __enter__(self) -> Self:
        self.enter_context(flock.held(_listening(self._run.state.run)))
        return self

    def serve(self, cancel_conflicting: Callable[[Request], bool]) -> bool:
        """Returns whether a request has to wait for work that `cancel_conflicting` is ending."""
        run, record = self._run, self._run.state.run
        if not flock.is_held(_sending(record)):
            return False
        try:
            request_id, kind, fields, as_seen = json.decode(_file(record).read_bytes())
        except FileNotFoundError:
            return False
        if request_id == self._answered:
            return False
        try:
            request = convert(fields, _KINDS[kind])
            requests.check(run.state, request, as_seen, is_live=True)
            if not cancel_conflicting(request):
                return True
            requests.apply(run, request, request_id=request_id, as_seen=as_seen)
        except StoreUnavailable:
            raise
        except (AbreastError, OSError) as error:
            write_json(_refusal(record), [request_id, getattr(error, "code", ""), cause_of(error)])
        self._answered = request_id
        return False


def _file(run: RunRecord) -> Path:
    return Path(run.folder, "request.json")


def _refusal(run: RunRecord) -> Path:
    return Path(run.folder, "refusal.json")


def _listening(run: RunRecord) -> Path:
    return Path(run.folder, "inbox.lock")


def _sending(run: RunRecord) -> Path:
    return Path(run.folder, "sending.lock")
