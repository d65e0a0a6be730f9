"""Starts a runner that outlives this process."""

import os
import select
import subprocess
import sys
import tempfile
from collections.abc import Sequence
from pathlib import Path

from abreast import process
from abreast.errors import InvalidInput
from abreast.runner.state import runs
from abreast.store import events

_POLL_SECONDS = 0.05


def resume(run_id: str, options: Sequence[str], stdin: bytes = b"") -> None:
    """Returns once `abreast resume` has taken up the run. Raises what it says if it refuses."""
    with runs.opened(run_id) as (store, _):
        before = runs.last_event(store, run_id)
        descriptor, log = tempfile.mkstemp(".log", "runner-", runs.record(store, run_id).folder)
        # The runner holds the other end of this pipe for as long as it lives.
        ended, alive = os.pipe()
        try:
            command = [sys.executable, "-P", "-m", "abreast", "resume", run_id, *options]
            # Through a shell that exits, so that a host which ends our process tree does not find it.
            subprocess.run(
                ["/bin/sh", "-c", 'exec 3<&0; "$@" <&3 3<&- &', "sh", *command],
                input=stdin,
                stdout=descriptor,
                stderr=descriptor,
                pass_fds=[alive],
                start_new_session=True,
                check=True,
            )
        finally:
            os.close(alive)
            os.close(descriptor)
        with open(ended, "rb") as pipe:
            while True:
                has_ended = select.select([pipe], [], [], _POLL_SECONDS)[0]
                with store.read() as tx:
                    if any(event.type == "run_resumed" for event in events.since(tx, run_id, before)):
                        return
                if has_ended:
                    raise InvalidInput(process.tail(Path(log)).strip().removeprefix("abreast: "))
