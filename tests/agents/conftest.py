import itertools

import pytest

from abreast.agents.protocol import Task
from abreast.bus import supervision
from abreast.store import open_store
from support.repos import git, make_repo


@pytest.fixture
def awkward(tmp_path):
    """A folder whose name would break a command that is quoted carelessly."""
    return tmp_path / "l'été 2"


@pytest.fixture
def worktree(awkward):
    repo = make_repo(awkward / "repo")
    git(repo, "worktree", "add", "-qb", "unit", awkward / "worktree")
    return awkward / "worktree"


@pytest.fixture
def bus_store(awkward, worktree):
    store = open_store(str(awkward / "bus.db"))
    supervision.register(
        store,
        run_id="c",
        agent_id="unit",
        repo=awkward / "repo",
        worktree=worktree,
        task="Work",
        writes=["src"],
    )
    yield store
    store.close()


@pytest.fixture
def make_task(awkward):
    numbers = itertools.count()

    def make(folder, env, prompt="Do the work.", timeout=150, **options):
        scratch = awkward / f"attempt-{next(numbers)}"
        return Task(prompt=prompt, folder=folder, scratch=scratch, env=env, timeout=timeout, **options)

    return make
