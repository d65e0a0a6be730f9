"""Where a worker keeps things. Several workers may share a home, so a lock says which folder is in use."""

import itertools
import os
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import NamedTuple

from abreast import flock
from abreast.files import delete_folder
from abreast.store.location import state_folder


def root() -> Path:
    return Path(os.path.realpath(state_folder(None)), "worker")


def of_run(run: str) -> Path:
    return root() / "trees" / run


class JobFolder(NamedTuple):
    """The folders of one job, or of one lane's gates."""

    run: str
    name: str

    @property
    def files(self) -> Path:
        """Used in place of the run's folder. The sandbox hides all of `runs` if there are hidden gates."""
        return root() / "runs" / f"{self.run}.{self.name}"

    @property
    def repo(self) -> Path:
        return of_run(self.run) / self.name

    @property
    def job(self) -> str:
        """The job's id. Empty after `keep`, so that the folder is not collected."""
        with suppress(OSError):
            return (self.files / "job").read_text()
        return ""

    @property
    def lock(self) -> Path:
        return self.files / "lock"

    def note_worktree(self, path: str) -> None:
        """Worktrees are outside these folders, so `remove` needs a list of them."""
        with (self.files / "worktrees").open("a") as file:
            print(path, file=file)

    def keep(self) -> None:
        """Leaves the folders for a person, since they hold work that could not be sent."""
        (self.files / "job").unlink()

    def remove(self) -> None:
        listed = self.files / "worktrees"
        for path in map(Path, listed.read_text().splitlines() if listed.exists() else ()):
            with suppress(OSError):
                # Another job may have reused the path.
                if os.fsencode(f"{self.repo}/") in (path / ".git").read_bytes():
                    delete_folder(path)
        delete_folder(self.repo)
        delete_folder(self.files)


@contextmanager
def create(run: str, name: str, job: str, *, inherited: bool) -> Iterator[JobFolder]:
    """Locked during the block. With `inherited`, also until every process of the job has ended."""
    with ExitStack() as stack:
        with flock.held(root() / "folders.lock"):
            free = (JobFolder(run, f"{name}-{number}") for number in itertools.count(1))
            job_folder = next(
                job_folder
                for job_folder in free
                if not (job_folder.files.exists() or job_folder.repo.exists())
            )
            stack.enter_context(flock.held(job_folder.lock, inherited=inherited))
            (job_folder.files / "job").write_text(job)
            job_folder.repo.mkdir(mode=0o700, parents=True)
        yield job_folder


def job_folders(run: str) -> list[JobFolder]:
    return [JobFolder(run, path.name[len(run) + 1 :]) for path in root().glob(f"runs/{run}.*")]


def remove_run(run: str) -> None:
    """The copied files are removed even if job folders remain, since they may hold secrets."""
    with flock.held(root() / "folders.lock"):
        for folder in of_run(run).glob(".copies-*"):
            delete_folder(folder)
        if not job_folders(run):
            delete_folder(of_run(run))
