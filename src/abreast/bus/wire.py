"""The wire format of the `manta.*` tools: their arguments, limits, results and errors."""

import json
import math
import re
from typing import Annotated, Any, Literal, Self

import msgspec
from msgspec import Meta, Struct, convert

from abreast.bus import Refusal, agents, contracts, invalid
from abreast.bus.messages import BROADCAST_TYPES
from abreast.errors import AbreastError, InvalidInput
from abreast.globs import Scope
from abreast.operations import Json
from abreast.store import events, leases

MAX_PAYLOAD_BYTES = 16_384
MAX_DEPTH = 16
MAX_CLAIM_MS = 7 * 24 * 3_600_000
MAX_WAIT_SECONDS = 300

ID_PATTERN = r"^[A-Za-z0-9_-]{1,64}$"
AgentId = Annotated[str, Meta(pattern=ID_PATTERN)]
Caller = Annotated[AgentId | None, Meta(description="Your id. Leave it out if abreast started you.")]
Name = Annotated[str, Meta(min_length=1, max_length=256)]
Text = Annotated[str, Meta(max_length=8_000)]
NonNegativeInt = Annotated[int, Meta(ge=0, le=2**53)]
Object = Annotated[Json, Meta(description=f"An object of at most {MAX_PAYLOAD_BYTES:,} bytes.")]
State = Literal["STARTING", "WORKING", "BLOCKED", "IDLE", "WAITING_FOR_TASK", "WINDING_DOWN", "DEAD"]


# A misspelt limit must not pass for no limit.
class ContractScope(Struct, forbid_unknown_fields=True):
    allowed_paths: list[str]
    forbidden_paths: list[str] = []
    max_files_changed: Annotated[
        NonNegativeInt | None, Meta(description="0 is read-only; absent is no limit.")
    ] = None

    def __post_init__(self) -> None:
        Scope([*self.allowed_paths, *self.forbidden_paths])


class Contract(Struct):
    clone_id: AgentId
    mode: Name
    task: str
    scope: ContractScope
    approach_hint: Text | None = None
    sibling_clones: list[AgentId] = []
    deadline_ms: NonNegativeInt | None = None


class Call(Struct, kw_only=True):
    clone_id: Caller = None


class Register(Call):
    mode: Name
    worktree: Annotated[str, Meta(min_length=1, max_length=1024, description="The folder you work in.")]
    parent_pid: Annotated[int, Meta(ge=0, lt=2**31)] | None = None
    metadata: Object | None = None


class Heartbeat(Call):
    state: State
    progress: Text | None = None


class SuicideIntent(Call):
    reason: Text


class ReportDeath(Call):
    last_gasp_report_path: Text | None = None


class OnPath(Call):
    path: Annotated[str, Meta(min_length=1, description="From the worktree's root, without wildcards.")]


class OnItem(Call):
    item: Annotated[Name, Meta(description="A name for the piece of work, as your siblings would spell it.")]


class ClaimWork(OnItem):
    timeout_ms: Annotated[int, Meta(ge=1, le=MAX_CLAIM_MS)]


class Broadcast(Call):
    # Not a Literal: the bus words this refusal itself.
    event_type: Annotated[str, Meta(extra_json_schema={"enum": list(BROADCAST_TYPES)})]
    payload: Object


class ReadBroadcasts(Call):
    cast_id: Annotated[Name | None, Meta(description="Your own run, if left out.")] = None
    since_ts: Annotated[NonNegativeInt | None, Meta(description="Only those after this time.")] = None
    since_id: Annotated[
        Annotated[str, Meta(pattern=r"^[0-9]{0,18}$")] | NonNegativeInt | None,
        Meta(description="Only those after this event. Unlike a time, it never skips one."),
    ] = None


class Message(Struct):
    to_clone_id: AgentId
    payload: Object
    from_clone_id: Caller = None


class DriftReport(Call):
    score: Annotated[float, Meta(ge=0, le=1, description="0 is on task; 1 is other work altogether.")]
    evidence: Text


class WriteContract(Struct):
    contract: Contract


class AckContract(Call):
    interpretation: Annotated[Text, Meta(description="Your task and scope, in your own words.")]


class Refresh(Struct):
    payload: Object


class Inbox(Call):
    wait_seconds: Annotated[float, Meta(ge=0, le=MAX_WAIT_SECONDS)] | None = None


def check_agent_id(field: str, name: str) -> str:
    if not re.fullmatch(ID_PATTERN, name):
        raise invalid(field, "must be 1 to 64 letters, digits, `_` or `-`.")
    return name


def check_text(given: Struct) -> None:
    """Refuse what the schema cannot: large payloads, and text that SQLite or PostgreSQL would not store."""
    for field in given.__struct_fields__:
        value = getattr(given, field)
        if isinstance(value, Struct):
            check_text(value)
            continue
        _check_values(field, value, 0)
        if isinstance(value, dict) and len(msgspec.json.encode(value)) > MAX_PAYLOAD_BYTES:
            raise invalid(field, f"is larger than {MAX_PAYLOAD_BYTES:,} bytes. Name a file with the details.")
        # In the schema's patterns, `$` also matches before a last line feed.
        if field.endswith("clone_id") and value is not None:
            check_agent_id(field, value)
        elif field == "sibling_clones":
            for sibling in value:
                check_agent_id(field, sibling)
        elif field == "since_id" and str(value).endswith("\n"):
            raise invalid(field, "is not the id of an event. Send an `id` as you got it.")


def _check_values(field: str, value: object, depth: int) -> None:
    if isinstance(value, dict | list):
        if depth >= MAX_DEPTH:
            raise invalid(field, f"is nested more than {MAX_DEPTH} deep. Flatten it.")
        for inner in (*value, *value.values()) if isinstance(value, dict) else value:
            _check_values(field, inner, depth + 1)
    elif isinstance(value, str) and "\0" in value:
        raise invalid(field, "contains a NUL character. Send plain text.")
    elif isinstance(value, float) and not math.isfinite(value):
        raise invalid(field, "contains a number that JSON does not have. Send a finite one.")


class Event(Struct):
    id: str
    ts: int
    type: str
    clone_id: str | None
    payload: dict[str, Any]

    @classmethod
    def of(cls, event: events.Event) -> Self:
        return cls(f"{event.id:016}", event.ts, event.type, event.actor or None, event.payload)


class Agent(Struct):
    clone_id: str
    mode: str
    parent_pid: int | None
    worktree: str
    metadata: dict[str, Any]
    registered_at: int
    last_heartbeat_at: int
    state: State
    progress: str | None
    death_reason: str | None

    @classmethod
    def of(cls, agent: agents.Agent) -> Self:
        return convert({**agent._asdict(), "clone_id": agent.id, "metadata": json.loads(agent.metadata)}, cls)


class Lease(Struct):
    path: str
    owner_clone_id: str
    acquired_at: int
    last_heartbeat_at: int

    @classmethod
    def of(cls, lease: leases.Lease) -> Self:
        return cls(lease.name, lease.holder, lease.acquired_at, lease.renewed_at)


class Claim(Struct):
    item: str
    owner_clone_id: str
    claimed_at: int
    expires_at: int

    @classmethod
    def of(cls, lease: leases.Lease) -> Self:
        return cls(lease.name, lease.holder, lease.renewed_at, lease.expires_at)


class Ack(Struct):
    interpretation: str
    acked_at: int


class StoredContract(Struct):
    contract: Contract
    written_at: int
    ack: Ack | None

    @classmethod
    def of(cls, stored: contracts.StoredContract) -> Self:
        ack = None if stored.acked_at is None else Ack(stored.interpretation or "", stored.acked_at)
        return cls(convert(stored.contract, Contract), stored.written_at, ack)


class EventResult(Struct):
    event: Event


class AgentResult(EventResult):
    clone: Agent


class LeaseResult(EventResult):
    lease: Lease


class ClaimResult(EventResult):
    claim: Claim


class WriteContractResult(EventResult):
    stored: StoredContract


class AckResult(EventResult):
    ack: Ack


class ReadContractResult(Struct):
    stored: StoredContract


class EventsResult(Struct):
    events: list[Event]


class BoardResult(Struct):
    cast_id: str
    clones: list[Agent]
    locks: list[Lease]
    claims: list[Claim]


def error_body(error: AbreastError) -> dict[str, object]:
    code = "state_error"
    if isinstance(error, InvalidInput):
        code = "validation_error"
    elif isinstance(error, Refusal) or error.code in ("forbidden", "not_found"):
        code = error.code
    return {"error": code, "message": error.message, "details": error.details}
