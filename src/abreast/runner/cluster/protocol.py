"""What passes between a job on a worker and its runner. Both have the same version of abreast."""

import hashlib
import sys
from typing import Any, Literal, NamedTuple

from msgspec import Struct

from abreast.agents.protocol import AgentSettings
from abreast.agents.result import Outcome
from abreast.plan.model import Plan, Sandbox
from abreast.runner.execution.commands import Command
from abreast.runner.execution.executor import AttemptSpec, GateSpec, SaveResult
from abreast.runner.state.events import Event, Saved
from abreast.runner.state.records import Candidate

HEARTBEAT_SECONDS = 0.5
LEASE_SECONDS = 15
"""A job ends this long after it sent the last beat that was answered."""
TIMEOUT_SECONDS = 22
"""The runner gives a job up after this. By then its lease has run out, and its processes have ended."""
CHUNK_BYTES = 2 * 2**20
RESOURCE = "abreast"
"""With this Dask resource, a worker declares its places."""

Kind = Literal["attempt", "setup", "throwaway", "verify", "regenerate"]


class Call(NamedTuple):
    job: str
    instance: str
    """Dask may run a task again by itself. Only the first instance that calls is ever answered."""
    number: int
    method: str
    arguments: tuple[Any, ...] = ()


class Answer(NamedTuple):
    instance: str
    number: int
    kind: Literal["value", "chunk", "last_chunk", "error", "dropped"]
    value: Any = None


class Repository(Struct, frozen=True, kw_only=True):
    """What a job needs of the user's repository. The worker asks for whatever of it is not there."""

    path: str
    key: str
    """Names the worker's copy, which later runs use too."""
    is_sha256: bool
    objects: tuple[str, ...]
    refs: dict[str, str]
    files: dict[str, bytes]
    """Of the git folder."""
    settings: dict[str, str]
    lfs_objects: tuple[str, ...] = ()
    """LFS objects."""
    submodules: dict[str, tuple[str, ...]] = {}
    """By a submodule's name, the commits that it is pinned to."""
    shallow_submodules: tuple[str, ...] = ()
    copies: tuple[str, ...] = ()
    copies_digest: str = ""


class JobSpec(Struct, frozen=True, kw_only=True):
    kind: Kind
    run: str
    folder: str
    """The run's, on the runner's machine. Results name their logs there."""
    plan: Plan
    sandbox: Sandbox
    repository: Repository | None
    spec: AttemptSpec | GateSpec
    lane_tree: str = ""
    """Gates with the same one share a tree."""
    throwaway: tuple[str, str, float | None] = ("", "", None)
    """Its role, prompt and budget."""


class Work(Struct, frozen=True):
    """A unit's work as it is on the worker. Its objects have been sent."""

    candidate: Candidate
    refs: dict[str, str] = {}
    """Those that were made beside the unit's branch."""
    events: tuple[Event, ...] = ()
    is_edited: bool = False
    saved: SaveResult = SaveResult()


class Probe(Struct, frozen=True):
    """What a worker is asked before it gets work."""

    agents: tuple[AgentSettings, ...] = ()
    commands: dict[str, list[str]] = {}
    """By the path of a checkout, which a worker on the same machine can see."""
    run: str = ""


class Capabilities(Struct, frozen=True, kw_only=True):
    problem: str = ""
    """Why it can do nothing at all."""
    versions: str = ""
    git: str = ""
    has_lfs: bool = False
    sandbox: str = ""
    why_no_sandbox: str = ""
    agents: dict[str, str] = {}
    """Why each can't start, or nothing if it can."""
    leftovers: tuple[str, ...] = ()
    """The run's jobs that have a folder there."""


def schema_hash() -> str:
    """Two builds with one version number may differ in the fields of what they send."""
    kinds = (Plan, AgentSettings, Outcome, AttemptSpec, Command, Saved, Candidate, JobSpec)
    classes = (kind for each in kinds for kind in vars(sys.modules[each.__module__]).values())
    fields = {
        f"{kind.__name__}{names}"
        for kind in classes
        if isinstance(kind, type) and kind.__module__.startswith("abreast.")
        if (names := getattr(kind, "__struct_fields__", None) or getattr(kind, "_fields", None))
    }
    return hashlib.sha256(" ".join(sorted(fields)).encode()).hexdigest()


class ConnectionLost(Exception):
    """The other side is silent, or has given this job up."""
