"""All that differs between the built-in CLIs: how each is started, and what its output means."""

import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from abreast.agents.events import Event
from abreast.agents.protocol import Task
from abreast.text import one_line

# Never an option, nor Gemini CLI's `latest` or a place in its list.
SESSION_ID = re.compile(r"[A-Za-z0-9][\w-]{15,127}", re.ASCII)


class SessionLost(Exception):
    """A conversation cannot be continued. The message says why."""


@dataclass(frozen=True)
class Launch:
    arguments: Sequence[str]
    env: Mapping[str, str] = field(default_factory=dict)
    """Added to the environment."""
    warnings: Sequence[str] = ()


@dataclass(frozen=True, kw_only=True)
class Adapter:
    program: str
    title: str
    package: str
    """On npm."""
    oldest: tuple[int, int, int]
    lacked: str
    """What the adapter uses that every release before `oldest` is known to lack."""
    first_unsupported: int | None = None
    """The major version from which the CLI's options are known to differ."""
    login: str
    """How a person logs in, as an instruction."""
    login_exit_code: int | None = None
    login_advice: Callable[[Mapping[str, str]], str | None] = lambda env: None
    """What is likely to go wrong with the login that this environment uses."""
    limitations: Sequence[str] = ()
    unwritable: Sequence[str] = ()
    """Patterns for the paths that the CLI never writes without a person's approval."""
    result_tool: str | None = None
    """The tool that takes the result. Without one, the result is the last message."""

    headless: Callable[[Task, str | None, Sequence[str]], Launch]
    """For a task, the plan's model for it and the user's own arguments. The prompt comes on stdin."""
    interactive: Callable[[Sequence[str], Path, Mapping[str, str]], Launch]
    """For the user's own arguments, a scratch folder and the environment."""
    reopen: Callable[[str, Path, Mapping[str, str]], Launch]
    """What puts a person in a session, given a scratch folder and the environment."""
    session_name: Callable[[Task, str], str] = lambda task, session_id: session_id
    """The CLI's id for a session, followed by `:` and whatever else it takes to find it again."""
    events: Callable[[object], Iterator[Event]]
    """What one line of output says, given as JSON, or as text if it is none. It may be anything at all."""
    tidy: Callable[[Task], None] | None = None
    """Removes what the CLI itself left behind, such as files that would count as the unit's change."""

    def cannot_write(self, path: str) -> str:
        return (
            f"{self.title} cannot write {one_line(path)} without a person's approval. "
            "Make that change by hand, in a `run` unit, or with another `agent`."
        )
