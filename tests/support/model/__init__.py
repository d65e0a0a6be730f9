"""A scripted model on loopback. It is the only part of an agent that the tests replace."""

from support.model.server import ScriptedModel
from support.model.steps import bus, call, delegate, finish, read, refuse, say, shell, write

__all__ = ["ScriptedModel", "bus", "call", "delegate", "finish", "read", "refuse", "say", "shell", "write"]
