"""Has a critic look for contradictions in the units' free text."""

import hashlib

from abreast import templates
from abreast.agents.result import Usage
from abreast.plan.model import Unit
from abreast.runner.attempt import prompts
from abreast.runner.engine.owner import OwnedRun
from abreast.runner.execution.executor import AttemptSpec, Stopped
from abreast.runner.state.events import Judged, Noticed
from abreast.runner.state.records import Judgement, UnitRecord, total_usage


def judge(run: OwnedRun) -> None:
    """Once for each set of results, unless it failed."""
    state = run.state
    results = {
        f"{unit.label} (in {unit.repo})": result
        for unit in state.plan.main_units
        if (record := state.units[unit.label]).phase == "done" and (result := record.whole_result)
    }
    if not state.plan.judge or len(results) < 2:
        return
    first = next(iter(results)).partition(" ")[0]
    prompt = templates.render("judge.md", goal=state.plan.goal, reports=prompts.quoted(results), first=first)
    digest, before = hashlib.sha256(prompt.encode(errors="replace")).hexdigest(), state.run.judgement
    if before and before.digest == digest and not before.failure:
        return
    if spent := state.over_budget:
        failure = f"No judge compared free text: {spent.why}. Run `abreast resume --usd AMOUNT`."
        run.record(Judged(Judgement(digest, failure=failure, usage=before.usage if before else Usage())))
        return

    run.record(Noticed("a judge looks for contradictions in the results"))
    unit = Unit(
        label="judge", repo="", agent=state.plan.agent, tier="critic", timeout=state.plan.limits.timeout
    )
    spec = AttemptSpec(unit, UnitRecord(label=unit.label), branch=None, tip=None)  # It needs no code.
    outcome, _ = run.executor.run_throwaway_agent(spec, "judge", prompt, state.budget_left)
    if outcome.failure == "stopped":
        raise Stopped
    usage, result = total_usage([outcome.usage, *([before.usage] if before else [])]), outcome.result
    if result and result.status == "done":
        judgement = Judgement(digest, result.findings, usage=usage)
    else:
        cause = result.summary if result else outcome.detail
        failure = f"The judge failed, so free text was not compared; `abreast resume` tries again. {cause}"
        judgement = Judgement(digest, failure=failure, usage=usage)
    run.record(Judged(judgement))
