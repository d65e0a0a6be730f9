"""Issues and pull requests, through the user's own `gh`, `tea` or `glab`. abreast never sees a token."""

from abreast.forge.choice import connect
from abreast.forge.interface import Comment, FailedCheck, Forge, ForgeError, Issue, PullRequest

__all__ = ["Comment", "FailedCheck", "Forge", "ForgeError", "Issue", "PullRequest", "connect"]
