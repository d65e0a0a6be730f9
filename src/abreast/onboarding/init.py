"""Works out what `abreast init` would change."""

import os
from collections.abc import Sequence
from pathlib import Path

from abreast.agents import installed
from abreast.agents.attachment import SERVER
from abreast.onboarding.changes import Changes
from abreast.onboarding.hosts import HOSTS, Host, server_command
from abreast.onboarding.proposal import propose, repository_around
from abreast.onboarding.settings_files import add_to_json, add_to_toml, with_toml_default
from abreast.onboarding.skills import SKILLS, Skill, is_unedited
from abreast.onboarding.starter import PLAN_FILE, SCHEMA_FILE, starter_plan
from abreast.plan.format import schema_text


def prepare(folder: Path, agents: Sequence[str]) -> Changes:
    changes = Changes(repository_around(folder))
    _add_plan(changes, [*agents, *installed(), "claude"][0])
    changes.edit(SCHEMA_FILE, lambda _text: schema_text(), summary="the plan's schema, for your editor")
    for name in dict.fromkeys(agents):
        _add_server(changes, HOSTS[name])
        for skill in SKILLS:
            _add_skill(changes, HOSTS[name], skill)
    plan = os.path.relpath(changes.root / PLAN_FILE, folder)
    changes.next_steps.append(
        f'Next: edit {plan} and run `abreast check {plan}`, or try `abreast plan "REQUEST"`.'
    )
    return changes


def _add_plan(changes: Changes, agent: str) -> None:
    if os.path.lexists(changes.root / PLAN_FILE):
        changes.remarks.append(f"keep    {PLAN_FILE} (it exists already)")
    else:
        changes.edit(PLAN_FILE, lambda _text: starter_plan(propose(changes.root), agent))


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
            changes.remarks.append(f"keep    {file} (it has an abreast server already)")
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
            changes.remarks.append(f"keep    {file} (you have edited it; remove it to get ours)")
            return None
        return skill.text()

    changes.edit(file, rewrite, summary="a skill")
