"""All that differs between the built-in CLIs: how each is started, and what its output means."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from abreast.agents.events import Event
from abreast.agents.protocol import Task


@dataclass(frozen=True)
class Launch:
    arguments: Sequence[str]
    env: Mapping[str, str] = field(default_factory=dict)
    """Added to the environment."""


@dataclass(frozen=True, kw_only=True)
class Adapter:
    program: str
    title: str
    package: str
    """On npm."""
    oldest: tuple[int, int, int]
    lacked: str
    """What the adapter uses that every release before `oldest` is known to lack."""
    login: str
    """How a person logs in, as an instruction."""
    tiers: Mapping[str, str] = field(default_factory=dict)
    """A tier without a model here gets the user's own default."""
    limitations: Sequence[str] = ()
    result_tool: str | None = None
    """The tool that takes the result. Without one, the result is the last message."""

    headless: Callable[[Task, str | None, Sequence[str]], Launch]
    """For a task, its model and the user's own arguments. The prompt comes on stdin."""
    interactive: Callable[[Sequence[str], Path, Mapping[str, str]], Launch]
    """For the user's own arguments, a scratch folder and the environment."""
    events: Callable[[object], Iterator[Event]]
    """What one line of output says, given as JSON, or as text if it is none. It may be anything at all."""
    tidy: Callable[[Task], None] | None = None
    """Undoes what the CLI itself did to the task's folder, which would count as the unit's change."""
