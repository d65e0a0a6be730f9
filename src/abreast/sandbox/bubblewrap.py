"""Finds out whether bubblewrap works here, and turns a policy into its command line."""

import os
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Iterator, Mapping
from contextlib import suppress
from pathlib import Path

from msgspec import Struct

from abreast.errors import AbreastError
from abreast.sandbox.policy import Policy
from abreast.text import one_line

_MAX_ARGUMENTS = 8_000  # bubblewrap takes 9,000, the command's own included.
_APPARMOR_SWITCH = Path("/proc/sys/kernel/apparmor_restrict_unprivileged_userns")
_OWN_PROCESSES = ("--unshare-pid", "--proc", "/proc")
_INSTALL = "Install it, as with `sudo apt install bubblewrap` or `sudo dnf install bubblewrap`."


class Support(Struct, frozen=True):
    program: str | None = None
    """None where there is no sandbox."""
    version: str = ""
    overlays: bool = False
    problem: str = ""
    """Why there is no sandbox."""
    advice: str = ""
    """How to get one."""
    hides_processes: bool = False
    """A container that masks parts of /proc forbids mounting a new one."""


def detect(env: Mapping[str, str] = os.environ) -> Support:
    """Tries it, since a system may have the program and forbid what it does."""
    if sys.platform != "linux":
        advice = "To have one, run abreast in a Linux virtual machine."
        return Support(problem="The sandbox needs bubblewrap, which runs only on Linux.", advice=advice)
    if not (found := shutil.which("bwrap", path=env.get("PATH"))):
        return Support(problem="bubblewrap is not installed.", advice=_INSTALL)
    program = os.path.abspath(found)
    works, said = _try(program, "--ro-bind", "/", "/", "/bin/sh", "-c", ":")
    if not works:
        return Support(problem=f"bubblewrap cannot run here ({one_line(said)}).", advice=_how_to_allow())
    with tempfile.TemporaryDirectory() as folder:
        overlay = ("--overlay-src", folder, "--tmp-overlay", folder)
        overlays, _ = _try(program, "--ro-bind", "/", "/", *overlay, "/bin/sh", "-c", ":")
    hides, _ = _try(program, "--ro-bind", "/", "/", *_OWN_PROCESSES, "/bin/sh", "-c", ":")
    version = _try(program, "--version")[1].rpartition(" ")[2]
    return Support(program, version, overlays, hides_processes=hides)


def _try(*argv: str) -> tuple[bool, str]:
    try:
        done = subprocess.run(
            argv, stdin=subprocess.DEVNULL, capture_output=True, text=True, errors="replace", timeout=30
        )
    except (OSError, subprocess.TimeoutExpired) as error:
        return False, str(error)
    return done.returncode == 0, (done.stderr or done.stdout).strip()


def _how_to_allow() -> str:
    if os.path.exists("/.dockerenv") or os.path.exists("/run/.containerenv"):
        return (
            "A container forbids it by default. Start the container with `--security-opt seccomp=unconfined"
            " --security-opt apparmor=unconfined`, and run abreast there as a user other than root."
        )
    with suppress(OSError):
        if _APPARMOR_SWITCH.read_text().strip() == "1":
            return (
                "AppArmor forbids it, as on Ubuntu 24.04. Write `abi <abi/4.0>, profile bwrap /usr/bin/bwrap"
                " flags=(unconfined) { userns, }` to /etc/apparmor.d/bwrap, and run"
                " `sudo apparmor_parser -r /etc/apparmor.d/bwrap`."
            )
    return (
        "It needs user namespaces. See that the sysctl settings user.max_user_namespaces and"
        " kernel.unprivileged_userns_clone are not 0."
    )


def wrapper(support: Support, policy: Policy, env: Mapping[str, str]) -> tuple[str, ...]:
    """What to put before a command that will run with `env`. It makes the folders that the policy needs."""
    if not support.program:
        raise AbreastError(f"There is no sandbox. {support.problem} {support.advice}", code="no_sandbox")
    # No --die-with-parent, which would skip the grace period.
    argv = [support.program]
    if policy.mode == "auto":
        argv += ["--dev-bind", "/", "/"]
    else:
        # An agent's own sandbox, inside this one, writes to /proc.
        argv += ["--ro-bind", "/", "/", "--dev-bind", "/dev", "/dev", "--bind", "/proc", "/proc"]
        argv += _private_tmp(policy, env)
    # Only if asked, since tools outside, and their lock files, know a process by its usual id.
    if policy.hides_processes and support.hides_processes:
        argv += _OWN_PROCESSES
    for _, options in sorted(_mounts(policy), key=lambda mount: len(Path(mount[0]).parts)):
        argv += options
    # Last, since a path inside a hidden folder needs its mount point made there.
    for folder in filter(os.path.isdir, _real(policy.hidden)):
        argv += ["--remount-ro", folder]
    if len(argv) > _MAX_ARGUMENTS:
        raise AbreastError("The sandbox would need more mounts than bubblewrap takes.", code="no_sandbox")
    return (*argv, "--chdir", policy.folder, "--")


def _mounts(policy: Policy) -> Iterator[tuple[str, list[str]]]:
    for path in _real(policy.read_only):
        yield path, ["--ro-bind-try", path, path]
    for mount in policy.mounts:
        if mount.writes == "discard":
            yield mount.target, ["--overlay-src", mount.source, "--tmp-overlay", mount.target]
        else:
            option = "--bind-try" if mount.writes == "allow" else "--ro-bind-try"
            yield mount.target, [option, mount.source, mount.target]
    for path in _real(policy.writable):
        with suppress(OSError):
            os.makedirs(path, mode=0o700)
        yield path, ["--dev-bind-try", path, path]
    for path in filter(os.path.exists, _real(policy.hidden)):
        if not os.path.isdir(path):
            yield path, ["--ro-bind", os.devnull, path]
            continue
        links = [link for link in Path(path).iterdir() if link.is_symlink()]
        yield (
            path,
            ["--tmpfs", path, *(w for link in links for w in ("--symlink", os.readlink(link), str(link)))],
        )


def _private_tmp(policy: Policy, env: Mapping[str, str]) -> list[str]:
    """Many tools ignore TMPDIR, so /tmp itself is replaced. What we know is needed there stays readable."""
    if policy.temporary:
        os.makedirs(policy.temporary, mode=0o700, exist_ok=True)
    argv = ["--bind", policy.temporary, "/tmp"] if policy.temporary else ["--tmpfs", "/tmp"]
    needed = [policy.folder, *policy.read_only, *policy.writable, sys.prefix, sys.base_prefix, __file__]
    needed += filter(os.path.isabs, [env.get("HOME", ""), *env.get("PATH", "").split(os.pathsep)])
    inside = [Path(path) for path in (*needed, *_real(tuple(needed))) if path.startswith("/tmp/")]
    for top in sorted({str(Path(*path.parts[:3])) for path in inside} - {"/tmp"}):
        argv += ["--ro-bind-try", top, top]
    return [*argv, "--setenv", "TMPDIR", "/tmp"]


def _real(paths: tuple[str, ...]) -> list[str]:
    """bubblewrap cannot mount on a path that goes through an absolute link."""
    return list(dict.fromkeys(map(os.path.realpath, paths)))
