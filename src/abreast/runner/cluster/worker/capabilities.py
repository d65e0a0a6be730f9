"""Detects what a worker has: versions, git, a sandbox and agent CLIs."""

import os
import platform
from importlib import metadata
from pathlib import Path

from abreast import agents, editable, sandbox
from abreast.errors import AbreastError
from abreast.git.command import ask
from abreast.git.version import require_git
from abreast.runner.cluster.protocol import Capabilities, Probe
from abreast.runner.cluster.worker import folders


def detect(probe: Probe) -> Capabilities:
    names = ("abreast", "distributed")
    versions = ", ".join(
        [*(f"{n} {metadata.version(n)}" for n in names), f"Python {platform.python_version()}"]
    )
    try:
        version = require_git()
        _require_folder()
        _refuse_installs(probe)
    except AbreastError as error:
        return Capabilities(problem=error.message, versions=versions)
    found = sandbox.detect()
    return Capabilities(
        versions=versions,
        git=version,
        has_lfs=ask(Path("/"), "lfs", "version") is not None,
        sandbox=f"bubblewrap {found.version}" if found.program else "",
        why_no_sandbox="" if found.program else f"{found.problem} {found.advice}",
        agents={settings.name: " ".join(agents.problems(settings)) for settings in probe.agents},
        leftovers=tuple(filter(None, (job_folder.job for job_folder in folders.job_folders(probe.run)))),
    )


def _require_folder() -> None:
    try:
        folders.root().mkdir(mode=0o700, parents=True, exist_ok=True)
    except OSError as error:
        raise AbreastError(f"It can't make {folders.root()}: {error.strerror}. Set XDG_STATE_HOME.") from None


def _refuse_installs(probe: Probe) -> None:
    for repo, commands in probe.commands.items():
        if os.path.isdir(repo) and (names := editable.find(Path(repo), os.environ, commands).installed):
            raise AbreastError(
                f"Its Python has `{names[0]}` installed from {repo}, so gates would test that, and not a"
                " unit's work. Start it outside that environment."
            )
