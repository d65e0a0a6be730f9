"""The messages between a job on a worker and its runner, and their time limits. Both run the same build."""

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
from abreast.runner.state.records import Changeset

HEARTBEAT_SECONDS = 0.5
LEASE_SECONDS = 15
"""A job ends this long after it sent the last heartbeat that was answered."""
TIMEOUT_SECONDS = 22
"""The runner abandons a silent job after this. By then its lease has expired and its processes are gone."""
CHUNK_BYTES = 2 * 2**20
RESOURCE = "abreast"
"""The Dask resource with which a worker declares fewer slots than it has threads."""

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
    """What a job needs of the user's repository. The worker downloads the parts that it lacks."""

    path: str
    key: str
    """Names the worker's copy, which later runs use too."""
    is_sha256: bool
    objects: tuple[str, ...]
    refs: dict[str, str]
    files: dict[str, bytes]
    """By path within the git folder."""
    settings: dict[str, str]
    lfs_objects: tuple[str, ...] = ()
    submodules: dict[str, tuple[str, ...]] = {}
    """By a submodule's name, the commits that it is pinned to."""
    shallow_submodules: tuple[str, ...] = ()
    copies: tuple[str, ...] = ()
    copies_digest: str = ""


class JobSpec(Struct, frozen=True, kw_only=True):
    kind: Kind
    run: str
    folder: str
    """The run's folder on the runner's machine. Log paths in results point there."""
    plan: Plan
    sandbox: Sandbox
    repository: Repository | None
    spec: AttemptSpec | GateSpec
    lane_tree: str = ""
    """Gates with the same name here share a worktree on the worker."""
    throwaway: tuple[str, str, float | None] = ("", "", None)
    """A throwaway agent's role, prompt and budget."""

    @property
    def agent_id(self) -> str | None:
        """Only the agent of an attempt is on the bus."""
        return self.spec.agent_id if self.kind == "attempt" and isinstance(self.spec, AttemptSpec) else None


class Work(Struct, frozen=True):
    """A unit's work as it is on the worker. Its objects have been sent."""

    changeset: Changeset
    refs: dict[str, str] = {}
    """New side refs: see `side_ref_prefixes`."""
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
    """Why the worker can't run any job."""
    versions: str = ""
    git: str = ""
    has_lfs: bool = False
    sandbox: str = ""
    why_no_sandbox: str = ""
    agents: dict[str, str] = {}
    """By name, why the agent can't start. Empty if it can."""
    leftovers: tuple[str, ...] = ()
    """The ids of the run's jobs that still have a folder on the worker."""


def side_ref_prefixes(branch: str) -> tuple[str, str]:
    """Work that is set aside, and never merges, is kept on refs named after the unit's branch."""
    return f"refs/heads/{branch}+", f"refs/tags/{branch}+"


def side_ref_patterns(branch: str) -> list[str]:
    return [f"{prefix}*" for prefix in side_ref_prefixes(branch)]


def schema_hash() -> str:
    """Two builds with one version number may differ in the fields of what they send."""
    kinds = (Plan, AgentSettings, Outcome, AttemptSpec, Command, Saved, Changeset, JobSpec)
    classes = (kind for each in kinds for kind in vars(sys.modules[each.__module__]).values())
    fields = {
        f"{kind.__name__}{names}"
        for kind in classes
        if isinstance(kind, type) and kind.__module__.startswith("abreast.")
        if (names := getattr(kind, "__struct_fields__", None) or getattr(kind, "_fields", None))
    }
    return hashlib.sha256(" ".join(sorted(fields)).encode()).hexdigest()


class ConnectionLost(Exception):
    """The other side is silent, or has abandoned this job."""
