"""The abreast.yaml and the plan that a project starts with."""

from dataclasses import asdict

import yaml

from abreast import templates
from abreast.agents.protocol import AgentSettings
from abreast.onboarding.proposal import Proposal

PLAN_FILE = "plan.yaml"
SCHEMA_FILE = ".abreast/plan.schema.json"
SETTINGS_SCHEMA_FILE = ".abreast/settings.schema.json"

_COMMENTS = {
    "agent": "Who does the work: claude, codex, gemini, opencode, or a name under `agents`.",
    "agents": "Your own agents. Each reads its prompt on stdin.",
    "setup": "Runs in each new worktree, and at the start of each verification.",
    "build": "Runs in each verification, before the gates.",
    "gates": "These must pass now, and after each unit. Work that fails them does not merge.",
    "cache": "The only ignored paths that survive from one verification to the next.",
    "regenerate": "Any unit may change these files. They are rebuilt at the merge.",
}


def settings_yaml(proposal: Proposal, agent: AgentSettings | None = None) -> str:
    """Each key under its comment."""
    settings = asdict(proposal)
    del settings["left_out"]
    if agent:
        own = {agent.name: {"command": agent.command}} if agent.command else {}
        settings = {"agent": agent.name, "agents": own, **settings}
    parts = [f"# {_COMMENTS[key]}\n{_dump({key: value})}" for key, value in settings.items() if value]
    parts += [f"# `{command}` is left out: {why}.\n" for command, why in proposal.left_out.items()]
    return "\n".join(parts)


def starter_settings(proposal: Proposal) -> str:
    head = templates.render("plan-settings-head.yaml", schema=SETTINGS_SCHEMA_FILE)
    return f"{head}\n{_commands(proposal)}"


def starter_plan(proposal: Proposal | None, agent: str | None) -> str:
    """`proposal` and `agent` are None where abreast.yaml has those settings."""
    parts = [agent and settings_yaml(Proposal(), AgentSettings(agent)), proposal and _commands(proposal)]
    return templates.render("plan-starter.yaml", schema=SCHEMA_FILE, parts=list(filter(None, parts)))


def _commands(proposal: Proposal) -> str:
    return templates.render(
        "plan-settings.yaml", settings=settings_yaml(proposal), gated=bool(proposal.gates)
    )


def _dump(value: object) -> str:
    return yaml.safe_dump(value, allow_unicode=True, sort_keys=False, width=1000).replace("\n- ", "\n  - ")
