"""Runs the command of `abreast with`, and ends it if its grant is lost or this process is killed.

Unlike a unit's job, it shares our terminal, streams and process group, as it would under flock(1).
"""

import errno
import os
import secrets
import shutil
import signal
import subprocess
import sys
import threading
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress

import psutil

from abreast.errors import AbreastError
from abreast.process.supervisor import end_all, marked

FORWARDED = {signal.SIGHUP, signal.SIGINT, signal.SIGQUIT, signal.SIGTERM, signal.SIGUSR1, signal.SIGUSR2}
_WATCHED = {*FORWARDED, signal.SIGCHLD}
_SI_KERNEL = 0x80
# It reads the child's pid. If the pipe closes before a second line, we were killed.
_WATCHDOG = 'read -r child; ! read -r ended && exec "$@" $child'
_MARK = "ABREAST_WITH"
"""An environment variable by which the watchdog finds the command, if we died before sending its pid."""


def require_program(program: str) -> None:
    if shutil.which(program):
        return
    if os.sep in program and os.path.exists(program):
        raise _cannot_start(program, "it is not executable", 126)
    raise _cannot_start(program, "no such program. For a line of shell, write: -- sh -c 'LINE'", 127)


def _cannot_start(program: str, cause: str, exit_code: int) -> AbreastError:
    error = AbreastError(f"Cannot run {program}: {cause}.")
    error.exit_code = exit_code
    return error


def wake() -> None:
    """Make `run` ask `should_stop` now. For any thread."""
    signal.pthread_kill(threading.main_thread().ident or 0, signal.SIGCHLD)


def run(argv: Sequence[str], env: Mapping[str, str], should_stop: Callable[[], bool]) -> int | None:
    """The exit code as a shell gives it, or None if the command was stopped or never started.

    For the main thread of a process that will exit next: signals stay blocked, so none cuts a release short.
    """
    signal.pthread_sigmask(signal.SIG_BLOCK, _WATCHED)
    for number in _WATCHED:
        # A handler is not inherited. Leave alone what nohup(1) has made the command ignore.
        if number == signal.SIGCHLD or signal.getsignal(number) != signal.SIG_IGN:
            signal.signal(number, lambda *_: None)
    if should_stop():
        return None
    mark = secrets.token_hex(12)
    with _watchdog(mark) as watch:
        child = psutil.Process(_spawn(argv, {**env, _MARK: mark}))
        watch(child)
        while not (ended := os.waitpid(child.pid, os.WNOHANG))[0]:
            if should_stop():
                _terminate_tree(child)
                return None
            if forwarded := _next_signal():
                os.kill(child.pid, forwarded)
    code = os.waitstatus_to_exitcode(ended[1])
    return code if code >= 0 else 128 - code


def _spawn(argv: Sequence[str], env: Mapping[str, str]) -> int:
    ignored_by_python = (signal.SIGPIPE, signal.SIGXFSZ)
    try:
        return os.posix_spawnp(argv[0], list(argv), env, setsigmask=(), setsigdef=ignored_by_python)
    except OSError as error:
        if error.errno == errno.ENOEXEC and argv[0] != "/bin/sh":
            # A script without `#!`, which execvp(3) would hand to the shell.
            return _spawn(["/bin/sh", shutil.which(argv[0]) or argv[0], *argv[1:]], env)
        raise _cannot_start(argv[0], str(error.strerror), 126) from None


def _next_signal() -> int | None:
    """Wait for a signal, and return it if the command should get it from us."""
    if sys.platform == "darwin":
        number, from_terminal = int(signal.sigwait(_WATCHED)), False
    else:
        info = signal.sigwaitinfo(_WATCHED)
        number, from_terminal = info.si_signo, info.si_code == _SI_KERNEL
    # The terminal sent Ctrl-C to the command too, and many programs take a second one as "quit at once".
    has_it_already = from_terminal and number in (signal.SIGINT, signal.SIGQUIT)
    return None if has_it_already or number == signal.SIGCHLD else number


@contextmanager
def _watchdog(mark: str) -> Iterator[Callable[[psutil.Process], object]]:
    command = ["/bin/sh", "-c", _WATCHDOG, "abreast-watchdog", sys.executable, "-P", "-m", __name__, mark]
    with subprocess.Popen(
        command, bufsize=0, stdin=subprocess.PIPE, stdout=subprocess.DEVNULL, start_new_session=True
    ) as watchdog:

        def tell(line: str) -> None:
            assert watchdog.stdin
            with suppress(BrokenPipeError):
                watchdog.stdin.write(f"{line}\n".encode())

        yield lambda child: tell(f"{child.pid} {child.create_time()}")
        tell("ended")


def _terminate_tree(child: psutil.Process) -> None:
    tree = {child}

    def living() -> list[psutil.Process]:
        # Remembered, since a process whose parent has ended is no longer found below the child.
        left = [process for process in tree if _is_alive(process)]
        for process in left:
            with suppress(psutil.Error):
                if process.parent() not in left:
                    tree.update(process.children(recursive=True))
        return [process for process in tree if _is_alive(process)]

    end_all(living)


def _is_alive(process: psutil.Process) -> bool:
    with suppress(psutil.Error):
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    return False


def _terminate_orphan(mark: str, pid: str = "", started: str = "") -> None:
    if not pid:
        end_all(lambda: marked(mark, _MARK))
        return
    with suppress(psutil.NoSuchProcess):
        orphan = psutil.Process(int(pid))
        # Start times count from the time of boot, which moves a little whenever the clock is adjusted.
        if abs(orphan.create_time() - float(started)) < 2:
            _terminate_tree(orphan)


if __name__ == "__main__":
    _terminate_orphan(*sys.argv[1:])
