"""Worktrees that hold nobody's work. The store lists them, so that a crash leaves none behind."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from abreast.git import worktrees
from abreast.runner.engine.owner import OwnedRun


@contextmanager
def worktree(run: OwnedRun, repo: str, name: str, commit: str) -> Iterator[Path]:
    # With the run's id in its name, a path that the store lists can never have become another run's.
    path = worktrees.reserve(Path(repo), f"_{name}-{run.id}")
    try:
        with run.ledger.together():
            run.ledger.update_repo(repo, scratch=(*run.repo(repo).scratch, str(path)))
        worktrees.create(Path(repo), path, commit)
        yield path
    finally:
        _remove(run, repo, str(path))


def remove_leftovers(run: OwnedRun) -> None:
    for repo in run.ledger.state.repos.values():
        for path in repo.scratch:
            _remove(run, repo.repo, path)


def _remove(run: OwnedRun, repo: str, path: str) -> None:
    worktrees.remove(Path(repo), Path(path))
    with run.ledger.together():
        run.ledger.update_repo(
            repo, scratch=tuple(other for other in run.repo(repo).scratch if other != path)
        )
