"""What the model does next, in terms that suit every CLI."""

from typing import NamedTuple


class Step(NamedTuple):
    kind: str
    arguments: tuple


def write(path, text):
    """With the CLI's edit tool, which its hook sees. A file that exists must be read first."""
    return Step("write", (str(path), text))


def read(path):
    return Step("read", (str(path),))


def shell(command):
    return Step("shell", (command,))


def bus(tool, **arguments):
    """A tool of abreast's MCP server, by its own name."""
    return Step("bus", (tool, arguments))


def call(tool, arguments):
    """One of the CLI's own tools, by the CLI's name for it."""
    return Step("call", (tool, arguments))


def delegate(task):
    """Start one of Codex's sub-agents, which inherits the conversation."""
    return Step("delegate", (task,))


def finish(summary="Did the work", status="done", **fields):
    return Step("finish", ({"status": status, "summary": summary, **fields},))


def say(text):
    return Step("say", (text,))


def refuse(status, message=None, code=None, headers=None, **fields):
    """An HTTP error. The message and the code are by default the status's own."""
    return Step("refuse", (status, message, code, headers or {}, fields))
