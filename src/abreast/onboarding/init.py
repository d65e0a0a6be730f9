"""Works out what `abreast init` would change."""

import os
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from abreast.agents import installed
from abreast.agents.attachment import SERVER
from abreast.onboarding.changes import Changes
from abreast.onboarding.host_config import add_to_json, add_to_toml, with_toml_default
from abreast.onboarding.hosts import HOSTS, Host, server_command
from abreast.onboarding.proposal import propose, repository_around
from abreast.onboarding.skills import SKILLS, Skill, is_unedited
from abreast.onboarding.starter import (
    PLAN_FILE,
    SCHEMA_FILE,
    SETTINGS_SCHEMA_FILE,
    starter_plan,
    starter_settings,
)
from abreast.plan import settings_file
from abreast.plan.format import schema_text
from abreast.plan.load import PlanRefused, holds_settings, read_plan
from abreast.plan.model import SETTINGS_FILE
from abreast.plan.shapes import Fields


def prepare(folder: Path, agents: Sequence[str]) -> Changes:
    changes = Changes(repository_around(folder))
    _add_settings_and_plan(changes, [*agents, *installed(), "claude"][0])
    for name in dict.fromkeys(agents):
        _add_server(changes, HOSTS[name])
        for skill in SKILLS:
            _add_skill(changes, HOSTS[name], skill)
    plan = os.path.relpath(changes.root / PLAN_FILE, folder)
    changes.next_steps.append(
        f'Next: try `abreast run -p "TASK"` or `abreast plan "REQUEST"`, or edit {plan} and run'
        f" `abreast check {plan}`."
    )
    return changes


def _add_settings_and_plan(changes: Changes, agent: str) -> None:
    root = changes.root
    settings, is_plan = Fields(), False
    if os.path.lexists(root / SETTINGS_FILE):
        changes.notes.append(f"keep    {SETTINGS_FILE} (it exists already)")
        # Its problems are for `check` to list.
        with suppress(PlanRefused):
            settings = settings_file.of_checkout(root)
            is_plan = not holds_settings(read_plan(str(root / SETTINGS_FILE)))
    else:
        changes.edit(SETTINGS_FILE, lambda _text: starter_settings(propose(root)))
    if os.path.lexists(root / PLAN_FILE):
        changes.notes.append(f"keep    {PLAN_FILE} (it exists already)")
    else:
        own_agent = None if settings.has("agent") else agent
        changes.edit(PLAN_FILE, lambda _text: starter_plan(propose(root) if is_plan else None, own_agent))
    changes.edit(SCHEMA_FILE, lambda _text: schema_text(), summary="the plan's schema, for your editor")
    if not is_plan:
        changes.edit(
            SETTINGS_SCHEMA_FILE,
            lambda _text: schema_text(of_settings=True),
            summary=f"the schema of {SETTINGS_FILE}",
        )


def _add_server(changes: Changes, host: Host) -> None:
    file = next(
        (name for name in host.settings_files if (changes.root / name).exists()), host.settings_files[0]
    )
    add = add_to_toml if file.endswith(".toml") else add_to_json
    command = server_command()
    entry = host.entry(command)

    def with_server(text: str) -> str | None:
        added = add(text, host.section, SERVER, entry)
        return with_toml_default(added, *host.startup_wait) if added and host.startup_wait else added

    def rewrite(text: str) -> str | None:
        if (added := with_server(text or host.new_file)) is None:
            changes.notes.append(f"keep    {file} (it has an abreast server already)")
            return None
        changes.next_steps.append(host.consent)
        if os.path.isabs(command[0]):
            changes.next_steps.append(f"{file} names a path on this machine, so do not commit that entry.")
        return added

    changes.edit(file, rewrite, addition=with_server("") or "")


def _add_skill(changes: Changes, host: Host, skill: Skill) -> None:
    file = f"{host.skills}/{skill.name}/SKILL.md"

    def rewrite(text: str) -> str | None:
        if text and not is_unedited(text):
            changes.notes.append(f"keep    {file} (you have edited it; remove it to get ours)")
            return None
        return skill.text()

    changes.edit(file, rewrite, summary="a skill")
