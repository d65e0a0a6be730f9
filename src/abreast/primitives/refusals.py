"""The error codes of `lab.*`, each with its HTTP status and a hint on how to recover."""

from typing import Any, NamedTuple

from abreast.errors import AbreastError, StoreUnavailable


class Code(NamedTuple):
    status: int
    recovery: str


CODES = {
    "INVALID_INPUT": Code(400, "Correct the input and call again."),
    "IDEMPOTENCY_KEY_REQUIRED": Code(400, "Add a new one, such as a UUID, and call again."),
    "NO_MATCH": Code(
        404, "Do not force a nearby tool: if none fits, offer to file the need with lab.request_capability."
    ),
    "IDEMPOTENCY_CONFLICT": Code(409, "Start a new operation under a new key."),
    "EXECUTION_IN_PROGRESS": Code(409, "Repeat the identical call shortly to get its result."),
    "RATE_LIMITED": Code(429, "Wait as long as Retry-After says, then repeat the identical call."),
    "TOOL_PAUSED": Code(503, "Stop the side effects that it guards until the operator resumes it."),
    "DEPENDENCY_UNAVAILABLE": Code(
        503, "Stop the side effects that this call guards, and repeat the identical call later."
    ),
}


class Refusal(AbreastError):
    """A call that was rejected. `code` is one of CODES."""

    def __init__(self, code: str, problem: str):
        super().__init__(f"{problem} {CODES[code].recovery}", code=code)
        self.exit_code = 2 if CODES[code].status == 400 else 1

    def __reduce__(self) -> tuple[object, ...]:
        # A process pool pickles what its workers raise, and hangs on what cannot be rebuilt.
        return AbreastError, (self.message,), vars(self)


def as_refusal(error: AbreastError) -> AbreastError:
    """Any expected failure, under one of this family's codes."""
    if error.code in CODES:
        return error
    unavailable = isinstance(error, StoreUnavailable) or error.code == "store_too_new"
    return Refusal(
        "DEPENDENCY_UNAVAILABLE" if unavailable else "INVALID_INPUT", f"{error.message.rstrip('.')}."
    )


def envelope(error: AbreastError) -> dict[str, Any]:
    refusal = as_refusal(error)
    return {"ok": False, "error": {"code": refusal.code, "message": refusal.message}}
