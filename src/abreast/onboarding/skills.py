"""The three skills, in the Agent Skills format: a folder for each, holding a SKILL.md."""

import hashlib
import json
import re
from typing import NamedTuple

from abreast import templates

_CHECKSUM_FIELD = re.compile(r'^metadata:\n  abreast-checksum: "(\w+)"\n', re.MULTILINE)


class Skill(NamedTuple):
    name: str
    template: str
    description: str
    """All that an agent sees until it opens the skill, so it says when to."""

    def text(self) -> str:
        head = f"---\nname: {self.name}\ndescription: {json.dumps(self.description)}\n"
        rest = f"---\n\n{templates.render(self.template)}"
        return f'{head}metadata:\n  abreast-checksum: "{_checksum(head + rest)}"\n{rest}'


SKILLS = (
    Skill(
        "abreast-parallel-work",
        "parallel.md",
        "Runs independent tasks at once with abreast, each by its own agent in a git worktree, and merges "
        "only what passes the tests. Use when the user has two or more tasks, says to do things in parallel, "
        "or wants one job done across many files or repositories (an audit, a migration, a translation).",
    ),
    Skill(
        "abreast-bus",
        "bus.md",
        "Keeps agents in one repository out of each other's way with the manta.* tools: claims, file locks, "
        "scope contracts and broadcasts. Use when other agents work in this repository at the same time, or "
        "when ABREAST_CLONE is set. A unit of an abreast run (ABREAST_UNIT is set) does not need it.",
    ),
    Skill(
        "abreast-coordination",
        "coordination.md",
        "Coordinates parallel workers with the lab.* tools: locks, leases, semaphores, rate limits, "
        "barriers and duplicate checks. Use when workers share a resource or quota, must not repeat each "
        "other's work, or must wait for each other.",
    ),
)


def is_unedited(text: str) -> bool:
    """Whether some release of abreast wrote this, and nobody has changed it since."""
    recorded = _CHECKSUM_FIELD.search(text)
    return recorded is not None and recorded[1] == _checksum(_CHECKSUM_FIELD.sub("", text, count=1))


def _checksum(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()[:16]
