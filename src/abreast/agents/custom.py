"""Units that are a shell command: a custom agent, which gets a prompt, and a `run` unit, which does not."""

import shlex
import time
from collections.abc import Callable
from contextlib import suppress

from msgspec.structs import replace

from abreast import process
from abreast.agents import attempt, events, result_parsing
from abreast.agents.protocol import AgentSettings, Task
from abreast.agents.result import Outcome, Progress, Result
from abreast.text import one_line

_LOOK_SECONDS = 0.5
_LONGEST_SESSION = 1000


def run_agent(
    settings: AgentSettings,
    task: Task,
    should_stop: Callable[[], bool],
    on_progress: Callable[[Progress], object],
) -> Outcome:
    attempt.prepare(task)
    shown, looked = Progress(), 0.0

    def watch() -> bool:
        nonlocal shown, looked
        if time.monotonic() - looked > _LOOK_SECONDS:
            looked = time.monotonic()
            progress = Progress(_last_line(task), session=_session(task) or shown.session)
            if progress != shown:
                on_progress(shown := progress)
        return should_stop()

    command = settings.command or ""
    if settings.args:
        command = f"{command.rstrip()} {shlex.join(settings.args)}"
    env: dict[str, str] = {"ABREAST_TIER": task.tier, "ABREAST_SESSION": task.session or ""}
    if model := task.model or settings.tiers.get(task.tier):
        env["ABREAST_MODEL"] = model
    if task.budget_usd is not None:
        env["ABREAST_BUDGET_USD"] = f"{task.budget_usd:.4f}"
    prompt = attempt.prompt_of(task, result_file=task.result_file)
    ended = attempt.execute(task, process.shell(command), env, prompt, watch)
    return agent_outcome(settings.name, task, ended)


def run_command(command: str, task: Task, should_stop: Callable[[], bool]) -> Outcome:
    attempt.prepare(task)
    return command_outcome(task, attempt.execute(task, process.shell(command), {}, None, should_stop))


def agent_outcome(name: str, task: Task, ended: process.Exit) -> Outcome:
    if task.session and _written(task).get("session_lost") is True and not ended.stopped:
        return attempt.session_lost(name, "its result says so")
    outcome = _outcome(name, task, ended) or attempt.error(
        task, f"{name} wrote no result; it must write JSON to the file named by $ABREAST_RESULT"
    )
    session = _session(task) or task.session
    can_be_asked = bool(session) and outcome.failure == "agent_error" and not ended.code
    return replace(outcome, session=session, ended_in_prose=can_be_asked)


def command_outcome(task: Task, ended: process.Exit) -> Outcome:
    return _outcome("the command", task, ended) or Outcome(
        Result("done", _last_line(task) or f"ran `{one_line(task.prompt, 60)}`")
    )


def _outcome(who: str, task: Task, ended: process.Exit) -> Outcome | None:
    """None after a clean exit without a result file."""
    if cut := attempt.cut_short(task, ended):
        return cut
    crash = attempt.crash(who, task, ended, _last_line(task)) if ended.code else None
    try:
        value = result_parsing.load_file(task.result_file)
        said = result_parsing.to_outcome(value)
    except FileNotFoundError:
        return crash
    except result_parsing.BadResult as cause:
        return crash or attempt.error(task, f"the result of {who} {cause}")
    outcome = crash if crash and said.result and said.result.status == "done" else said
    match value:
        case {"usage": dict(counts)}:
            spent = events.usage(counts, ("input_tokens",), ("output_tokens",), counts.get("cost_usd"))
            return replace(outcome, usage=spent)
    return outcome


def _session(task: Task) -> str | None:
    """An agent may give it before it has a result, so that an interruption does not lose it."""
    match _written(task).get("session"):
        case str(name) if task.on_bus and name.isprintable() and 0 < len(name) <= _LONGEST_SESSION:
            return name
    return None


def _written(task: Task) -> dict[str, object]:
    with suppress(FileNotFoundError, result_parsing.BadResult):
        if isinstance(value := result_parsing.load_file(task.result_file), dict):
            return value
    return {}


def _last_line(task: Task) -> str:
    return process.last_line(task.log) if task.log.is_file() else ""
