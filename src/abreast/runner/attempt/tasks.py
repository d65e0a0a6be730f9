"""What the runner hands to an agent: its folder, its environment and its share of the budget."""

from pathlib import Path

from abreast.agents.protocol import Task
from abreast.bus import supervision as bus
from abreast.plan.model import Unit
from abreast.runner.engine.owner import OwnedRun
from abreast.runner.state.records import RunState


def task_for(
    run: OwnedRun, unit: Unit, role: str, prompt: str, folder: Path, scratch: Path, port: int
) -> Task:
    on_bus = role in ("work", "fix")
    env = run.environment(unit.repo, folder, port, unit.item) | {
        "ABREAST_UNIT": unit.label,
        "ABREAST_ROLE": role,
        "ABREAST_BUS": run.store.location,
    }
    if on_bus:
        env["ABREAST_CLONE"] = bus.agent_id_of(run.id, unit.label)
    return Task(
        prompt=prompt,
        folder=folder,
        scratch=scratch,
        env=env,
        timeout=unit.timeout,
        read_only=not unit.writes and role != "probe",
        on_bus=on_bus,
        tier=unit.tier,
        model=unit.model,
        budget_usd=budget_left(run.ledger.state),
    )


def budget_left(state: RunState) -> float | None:
    limit = state.plan.limits.usd
    return None if limit is None else limit - (state.usage.cost_usd or 0)


def over_budget(state: RunState) -> str:
    spent, limit = state.usage.cost_usd or 0, state.plan.limits.usd or 0
    return f"the run has spent ${spent:g}, and its limit is ${limit:g}"
