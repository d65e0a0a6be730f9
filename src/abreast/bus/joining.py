"""`abreast join`: an agent that a person starts, outside any run."""

import signal
import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path

from abreast.bus import agents, lifecycle, locks, supervision
from abreast.bus.agents import DEAD, DEFAULT_RUN
from abreast.errors import InvalidInput, StoreUnavailable
from abreast.git import refs, worktrees
from abreast.git.command import ask
from abreast.store import Store


def require_free(store: Store, name: str) -> None:
    with lifecycle.write_after_reaping(store) as tx:
        if (known := agents.find(tx, name)) and known.state != DEAD:
            raise lifecycle.name_taken_error(tx, known)


def branch_of(name: str) -> str:
    return f"abreast/join/{name}"


def own_worktree(repo: Path, name: str) -> Path:
    """Joining again under one name continues on the same branch, in the same worktree if that is there."""
    branch = branch_of(name)
    if refs.tip(repo, branch):
        if existing := worktrees.checked_out(repo).get(branch):
            return existing
        return worktrees.link(repo, name, branch)
    if not (head := ask(repo, "rev-parse", "--verify", "--quiet", "HEAD")):
        raise InvalidInput("--worktree needs a git repository with a commit. Make one, or leave it out.")
    refs.move(repo, branch, to=head, expected=None)
    return worktrees.link(repo, name, branch)


@contextmanager
def joined(
    store: Store, name: str, repo: Path, worktree: Path, task: str, writes: Sequence[str]
) -> Iterator[list[str]]:
    """Keeps the agent and its locks alive for the block, and gives what it had claimed last time."""
    claimed = supervision.register(
        store, run_id=DEFAULT_RUN, agent_id=name, repo=repo, worktree=worktree, task=task, writes=writes
    )
    over = threading.Event()

    def keep_alive() -> None:
        # Signals are for the main thread, which passes them on to the agent.
        signal.pthread_sigmask(signal.SIG_BLOCK, signal.valid_signals())
        while not over.wait(locks.RENEW_SECONDS):
            # The agent has the terminal; during an outage, it is its hook that reports it.
            with suppress(StoreUnavailable):
                supervision.renew(store, [name])

    renewer = threading.Thread(target=keep_alive, daemon=True)
    renewer.start()
    try:
        yield claimed
    finally:
        over.set()
        renewer.join()
        # What cannot be freed now is reaped once this process has gone.
        with suppress(StoreUnavailable):
            supervision.unregister(store, name, "left")


def note_exit(store: Store, agent_id: str, code: int | None) -> None:
    """A joined agent's command has ended. As in a shell, a code above 128 stands for a signal."""
    if code:
        signals = {128 + number: f"killed by {number.name}" for number in signal.Signals}
        with suppress(StoreUnavailable):
            supervision.unregister(store, agent_id, signals.get(code, f"exited with {code}"))
