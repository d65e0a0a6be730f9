"""The gateway on a worker. It forwards each call to the runner, with the git status of the files here."""

import os
import threading
from typing import Any

from abreast.bus import worktree
from abreast.bus.agents import Agent
from abreast.errors import StoreUnavailable
from abreast.gateway import Listener
from abreast.runner.cluster.protocol import ConnectionLost
from abreast.runner.cluster.worker.channel import Channel


class Relay(Listener):
    def __init__(self, channel: Channel) -> None:
        super().__init__()
        self.channel = channel
        self.agent: Agent | None = None
        """With the paths that it has here. Set once its worktree is ready."""
        self._edited: set[str] = set()

    def perform(
        self, agent_id: str | None, method: str, arguments: list[Any], cancelled: threading.Event
    ) -> object:
        files = self._files(self.agent, method, arguments) if self.agent and agent_id else worktree.Reported()
        try:
            return self.channel.call("bus", bool(agent_id), method, arguments, files, cancelled=cancelled)
        except ConnectionLost:
            raise StoreUnavailable(
                "This worker has lost its runner, so the attempt is about to end."
            ) from None

    def _files(self, agent: Agent, method: str, arguments: list[Any]) -> worktree.Reported:
        match method, arguments:
            case "before_edit", [_, list(targets), _]:
                inside = [path for path in targets if str(path).startswith(f"{agent.worktree}/")]
                paths = [os.path.relpath(path, agent.worktree) for path in inside]
                self._edited.update(paths)
                ignored = worktree.ignored(agent, list(self._edited)) if paths else set()
                return worktree.Reported(frozenset(ignored), frozenset(worktree.tracked(agent, paths)))
            case "manta", _ if agent.overlap == "lock":
                return worktree.Reported(changed=tuple(worktree.changed(agent)))
        return worktree.Reported()
