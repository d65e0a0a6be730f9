"""Whether the process that an agent belongs to is still running."""

import os
import sys


def identity(pid: int) -> str:
    """Distinguishes this process from any other with its id, on any machine. Empty if it is not visible."""
    started = _start_time(pid)
    return f"{_pid_namespace()}|{started}" if started else ""


def is_running(pid: int | None, known_identity: str) -> bool | None:
    """Sends no signal. None if it cannot be known, as from another machine or container."""
    if pid is None or known_identity.rpartition("|")[0] != _pid_namespace():
        return None
    return identity(pid) == known_identity


def _pid_namespace() -> str:
    namespace = os.readlink("/proc/self/ns/pid") if sys.platform == "linux" else ""
    return f"{os.uname().nodename} {os.getuid()} {namespace}"


def _start_time(pid: int) -> str | None:
    if sys.platform != "linux":
        import psutil

        try:
            process = psutil.Process(pid)
            return None if process.status() == psutil.STATUS_ZOMBIE else str(process.create_time())
        except psutil.Error:
            return None
    # psutil is too slow to load in a hook, and its start times move when the wall clock is set.
    try:
        with open(f"/proc/{pid}/stat", "rb") as stat, open("/proc/sys/kernel/random/boot_id") as boot:
            fields = stat.read().rpartition(b")")[2].split()
            return None if fields[0] in (b"Z", b"X") else f"{boot.read().strip()} {int(fields[19])}"
    except (FileNotFoundError, ProcessLookupError, PermissionError):
        return None
