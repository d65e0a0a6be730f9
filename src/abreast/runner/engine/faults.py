"""Reports a failure of git or of the machine, which says nothing about a unit's work."""

from abreast import shortage
from abreast.agents.result import Outcome
from abreast.errors import AbreastError
from abreast.runner.engine.owner import OwnedRun
from abreast.runner.state import events as ev
from abreast.runner.state.records import Failure


def block_unit(run: OwnedRun, label: str, error: Exception) -> None:
    record = run.state.units[label]
    places = " and ".join(filter(None, [record.changeset.worktree, record.changeset.branch]))
    why = f"{cause_of(error)} Its work is in {places}." if record.attempts and places else cause_of(error)
    has_result = record.phase not in ("preparing", "working") and record.result
    if record.phase == "working":
        outcome = Outcome(failure="agent_error", detail=why, usage=record.attempt.usage)
        run.record(ev.AgentEnded(label, len(record.attempts), run.now(), outcome))
    run.record(ev.Blocked(label, Failure("machine", why, resume_at="saving" if has_result else "waiting")))


def cause_of(error: Exception) -> str:
    cause = error.message if isinstance(error, AbreastError) else shortage.explained(error)
    return cause.rstrip(".") + "."
