"""Runs a forge's program: without a terminal, a shell or a repository, and within limits."""

import os
import shutil
import signal
import subprocess
import time
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from tempfile import TemporaryDirectory, TemporaryFile
from typing import IO, NamedTuple

from abreast.forge.interface import ForgeError
from abreast.git.command import clean_environment

TIMEOUT_SECONDS = 60.0
MAX_BYTES = 32_000_000
_QUIET = {
    "GH_NO_UPDATE_NOTIFIER": "1",
    "GH_PROMPT_DISABLED": "1",
    "GLAB_CHECK_UPDATE": "false",
    "NO_COLOR": "1",
}
# These would colour or page the answer, or log the request.
_NOISY = ("CLICOLOR_FORCE", "DEBUG", "GH_DEBUG", "GH_FORCE_TTY", "GLAB_DEBUG", "GLAB_DEBUG_HTTP")


class Output(NamedTuple):
    code: int
    stdout: str
    stderr: str


def is_installed(program: str) -> bool:
    return shutil.which(program) is not None


def login_command(program: str, host: str) -> str:
    return "tea login add" if program == "tea" else f"{program} auth login --hostname {host}"


def run(
    program: str,
    arguments: Sequence[str],
    *,
    env: Mapping[str, str] | None = None,
    files: Mapping[str, str] | None = None,
) -> Output:
    """Run it in a private folder with only `files`, so that no checkout changes where a request goes."""
    if not (path := shutil.which(program)):
        raise ForgeError(f"`{program}` is not on the PATH. Install it and log in, then try again.")
    inherited = {name: value for name, value in clean_environment().items() if name not in _NOISY}
    with TemporaryDirectory(prefix="abreast-") as folder, TemporaryFile() as out, TemporaryFile() as errors:
        for name, text in (files or {}).items():
            Path(folder, name).write_bytes(text.encode(errors="replace"))
        no_repository = {"GIT_CEILING_DIRECTORIES": os.path.dirname(folder), "PWD": folder}
        try:
            child = subprocess.Popen(
                [os.path.abspath(path), *arguments],
                cwd=folder,
                env={**inherited, **_QUIET, **no_repository, **(env or {})},
                stdin=subprocess.DEVNULL,
                stdout=out,
                stderr=errors,
                start_new_session=True,
            )
        except OSError as error:
            raise ForgeError(f"{path} does not start: {error.strerror}. Install it again.") from None
        try:
            _wait(child, program, (out, errors))
        finally:
            # Until it has been waited for, its id names no other group.
            if child.returncode is None:
                with suppress(ProcessLookupError, PermissionError):
                    os.killpg(child.pid, signal.SIGKILL)
                child.wait()
        return Output(child.returncode, _read(out), _read(errors))


def _wait(child: subprocess.Popen[bytes], program: str, outputs: Sequence[IO[bytes]]) -> None:
    deadline = time.monotonic() + TIMEOUT_SECONDS
    while child.returncode is None:
        if time.monotonic() > deadline:
            raise ForgeError(
                f"`{program}` gave no answer in {TIMEOUT_SECONDS:g} s, and was stopped. Check the network,"
                " and that it is not waiting for a locked keyring. Then try again."
            )
        with suppress(subprocess.TimeoutExpired):
            child.wait(0.05)
        if sum(os.fstat(file.fileno()).st_size for file in outputs) > MAX_BYTES:
            raise ForgeError(
                f"`{program}` printed more than {MAX_BYTES // 1_000_000} MB, which abreast does not read."
                " Use the forge's web pages for this."
            )


def _read(file: IO[bytes]) -> str:
    file.seek(0)
    return file.read(MAX_BYTES).decode(errors="replace")
