"""What the store holds of a run. Stores outlive releases, so fields only grow, each with a default.

Only a transition writes to a record, and only to its own copy. A `name` is the key in the stored form.
"""

from abreast.runner.state.records.contest import Choice, Comparison, Contest, Trial
from abreast.runner.state.records.phases import ACTIVE, IN_QUEUE, SETTLED, STUCK, WITH_AGENT, Phase
from abreast.runner.state.records.repo import PendingMerge, PullRecord, RepoRecord
from abreast.runner.state.records.run import Judgement, RunRecord, RunState
from abreast.runner.state.records.unit import (
    SEVERITIES,
    TAKEN_OVER,
    Attempt,
    AttemptKind,
    Changeset,
    Files,
    FollowUp,
    Halt,
    Review,
    Session,
    UnitRecord,
    printable_paths,
    total_usage,
)
from abreast.runner.state.records.verdicts import Check, Failure, Unread, Verdict

__all__ = [
    "ACTIVE",
    "IN_QUEUE",
    "SETTLED",
    "SEVERITIES",
    "STUCK",
    "TAKEN_OVER",
    "WITH_AGENT",
    "Attempt",
    "AttemptKind",
    "Changeset",
    "Check",
    "Choice",
    "Comparison",
    "Contest",
    "Failure",
    "Files",
    "FollowUp",
    "Halt",
    "Judgement",
    "PendingMerge",
    "Phase",
    "PullRecord",
    "RepoRecord",
    "Review",
    "RunRecord",
    "RunState",
    "Session",
    "Trial",
    "UnitRecord",
    "Unread",
    "Verdict",
    "printable_paths",
    "total_usage",
]
