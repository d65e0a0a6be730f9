"""Which forge a repository's remotes are on."""

from pathlib import Path

from abreast.forge.interface import Forge, ForgeError
from abreast.git.remotes import Remotes


def connect(repo: Path, remotes: Remotes) -> Forge:
    raise ForgeError("No forge is supported yet. Use --push-only.")
