"""Shows a run on stderr while it goes on. It only reads, and no failure of its own reaches the run."""

import io
import os
import sys
import threading
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from typing import Protocol

from abreast import flock
from abreast.errors import StoreUnavailable
from abreast.runner.state import runs
from abreast.store import Store
from abreast.store.events import Event
from abreast.text import one_line, plain
from abreast.views.live.lines import Lines
from abreast.views.timeline import Timeline, needs_a_person, run_events

_POLL_SECONDS = 0.2
_LONGEST_PAUSE_SECONDS = 2
_CPU_SHARE = 0.03
"""Of one core. The runner shares this process, and so its interpreter lock."""
_FLUSH_SECONDS = 10
"""How long the end of a run waits for a pipe that nobody reads."""


class View(Protocol):
    def on_event(self, event: Event) -> None: ...
    def refresh(self) -> None: ...
    def close(self) -> None: ...


@contextmanager
def watching(store: Store, run_id: str, *, after_id: int = 0) -> Iterator[None]:
    """Show the events after `after_id` from another thread, up to those that the block's last step made."""
    finished = threading.Event()
    thread = threading.Thread(target=_watch, args=(store, run_id, after_id, finished), daemon=True)
    thread.start()
    try:
        yield
    finally:
        finished.set()
        thread.join(_FLUSH_SECONDS)


def watch_to_the_end(store: Store, run_id: str) -> None:
    """Show a run that another process owns, until it no longer does."""
    state = runs.load(store, run_id)
    if not state.live:
        return
    with store.read() as tx:
        # The table is drawn from the state, and past events must not ring the bell.
        past = run_events(tx, run_id) if _draws_a_table() else []
    with watching(store, run_id, after_id=past[-1].id if past else 0):
        while flock.is_held(runs.owner_lock(state.run)):
            time.sleep(_POLL_SECONDS)


def _draws_a_table() -> bool:
    in_ci = os.environ.get("CI", "").lower() not in ("", "0", "false")
    return os.isatty(2) and not in_ci and os.environ.get("TERM") != "dumb"


def _watch(store: Store, run_id: str, after_id: int, finished: threading.Event) -> None:
    # With stderr closed, its descriptor may by now belong to a file of the run.
    if sys.stderr is None:
        return
    with suppress(OSError), _own_stderr() as stream:
        try:
            _show(store, run_id, after_id, finished, stream)
        except Exception as error:
            stream.write(
                f"abreast: the live view has stopped, but the run goes on: {one_line(repr(error))}\n"
            )


def _show(
    store: Store, run_id: str, after_id: int, finished: threading.Event, stream: io.TextIOWrapper
) -> None:
    timeline, seen, is_down = Timeline(), 0, False
    with closing(_view(store, run_id, stream, timeline)) as view:
        for _ in _ticks(finished):
            try:
                with store.read() as tx:
                    found = run_events(tx, run_id, seen)
                for event in found:
                    seen = event.id
                    timeline.add(event)
                    if event.id > after_id:
                        view.on_event(event)
                if stream.isatty() and any(event.id > after_id and needs_a_person(event) for event in found):
                    stream.write("\a")
                view.refresh()
                is_down = False
            except StoreUnavailable as error:
                if not is_down:
                    stream.write(f"abreast: waiting for the store. {plain(error.message)}\n")
                is_down = True


def _ticks(finished: threading.Event) -> Iterator[None]:
    """The last one comes as soon as `finished` is set. A view that is slow to draw gets fewer."""
    while not finished.is_set():
        started = time.thread_time()
        yield
        finished.wait(
            min(max(_POLL_SECONDS, (time.thread_time() - started) / _CPU_SHARE), _LONGEST_PAUSE_SECONDS)
        )
    yield


def _own_stderr() -> io.TextIOWrapper:
    # Python flushes sys.stderr at exit, where a broken or full pipe would change the run's exit code.
    raw = io.FileIO(2, "w", closefd=False)
    return io.TextIOWrapper(raw, encoding=sys.stderr.encoding, errors="replace", write_through=True)


def _view(store: Store, run_id: str, stream: io.TextIOWrapper, timeline: Timeline) -> View:
    if not _draws_a_table():
        return Lines(store, run_id, stream, timeline)
    from abreast.views.live.screen import Screen

    return Screen(store, run_id, stream, timeline)
