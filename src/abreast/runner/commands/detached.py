"""Runs an `abreast` command that outlives the server that asked for it."""

import os
import subprocess
import sys
import tempfile
from collections.abc import Sequence
from contextlib import suppress
from functools import cache
from pathlib import Path

from abreast import process
from abreast.errors import InvalidInput
from abreast.plan.format import MAX_COMMAND
from abreast.runner.state import runs

_ACCEPTED_FD = "ABREAST_ACCEPTED_FD"
"""A pipe to the process that started this command with `detached`."""
_AS_SEEN = "ABREAST_AS_SEEN"
"""From that process too: a digest of the state in which the person decided."""


def detached(
    run_id: str, arguments: Sequence[str], stdin: bytes = b"", *, as_seen: str = "", folder: str | None = None
) -> None:
    """Run an `abreast` command that may outlive this process. Returns once its request has been accepted."""
    if any("\0" in word or len(word) > MAX_COMMAND for word in arguments):
        raise InvalidInput(
            f"A text holds a NUL character, or more than {MAX_COMMAND:,} characters. Correct it."
        )
    with runs.opened(run_id) as (store, _):
        descriptor, log = tempfile.mkstemp(".log", "runner-", runs.record(store, run_id).folder)
        ended, alive = os.pipe()
        try:
            command = [sys.executable, "-P", "-m", "abreast", *arguments]
            # Through a shell that exits, so that a host which ends our process tree does not find it.
            subprocess.run(
                ["/bin/sh", "-c", 'exec 3<&0; "$@" <&3 3<&- &', "sh", *command],
                cwd=folder,
                input=stdin,
                stdout=descriptor,
                stderr=descriptor,
                env={**os.environ, _ACCEPTED_FD: str(alive), _AS_SEEN: as_seen},
                pass_fds=[alive],
                start_new_session=True,
                check=True,
            )
        finally:
            os.close(alive)
            os.close(descriptor)
        with open(ended, "rb") as pipe:
            if not pipe.read(1):
                # What it printed on the way comes before its refusal.
                raise InvalidInput(f"\n{process.tail(Path(log))}".rpartition("\nabreast: ")[2].strip())


class Caller:
    """The process that started this command with `detached`, if one did."""

    def __init__(self) -> None:
        # Taken out, so that no agent, gate or hook inherits them.
        self.as_seen = os.environ.pop(_AS_SEEN, "")
        self._descriptor = os.environ.pop(_ACCEPTED_FD, None)

    def tell_accepted(self) -> None:
        descriptor, self._descriptor = self._descriptor, None
        if descriptor:
            with suppress(OSError), open(int(descriptor), "wb") as pipe:
                pipe.write(b"accepted")


caller = cache(Caller)
