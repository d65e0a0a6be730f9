"""The starter plan."""

from dataclasses import asdict

import yaml

from abreast import templates
from abreast.agents.protocol import AgentSettings
from abreast.onboarding.proposal import Proposal

PLAN_FILE = "plan.yaml"
SCHEMA_FILE = ".abreast/plan.schema.json"

_COMMENTS = {
    "agent": "Who does the work: claude, codex, gemini, opencode, or a name under `agents`.",
    "agents": "Your own agents. Each reads its prompt on stdin.",
    "setup": "Runs in each new worktree, and at the start of each verification.",
    "build": "Runs in each verification, before the gates.",
    "gates": "These must pass now, and after each unit. Work that fails them does not merge.",
    "cache": "The only ignored paths that survive from one verification to the next.",
    "regenerate": "Any unit may change these files. They are rebuilt at the merge.",
}


def settings_yaml(proposal: Proposal, agent: AgentSettings) -> str:
    """The top of a plan, each key under its comment."""
    own = {agent.name: {"command": agent.command}} if agent.command else {}
    settings = {"agent": agent.name, "agents": own, **asdict(proposal)}
    del settings["left_out"]
    parts = [f"# {_COMMENTS[key]}\n{_dump({key: value})}" for key, value in settings.items() if value]
    parts += [f"# `{command}` is left out: {why}.\n" for command, why in proposal.left_out.items()]
    return "\n".join(parts)


def starter_plan(proposal: Proposal, agent: str) -> str:
    settings = settings_yaml(proposal, AgentSettings(agent))
    return templates.render(
        "plan-starter.yaml", schema=SCHEMA_FILE, settings=settings, gated=bool(proposal.gates)
    )


def _dump(value: object) -> str:
    return yaml.safe_dump(value, allow_unicode=True, sort_keys=False, width=1000).replace("\n- ", "\n  - ")
