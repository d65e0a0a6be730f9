"""Starts a command under a supervisor, and waits for it."""

import hashlib
import marshal
import os
import select
import shutil
import sys
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import BinaryIO, NamedTuple

from abreast import flock
from abreast.process import launcher, supervisor

_POLL_MS = 100


@dataclass(frozen=True)
class Job:
    argv: Sequence[str]
    folder: Path
    env: Mapping[str, str]
    log: Path
    """Takes stdout and stderr directly, so that no output passes through our memory. One path, one job."""
    stdin: Path | None = None
    timeout: float | None = None
    wrapper: Sequence[str] = ()
    """A command, such as a sandbox, that finds and starts `argv`. It runs under the supervisor too."""


class Exit(NamedTuple):
    code: int
    """As a shell gives it: 127 for a missing program, 128 + N after signal N."""
    timed_out: bool = False
    stopped: bool = False


def shell(command: str) -> list[str]:
    return ["/bin/sh", "-c", command]


def run(job: Job, should_stop: Callable[[], bool] = lambda: False) -> Exit:
    """Return once every process of the job has ended. `should_stop` is asked ten times a second."""
    _exit_file(job.log).unlink(missing_ok=True)
    # On Linux and on macOS, this clock stands still while the machine sleeps.
    deadline = time.monotonic() + (job.timeout or float("inf"))
    timed_out = stopped = False
    with _supervised(job) as status:
        ended = select.poll()
        ended.register(status)
        while not ended.poll(_POLL_MS):
            timed_out, stopped = time.monotonic() > deadline, should_stop()
            if timed_out or stopped:
                break
    return recorded_exit(job.log) or Exit(137, timed_out, stopped)


def recorded_exit(log: Path) -> Exit | None:
    """How the job with this log ended, if it ended by itself. This outlives a crash of its starter."""
    try:
        return Exit(int(_exit_file(log).read_text()))
    except (FileNotFoundError, ValueError):
        return None


def end_strays(log: Path) -> None:
    """End what is left of a job whose supervisor was itself killed."""
    supervisor.end_all(lambda: supervisor.marked(_mark(log)))


@contextmanager
def _supervised(job: Job) -> Iterator[BinaryIO]:
    """Gives a pipe that is readable once the job has ended. Leaving the block ends it, and waits for that."""
    env = {**job.env, "PWD": str(job.folder), supervisor.MARK: _mark(job.log)}
    argv = [*job.wrapper, *job.argv]
    program = shutil.which(argv[0], path=env.get("PATH")) or argv[0]
    stdin, exit_file = str(job.stdin or os.devnull), str(_exit_file(job.log))
    request = ([program, *argv[1:]], env, str(job.folder), stdin, exit_file, sys.path)
    control, status = _start_supervisor(job.log)
    with open(status, "rb") as pipe:
        try:
            with suppress(BrokenPipeError), open(control, "wb", closefd=False) as file:
                marshal.dump(request, file)
            yield pipe
        finally:
            os.close(control)
            if pipe.read() != supervisor.ALL_ENDED:
                end_strays(job.log)


def _start_supervisor(log: Path) -> tuple[int, int]:
    """Our ends of its stdin and its stdout."""
    log.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    with (
        open(log, "wb", opener=lambda path, flags: os.open(path, flags | os.O_APPEND, 0o600)) as file,
        open(log, "r+b", buffering=0) as to_cut,
    ):
        inherited = [file.fileno(), to_cut.fileno(), *flock.INHERITED.get()]
        # A second time, in case someone has killed the launcher since the last job.
        for _ in range(2):
            (stdin, control), (status, stdout) = os.pipe(), os.pipe()
            has_started = launcher.fork_supervisor([stdin, stdout, *inherited])
            for descriptor in (stdin, stdout) if has_started else (stdin, stdout, control, status):
                os.close(descriptor)
            if has_started:
                return control, status
    raise OSError(f"{sys.executable} could not start a process")


def _exit_file(log: Path) -> Path:
    return log.with_name(log.name + ".exit")


def _mark(log: Path) -> str:
    return hashlib.sha256(os.fsencode(log.absolute())).hexdigest()[:24]
