"""The bus (`manta.*`): agents on one codebase keep apart by locks, claims and contracts.

The wire format and the store call an agent a `clone` and a run a `cast`.
The hook loads `guard` on every tool call, so nothing that `guard` imports may load anything heavy.
"""

from abreast.errors import AbreastError, InvalidInput


class Refusal(AbreastError):
    """A rule refused the call. What was reaped or logged on the way still commits."""

    def __init__(self, code: str, message: str, **details: object):
        super().__init__(message, code=code, details=details)


def invalid(field: str, problem: str) -> InvalidInput:
    return InvalidInput(f"`{field}` {problem}", details={"field": field})
