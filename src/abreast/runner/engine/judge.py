"""Has a critic look for contradictions in the units' free text."""

import hashlib
import tempfile
from pathlib import Path

from abreast import agents, templates
from abreast.git.command import git
from abreast.plan.model import Unit
from abreast.runner.attempt import prompts, tasks
from abreast.runner.engine.owner import OwnedRun, Stopped
from abreast.runner.execution import ports
from abreast.runner.state.records import Judgement, total


def judge(run: OwnedRun) -> None:
    """Once for each set of results, unless it failed."""
    state = run.ledger.state
    results = {
        f"{unit.label} (in {unit.repo})": result
        for unit in state.plan.units
        if (record := state.units[unit.label]).phase == "done" and (result := record.whole_result)
    }
    if not state.plan.judge or len(results) < 2:
        return
    first = next(iter(results)).partition(" ")[0]
    prompt = templates.render("judge.md", goal=state.plan.goal, reports=prompts.quoted(results), first=first)
    digest, before = hashlib.sha256(prompt.encode(errors="replace")).hexdigest(), state.run.judgement
    if before and before.digest == digest and not before.failure:
        return

    run.ledger.tell("notice", "a judge looks for contradictions in the results")
    scratch = Path(tempfile.mkdtemp(prefix="judge-", dir=run.folder))
    with tempfile.TemporaryDirectory(prefix="abreast-judge-") as folder, ports.block() as port:
        # It needs no code, but some agents start only in a repository.
        git(Path(folder), "init", "--quiet")
        unit = Unit(label="judge", repo=folder, tier="critic", timeout=state.plan.limits.timeout)
        task = tasks.task_for(run, unit, "judge", prompt, Path(folder), scratch, port)
        outcome = agents.run(state.plan.agents[state.plan.agent], task, run.should_stop)
    if outcome.failure == "stopped":
        raise Stopped
    usage, result = total([outcome.usage, *([before.usage] if before else [])]), outcome.result
    if result and result.status == "done":
        judgement = Judgement(digest, result.findings, usage=usage)
    else:
        cause = result.summary if result else outcome.detail
        failure = f"The judge failed, so free text was not compared; `abreast resume` tries again. {cause}"
        judgement = Judgement(digest, failure=failure, usage=usage)
    run.ledger.update_run(judgement=judgement)
