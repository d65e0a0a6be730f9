"""Checks the command-line options that stand in for a plan's keys."""

from collections.abc import Mapping, Sequence

from abreast.placeholders import refuse_placeholder
from abreast.plan.problems import Diagnostics

NONE = "none"
"""As the value of an option, it clears the key."""
_MEANT_FOR = {"-p": "your task", **dict.fromkeys(("--gate", "--setup", "--notify"), "your command")}


def listed(option: str, values: Sequence[str]) -> tuple[str, ...] | None:
    """What a repeated option puts in place of a key: None if it is not given, and nothing for `none`."""
    diagnostics = Diagnostics()
    refuse_empty({option: values}, diagnostics)
    if NONE in values and len(values) > 1:
        message = f"`{option} {NONE}` clears the list, but there is another `{option}`."
        raise diagnostics.fatal(None, message, "Give one or the other.")
    return () if NONE in values else tuple(values) or None


def command_keys(gates: Sequence[str], setup: Sequence[str]) -> dict[str, object]:
    return given(gates=listed("--gate", gates), setup=listed("--setup", setup))


def given(**keys: object) -> dict[str, object]:
    """A key that is None would clear the one in abreast.yaml."""
    return {key: value for key, value in keys.items() if value is not None}


def refuse_empty(typed: Mapping[str, Sequence[str | None]], diagnostics: Diagnostics) -> None:
    for option, texts in typed.items():
        for text in filter(None, texts if option in _MEANT_FOR else ()):
            refuse_placeholder(text, _MEANT_FOR[option])
        if not all(text is None or text.strip() for text in texts):
            way_out = "If it is a shell variable, check that it is set."
            if option in ("--gate", "--setup", "--notify"):
                way_out += f" To have none, write `{option} {NONE}`."
            diagnostics.problem(None, f"A `{option}` is empty.", way_out)
    diagnostics.refuse_if_any()
