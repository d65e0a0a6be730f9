"""`abreast-hook AGENT`: what an agent's CLI runs before and after each tool call.

The CLIs let an edit go ahead when their hook crashes or hangs. So whatever goes wrong before a tool call
has run, it denies.
"""

import os
import sys

TIMEOUT_SECONDS = 15
MAX_INPUT_BYTES = 64 * 2**20
_DENY = 2
_USAGE = """\
Usage: abreast-hook claude|codex|gemini|opencode

Reads that agent's hook JSON on stdin, and denies an edit that the bus does not allow.
`abreast run` and `abreast join` attach it for you. Without ABREAST_CLONE, it allows everything."""


def main() -> None:
    arguments = sys.argv[1:]
    if arguments in (["-h"], ["--help"]):
        print(_USAGE)
        return
    if len(arguments) != 1:
        _finish(_DENY, error=_USAGE)
    if agent_id := os.environ.get("ABREAST_CLONE"):
        _answer(arguments[0], agent_id)
    else:
        # Leaving the input unread would break the CLI's pipe.
        sys.stdin.buffer.read(MAX_INPUT_BYTES)


def _answer(cli: str, agent_id: str) -> None:
    call = None

    def give_up(cause: str) -> None:
        if call and call.has_run:
            # A denial would have the model repeat what has run, and Codex and Gemini would hide its output.
            warning = f"abreast: the bus cannot be reached, so your edits may be denied. {cause[:1000]}"
            _finish(0, output=dialects.context(call, warning))
        else:
            _finish(_DENY, error=f"abreast-hook cannot check this call, so it is denied. {cause[:1000]}")

    try:
        import signal

        signal.signal(signal.SIGALRM, lambda *_: give_up(f"It had no answer in {TIMEOUT_SECONDS} seconds."))
        signal.alarm(TIMEOUT_SECONDS)
        from abreast.hook import dialects
        from abreast.hook.respond import respond

        given = sys.stdin.buffer.read(MAX_INPUT_BYTES + 1)
        if len(given) > MAX_INPUT_BYTES:
            give_up(f"The tool's input is larger than {MAX_INPUT_BYTES // 2**20} MiB.")
        call = dialects.read(cli, given)
        _finish(0, output=respond(cli, agent_id, call))
    except BaseException as error:
        give_up(getattr(error, "message", None) or f"{type(error).__name__}: {error}")


def _finish(code: int, output: str = "", error: str = "") -> None:
    try:
        for stream, text in ((sys.stdout, output), (sys.stderr, error)):
            if text:
                print(text, file=stream, flush=True)
    finally:
        # The store is closed by now, and shutting the interpreter down would only add to every tool call.
        os._exit(code)
