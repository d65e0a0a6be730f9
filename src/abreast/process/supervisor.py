"""A small process between abreast and one command, which ends all that the command started.

It reads its job from stdin and then watches that pipe. The pipe closes when abreast wants the job
stopped, and also when abreast dies, however it dies.

Python is slow to start, so this script starts once, and forks a supervisor for each job.
"""

from __future__ import annotations

import marshal
import os
import select
import signal
import socket
import sys
import time
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from collections.abc import Callable

    import psutil

MARK = "ABREAST_JOB"
ALL_ENDED = b"."
"""What a supervisor says on stdout as it exits, unless it was killed or failed."""
_GRACE_SECONDS = 2
_PR_SET_CHILD_SUBREAPER = 36
_MAX_DESCRIPTORS = 64
LOG_BYTES = 64 * 2**20
KEPT_BYTES = 4 * 2**20
"""Of a log's start, and of its end, when it is cut."""
GAP = b"\n[abreast left out %d bytes here]\n"


class LogCap:
    """Cuts the middle out of a log that is too long, while its writers go on appending.

    A pipe would cap it exactly, but Node drops what it has not yet written to a pipe when it exits.
    """

    def __init__(self, descriptor: int) -> None:
        self._log, self._size, self._left_out, self._gap = descriptor, 0, 0, b""

    def enforce(self) -> float:
        """Returns the seconds until the next check."""
        before, self._size = self._size, os.fstat(self._log).st_size
        pause = 0.005 if self._size - before > LOG_BYTES // 256 else 0.05
        if self._size > LOG_BYTES:
            try:
                self._cut()
            except OSError:  # On a full disk. The job must still be watched.
                return 0.05
        return pause

    def _cut(self) -> None:
        start = self._size - KEPT_BYTES
        self._left_out += start - KEPT_BYTES - len(self._gap)
        self._gap = GAP % self._left_out
        # With room for what has come since, and then cut at once, as all that comes in between is lost.
        end = os.pread(self._log, 4 * KEPT_BYTES, start)
        self._size = KEPT_BYTES + len(self._gap) + len(end)
        os.ftruncate(self._log, self._size)
        os.pwrite(self._log, self._gap + end, KEPT_BYTES)


def marked(mark: str, variable: str = MARK) -> list[psutil.Process]:
    """Processes that inherited this job's mark, wherever they have moved."""
    import psutil

    return [p for p in psutil.process_iter(["environ"]) if (p.info["environ"] or {}).get(variable) == mark]


def _in_session(session: int) -> list[psutil.Process]:
    """A session's processes, but for its leader. Its id is not given out again while it has any."""
    import psutil

    members = []
    for process in psutil.process_iter():
        try:
            if process.pid != session == os.getsid(process.pid) and process.status() != psutil.STATUS_ZOMBIE:
                members.append(process)
        except (OSError, psutil.Error):
            continue
    return members


def end_all(find: Callable[[], list[psutil.Process]]) -> None:
    """TERM, a grace period, then KILL. psutil checks a process's start time, so no reused id is hit."""
    import psutil

    started = time.monotonic()
    asked: set[psutil.Process] = set()
    # A process that cannot be killed, say one run through sudo, must not hang the run.
    while (left := find()) and time.monotonic() < started + 3 * _GRACE_SECONDS:
        for process in left:
            try:
                if time.monotonic() > started + _GRACE_SECONDS:
                    process.kill()
                elif process not in asked:
                    asked.add(process)
                    process.terminate()
            except psutil.Error:
                continue
        time.sleep(0.02)


def _load_subreaper() -> Callable[[], bool]:
    if sys.platform == "linux":
        import ctypes

        prctl = ctypes.CDLL(None).prctl
        return lambda: bool(prctl(_PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0) == 0)
    return lambda: False


def _reap(codes: dict[int, int]) -> bool:
    """Note how children ended, and say whether any is left."""
    try:
        while (ended := os.waitpid(-1, os.WNOHANG))[0]:
            code = os.waitstatus_to_exitcode(ended[1])
            codes[ended[0]] = code if code >= 0 else 128 - code
    except ChildProcessError:
        return False
    return True


def _wait(pid: int, wakeups: int, cap: LogCap) -> int | None:
    """The command's exit code, or None when it is to be stopped."""
    codes: dict[int, int] = {}
    while _reap(codes) and pid not in codes:
        ready = select.select([0, wakeups], [], [], cap.enforce())[0]
        if 0 in ready or (ready and signal.SIGTERM in os.read(wakeups, 1024)):
            _reap(codes)
            break
    return codes.get(pid)


def _start(argv: list[str], env: dict[str, str], folder: str, stdin: str) -> int:
    # Some builds of Python lack posix_spawn's `setsid`.
    if pid := os.fork():
        return pid
    try:
        signal.set_wakeup_fd(-1)
        for number in (signal.SIGINT, signal.SIGPIPE, signal.SIGTERM, signal.SIGXFSZ):
            signal.signal(number, signal.SIG_DFL)
        os.setsid()
        os.chdir(folder)
        os.dup2(os.open(stdin, os.O_RDONLY), 0)
        os.dup2(2, 1)
        os.execve(argv[0], argv, env)
    except (OSError, ValueError) as error:
        print(f"cannot start {argv[0]}: {error}", file=sys.stderr, flush=True)
    finally:
        os._exit(127)


def _supervise(adopt_orphans: Callable[[], bool], cap: LogCap) -> None:
    with open(0, "rb", closefd=False) as control:
        argv, env, folder, stdin, exit_file, import_path = marshal.load(control)
    adopts = adopt_orphans()
    wakeups, wake = os.pipe()
    os.set_blocking(wake, False)
    signal.set_wakeup_fd(wake)
    for number in (signal.SIGCHLD, signal.SIGTERM):
        signal.signal(number, lambda *_: None)

    pid = _start(argv, env, folder, stdin)
    code = _wait(pid, wakeups, cap)
    if _reap({}) or not adopts:
        sys.path += [entry for entry in import_path if os.path.isabs(entry)]
        import psutil

        session_lives = not adopts

        def find() -> list[psutil.Process]:
            nonlocal session_lives
            _reap({})
            cap.enforce()
            # macOS hides the environment of its own shells, and with it our mark.
            members = _in_session(pid) if session_lives else []
            children = psutil.Process().children(recursive=True)
            session_lives = session_lives and bool(members or children)
            return children + members + ([] if adopts else marked(env[MARK]))

        end_all(find)
    cap.enforce()
    if code is not None:
        with open(exit_file, "w") as file:
            file.write(str(code))


def _become_supervisor(descriptors: list[int], adopt_orphans: Callable[[], bool]) -> None:
    """The descriptors are its stdin, stdout and stderr, the log again to cut it, and locks to hold."""
    try:
        os.setsid()
        for target, descriptor in enumerate(descriptors[:3]):
            os.dup2(descriptor, target)
            os.close(descriptor)
        for descriptor in descriptors[3:]:
            os.set_inheritable(descriptor, False)
        _supervise(adopt_orphans, LogCap(descriptors[3]))
        os.write(1, ALL_ENDED)
    except Exception as error:
        print(f"the supervisor failed: {error!r}", file=sys.stderr, flush=True)
    finally:
        os._exit(0)


def _main() -> None:
    adopt_orphans, starter = _load_subreaper(), socket.socket(fileno=0)
    signal.signal(signal.SIGCHLD, signal.SIG_IGN)  # So that the system reaps the supervisors.
    while descriptors := socket.recv_fds(starter, 1, _MAX_DESCRIPTORS)[1]:
        if os.fork() == 0:
            _become_supervisor(descriptors, adopt_orphans)
        for descriptor in descriptors:
            os.close(descriptor)
        starter.sendall(b".")


if __name__ == "__main__":
    _main()
    os._exit(0)  # There is nothing to flush, and abreast waits for this as it exits.
