"""Has a fresh agent try to refute a technical blocker, before a person is asked."""

import json
import tempfile
from pathlib import Path

from abreast import agents, templates
from abreast.agents.result import Result
from abreast.plan.model import Unit
from abreast.runner.attempt import preparing, tasks
from abreast.runner.engine.owner import OwnedRun, Stopped
from abreast.runner.execution import copying, scratch
from abreast.runner.state import transitions
from abreast.runner.state.records import Failure, total
from abreast.text import clip


def refutes(run: OwnedRun, unit: Unit, claim: str, port: int) -> bool:
    """If so, the unit is set to try again with the evidence. A unit is probed once."""
    label, record = unit.label, run.ledger.unit(unit.label)
    base = record.base or run.base(unit.repo).commit
    if record.probed or not base:
        return False
    run.ledger.update_unit(label, f"claims “{claim}”; a fresh agent tests that", phase="probing")
    folder = Path(tempfile.mkdtemp(prefix="probe-", dir=run.unit_folder(label)))
    with scratch.worktree(run, unit.repo, "probe", base) as worktree:
        preparing.set_up(run, unit, worktree, port, copying.files_to_copy(Path(unit.repo), run.plan.copy))
        prompt = templates.render("probe.md", unit=unit, claim=claim)
        task = tasks.task_for(run, unit, "probe", prompt, worktree, folder, port)
        outcome = agents.run(run.plan.agents[unit.agent], task, run.stopping.is_set)
    run.ledger.update_unit(label, probe_usage=total([record.probe_usage, outcome.usage]))
    if outcome.failure == "stopped":
        raise Stopped

    result = outcome.result
    if result and result.status == "done" and any(shown.command.strip() for shown in result.evidence):
        failure = Failure("refuted", _refutation(claim, result), str(task.log))
        text = f"the claim was refuted ({result.summary}); it gets one more try"
        transitions.try_again(run, label, "refuted", failure, text, probed=True)
        return True
    said = result.summary if result else outcome.detail
    with run.ledger.together():
        run.ledger.update_unit(label, probed=True)
        run.ledger.tell("notice", f"the probe did not refute the claim: {said} (log: {task.log})", label)
    return False


def _refutation(claim: str, result: Result) -> str:
    runs = "; ".join(f'`{shown.command}` ends "{shown.last_line}"' for shown in result.evidence)
    program = f" Its program: {json.dumps(result.answer, ensure_ascii=False)}" if result.answer else ""
    return clip(f"it claimed “{claim}”, and a probe refuted that: {result.summary}. {runs}.{program}", 20_000)
