"""Handles the calls that any job may make to its runner. A worker can call each public method."""

import os
import threading
from collections.abc import Callable
from pathlib import Path, PurePosixPath
from typing import IO, Any

from abreast.agents.result import Progress
from abreast.bus.worktree import Reported
from abreast.errors import AbreastError
from abreast.git.command import git_folder
from abreast.process.supervisor import KEPT_BYTES
from abreast.runner.cluster import archives, packs
from abreast.runner.cluster.payload import SourceRepo
from abreast.runner.cluster.protocol import JobSpec
from abreast.runner.execution import hidden_folder
from abreast.runner.execution.executor import GateSpec
from abreast.runner.execution.host import Host
from abreast.runner.state import events as ev
from abreast.text import one_line

Bus = Callable[[str | None, str, list[Any], threading.Event, Reported], object]
"""Carries out a call to the gateway, for this agent or for none."""


class Handler:
    def __init__(self, host: Host, bus: Bus, source: SourceRepo | None, job_spec: JobSpec | None) -> None:
        self.worker = ""
        self._host, self._bus, self._source, self._job_spec = host, bus, source, job_spec
        self._progress = Progress()

    def job_spec(self) -> JobSpec | None:
        return self._job_spec

    def pack(self, into: IO[bytes], wanted: list[str], known: list[str]) -> None:
        packs.write(self._repo, wanted, known, into)

    def submodule_pack(self, into: IO[bytes], name: str, wanted: list[str], known: list[str]) -> None:
        assert self._source
        self._source.pack_submodule(name, wanted, known, into)

    def lfs_objects(self, into: IO[bytes], names: list[str]) -> None:
        assert self._job_spec and self._job_spec.repository
        archives.write_lfs(
            git_folder(self._repo), set(self._job_spec.repository.lfs_objects) & set(names), into
        )

    def copies(self, into: IO[bytes]) -> None:
        assert self._job_spec and self._job_spec.repository
        archives.write(self._repo, self._job_spec.repository.copies, into)

    def hidden_folder(self, into: IO[bytes], folder: str) -> None:
        spec = self._job_spec and self._job_spec.spec
        steps = (*spec.earlier, spec.gate) if isinstance(spec, GateSpec) else ()
        if folder not in [step.hidden for step in steps]:
            raise AbreastError(f"The worker {self.worker} asked for hidden tests that its job does not run.")
        real = Path(os.path.realpath(hidden_folder.existing(folder)))
        archives.write(real, sorted(os.listdir(real)), into, hidden_folder.LEFT_OUT)

    def receive_pack(self, pack: IO[bytes]) -> None:
        packs.read(self._repo, pack)

    def receive_lfs(self, tar_file: IO[bytes]) -> None:
        archives.read_lfs(tar_file, git_folder(self._repo))

    def record(self, happened: list[ev.Event]) -> None:
        """Only events that inform. The runner itself records those that change a unit's state."""
        self._host.sink.record(
            *(e for e in happened if isinstance(e, ev.Warned | ev.Noticed | ev.CheckStarted))
        )

    def logs(self, pieces: list[tuple[str, int, bytes]], progress: Progress) -> None:
        for name, offset, data in pieces:
            *folders, last = parts = PurePosixPath(name).parts
            if parts[0] not in ("checks", "units") or ".." in parts or not last.endswith((".log", ".md")):
                raise AbreastError(f"The worker {self.worker} sent a log named {one_line(name, 200)}.")
            with open(
                os.open(self._host.folder(*folders) / last, os.O_WRONLY | os.O_CREAT, 0o600), "wb"
            ) as file:
                file.seek(offset)
                file.write(data)
                if offset == KEPT_BYTES:  # The worker sends the rest anew once it has cut the log.
                    file.truncate()
        self._progress = progress

    def bus(
        self, is_agent: bool, method: str, arguments: list[Any], files: Reported, cancelled: threading.Event
    ) -> object:
        agent_id = self._job_spec.agent_id if self._job_spec and is_agent else None
        return self._bus(agent_id, method, arguments, cancelled, files)

    @property
    def _repo(self) -> Path:
        assert self._source
        return self._source.path
