"""What the runner asks of an agent, and what it gets back."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from msgspec import Struct, field

from abreast.agents.result import Usage

Tier = Literal["write", "mechanical", "critic"]
_NO_USAGE = Usage()


class AgentSettings(Struct, frozen=True):
    name: str
    command: str | None = None
    """A shell command, for a custom agent."""
    args: tuple[str, ...] = ()
    tiers: dict[str, str] = field(default_factory=dict)


@dataclass(frozen=True, kw_only=True)
class Task:
    prompt: str
    """For a `run` unit, its command."""
    folder: Path
    """Where the agent works."""
    scratch: Path
    """A folder of this attempt alone, outside any worktree."""
    env: Mapping[str, str]
    """The whole environment, with the ABREAST_ variables but for ABREAST_RESULT."""
    timeout: float
    git_folder: Path | None = None
    """The private git folder of `folder`, if it has one. Git needs to write there."""
    read_only: bool = False
    on_bus: bool = False
    tier: Tier = "write"
    model: str | None = None
    budget_usd: float | None = None
    session: str | None = None
    """The conversation to continue, with `prompt` as its next message. Only one `on_bus` is kept."""
    session_usage: Usage = _NO_USAGE
    """What the session's earlier attempts were counted as using. An outcome holds its own usage alone."""
    wrapper: tuple[str, ...] = ()
    """What the agent runs inside, such as a sandbox. It must let `scratch` be written."""

    @property
    def log(self) -> Path:
        return self.scratch / "output.log"

    @property
    def prompt_file(self) -> Path:
        return self.scratch / "prompt.md"

    @property
    def result_file(self) -> Path:
        return self.scratch / "result.json"
