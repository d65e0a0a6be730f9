"""A small process between abreast and one command, which ends all that the command started.

It reads its order from stdin and then watches that pipe. The pipe closes when abreast wants the job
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
_MOST_DESCRIPTORS = 64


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


def _way_to_adopt_orphans() -> Callable[[], bool]:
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


def _wait(pid: int, wakeups: int) -> int | None:
    """The command's exit code, or None when it is to be stopped."""
    codes: dict[int, int] = {}
    while _reap(codes) and pid not in codes:
        ready = select.select([0, wakeups], [], [])[0]
        if 0 in ready or signal.SIGTERM in os.read(wakeups, 1024):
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


def _supervise(adopt_orphans: Callable[[], bool]) -> None:
    with open(0, "rb", closefd=False) as orders:
        argv, env, folder, stdin, receipt, import_path = marshal.load(orders)
    adopts = adopt_orphans()
    wakeups, wake = os.pipe()
    os.set_blocking(wake, False)
    signal.set_wakeup_fd(wake)
    for number in (signal.SIGCHLD, signal.SIGTERM):
        signal.signal(number, lambda *_: None)

    pid = _start(argv, env, folder, stdin)
    code = _wait(pid, wakeups)
    if _reap({}) or not adopts:
        sys.path += [entry for entry in import_path if os.path.isabs(entry)]
        import psutil

        session_lives = not adopts

        def find() -> list[psutil.Process]:
            nonlocal session_lives
            _reap({})
            # macOS hides the environment of its own shells, and with it our mark.
            members = _in_session(pid) if session_lives else []
            children = psutil.Process().children(recursive=True)
            session_lives = session_lives and bool(members or children)
            return children + members + ([] if adopts else marked(env[MARK]))

        end_all(find)
    if code is not None:
        with open(receipt, "w") as file:
            file.write(str(code))


def _become_supervisor(descriptors: list[int], adopt_orphans: Callable[[], bool]) -> None:
    """The descriptors are its stdin, stdout and stderr, and then locks to hold for as long as it lives."""
    try:
        os.setsid()
        for target, descriptor in enumerate(descriptors[:3]):
            os.dup2(descriptor, target)
            os.close(descriptor)
        for lock in descriptors[3:]:
            os.set_inheritable(lock, False)
        _supervise(adopt_orphans)
        os.write(1, ALL_ENDED)
    except Exception as error:
        print(f"the supervisor failed: {error!r}", file=sys.stderr, flush=True)
    finally:
        os._exit(0)


def _main() -> None:
    adopt_orphans, starter = _way_to_adopt_orphans(), socket.socket(fileno=0)
    signal.signal(signal.SIGCHLD, signal.SIG_IGN)  # So that the system reaps the supervisors.
    while descriptors := socket.recv_fds(starter, 1, _MOST_DESCRIPTORS)[1]:
        if os.fork() == 0:
            _become_supervisor(descriptors, adopt_orphans)
        for descriptor in descriptors:
            os.close(descriptor)
        starter.sendall(b".")


if __name__ == "__main__":
    _main()
    os._exit(0)  # There is nothing to flush, and abreast waits for this as it exits.
