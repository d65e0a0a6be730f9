"""One attempt by a built-in CLI: start it, follow it, end it early when that helps, and say how it went."""

import dataclasses
import os
import shlex
import time
from collections.abc import Callable, Sequence

from msgspec.structs import replace

from abreast import process
from abreast.agents import attachment, attempt, result_parsing
from abreast.agents.adapter import SESSION_ID, Adapter, SessionLost
from abreast.agents.events import Failed
from abreast.agents.protocol import AgentSettings, Task
from abreast.agents.result import Outcome, Progress
from abreast.agents.transcript import Transcript
from abreast.errors import AbreastError
from abreast.globs.scope import Scope
from abreast.text import one_line

# The CLIs retry a 429 or a 5xx for minutes. A limit per minute has passed by then.
RATE_LIMIT_PATIENCE = 75.0
_READ_SECONDS = 0.1
_SECONDS_TO_EXIT = 5
_MOST_OVERRULED = 3
_TRANSIENT = ("usage_limit", "unavailable")
_NO_BUS = "abreast's MCP tools are not available here. Skip every step above that calls one."


def run(
    adapter: Adapter,
    settings: AgentSettings,
    task: Task,
    should_stop: Callable[[], bool],
    on_progress: Callable[[Progress], object],
) -> Outcome:
    if task.budget_usd is not None and task.budget_usd <= 0:
        return replace(_failure(adapter, task, Failed("budget", "")), session=task.session)
    if task.session and not is_session(task.session):
        return attempt.session_lost(adapter.title, "that is not the id of one")
    attempt.prepare(task)
    model = task.model or settings.tiers.get(task.tier)
    try:
        launch = adapter.headless(task, model, settings.args)
    except SessionLost as cause:
        return attempt.session_lost(adapter.title, str(cause))
    except AbreastError as error:
        return Outcome(failure="agent_error", detail=error.message, session=task.session)
    prompt = attempt.prompt_of(task, result_tool=adapter.result_tool)
    watch = _Watch(adapter, task, should_stop, on_progress)
    ended = attempt.execute(task, [adapter.program, *launch.arguments], launch.env, prompt, watch)
    outcome = _outcome(adapter, settings.args, task, ended, watch.transcript, watch.gave_up)
    if task.on_bus and watch.transcript.bus_forbidden and ended.code and not ended.stopped:
        # The hook goes too: it denies every edit until the agent has answered on the bus.
        alone = dataclasses.replace(task, on_bus=False, prompt=f"{task.prompt.rstrip()}\n\n{_NO_BUS}")
        outcome = run(adapter, settings, alone, should_stop, on_progress)
        warning = (
            f"{adapter.title} ran without the bus and the hook, since its managed settings forbid adding "
            "an MCP server. Its scope was checked when it ended."
        )
        return replace(outcome, warnings=(warning, *outcome.warnings))
    return replace(outcome, warnings=(*launch.warnings, *outcome.warnings))


def recover(adapter: Adapter, settings: AgentSettings, task: Task, ended: process.Exit) -> Outcome:
    return _outcome(adapter, settings.args, task, ended, Transcript(adapter, task), None)


def is_session(name: str) -> bool:
    return bool(SESSION_ID.fullmatch(name.partition(":")[0])) and "\0" not in name


class _Watch:
    """Asked ten times a second whether to stop the CLI."""

    def __init__(
        self,
        adapter: Adapter,
        task: Task,
        should_stop: Callable[[], bool],
        on_progress: Callable[[Progress], object],
    ):
        self.transcript = Transcript(adapter, task)
        self.gave_up: Failed | None = None
        self._adapter, self._task = adapter, task
        self._budget, self._should_stop, self._on_progress = task.budget_usd, should_stop, on_progress
        self._shown = Progress()
        self._limited_since: float | None = None
        self._judged: Failed | None = None
        self._last_at_work = time.monotonic()

    def __call__(self) -> bool:
        # A flood of output must not keep us from the timeout, or from a request to stop.
        deadline = time.monotonic() + _READ_SECONDS
        self.transcript.catch_up(lambda: time.monotonic() > deadline)
        if self.transcript.progress != self._shown:
            self._shown = self.transcript.progress
            self._on_progress(self._shown)
        if self._should_stop():
            return True
        self.gave_up = self._fatal_failure() or self._lingering()
        return self.gave_up is not None

    def _lingering(self) -> Failed | None:
        """A CLI may wait for something that its agent left running. The result then stands."""
        if not self.transcript.finished:
            self._last_at_work = time.monotonic()
        if time.monotonic() - self._last_at_work > _SECONDS_TO_EXIT:
            return Failed("other", "it kept running after a result that cannot be read")
        return None

    def _fatal_failure(self) -> Failed | None:
        failure, cost = self.transcript.failure, self.transcript.usage.cost_usd
        if not failure or failure.cause not in _TRANSIENT:
            self._limited_since = None
        # Each failure is judged once: the silence after it may be a retry that went through.
        if failure and failure is not self._judged and failure.retry_in is not None:
            self._judged = failure
            # A CLI renews an expired token after one 401.
            if failure.cause == "login" and self.transcript.failures_in_a_row > 1:
                return failure
            if failure.cause in _TRANSIENT:
                now = time.monotonic()
                self._limited_since = self._limited_since or now
                if now + failure.retry_in - self._limited_since >= RATE_LIMIT_PATIENCE:
                    if failure.retry_in >= RATE_LIMIT_PATIENCE and not self.transcript.resets_at:
                        self.transcript.resets_at = time.time() + failure.retry_in
                    return failure
        if self._budget is not None and cost is not None and cost >= self._budget:
            return Failed("budget", "")
        if len(overruled := _overruled(self._adapter, self._task, self.transcript)) >= _MOST_OVERRULED:
            return Failed("permissions", overruled[0])
        return None


def _overruled(adapter: Adapter, task: Task, transcript: Transcript) -> list[str]:
    """Edits that abreast's own rule allows and that were refused, as long as none has gone through."""
    if task.read_only or transcript.edited or not transcript.overruled:
        return []
    writable, unwritable = Scope("**"), Scope(adapter.unwritable)
    paths = [_in_worktree(task, path) for path in transcript.overruled]
    return [one_line(path) for path in paths if writable.covers(path) and not unwritable.covers(path)]


def _in_worktree(task: Task, path: str) -> str:
    """Relative to the task's folder, with links followed."""
    try:
        return os.path.relpath(os.path.realpath(task.folder / path), os.path.realpath(task.folder))
    except ValueError:
        return ".."


def _ignored_rules(adapter: Adapter, path: str) -> str:
    return (
        f"{adapter.title} refused to edit {path}, which abreast had allowed. Either a rule of yours asks "
        "about that edit, or its managed settings have `allowManagedPermissionRulesOnly`. "
        "Have the edit allowed there, or use another `agent`."
    )


def _outcome(
    adapter: Adapter,
    args: Sequence[str],
    task: Task,
    ended: process.Exit,
    transcript: Transcript,
    gave_up: Failed | None,
) -> Outcome:
    if adapter.tidy:
        adapter.tidy(task)
    deadline = time.monotonic() + (1 if ended.stopped or ended.timed_out else float("inf"))
    transcript.catch_up(lambda: time.monotonic() > deadline, ended=True)
    if gave_up:
        # The request that used up the budget may have been the one that brought the result.
        finished = _conclusion(adapter, args, task, process.Exit(0), transcript)
        outcome = finished if finished.result else _failure(adapter, task, gave_up, transcript.resets_at)
    else:
        outcome = attempt.cut_short(task, ended) or _conclusion(adapter, args, task, ended, transcript)
    if task.session and not transcript.acted and _is_unexplained(outcome):
        # Whether the CLI no longer has the conversation or the model refuses it, a fresh agent may do better.
        outcome = attempt.session_lost(adapter.title, outcome.detail)
    else:
        outcome = replace(outcome, session=transcript.session)
    warnings = list(transcript.warnings)
    for path in dict.fromkeys(_in_worktree(task, path) for path in transcript.denied):
        if adapter.unwritable and Scope(adapter.unwritable).covers(path):
            warnings.append(adapter.cannot_write(path))
    if not gave_up and (overruled := _overruled(adapter, task, transcript)):
        warnings.append(_ignored_rules(adapter, overruled[0]))
    if task.on_bus and transcript.tool_ran and not attachment.hook_ran(task.scratch):
        warnings.append(
            f"{adapter.title} did not run abreast's hook, so no edit was checked as it was made. "
            "Its settings may have turned hooks off."
        )
    if task.budget_usd is not None and transcript.usage.input_tokens and transcript.usage.cost_usd is None:
        warnings.append(f"{adapter.title} reported no cost, so `limits.usd` does not count this attempt.")
    return replace(outcome, usage=transcript.usage, denied=tuple(transcript.denied), warnings=tuple(warnings))


def _is_unexplained(outcome: Outcome) -> bool:
    return outcome.failure == "agent_error" and not outcome.login_refused and not outcome.ended_in_prose


def _conclusion(
    adapter: Adapter, args: Sequence[str], task: Task, ended: process.Exit, transcript: Transcript
) -> Outcome:
    if ended.code == adapter.login_exit_code:
        cause = transcript.failure.message if transcript.failure else one_line(transcript.non_json_line)
        return _failure(adapter, task, Failed("login", cause))
    if transcript.failure:
        return _failure(adapter, task, transcript.failure, transcript.resets_at)
    if ended.code:
        who = f"{adapter.title}, given `{one_line(shlex.join(args))}`," if args else adapter.title
        return attempt.crash(who, task, ended, one_line(transcript.non_json_line))
    try:
        value = transcript.structured_result or result_parsing.find_in(transcript.last_message)
        return result_parsing.to_outcome(value or result_parsing.load_file(task.result_file))
    except result_parsing.BadResult as cause:
        problem = f"the result of {adapter.title} {cause}"
    except FileNotFoundError:
        words = one_line(transcript.last_message[-4000:] or transcript.non_json_line)
        problem = f"{adapter.title} ended without a result" + (words and f", saying: {words}")
    return replace(attempt.error(task, problem), ended_in_prose=True)


def _failure(adapter: Adapter, task: Task, failure: Failed, resets_at: float | None = None) -> Outcome:
    match failure.cause:
        case "login":
            detail = f"{adapter.title} is not logged in ({failure.message}). {adapter.login}, then resume."
            return Outcome(failure="agent_error", detail=detail, login_refused=True)
        case "usage_limit":
            when = time.strftime(", at %H:%M %Z on %Y-%m-%d", time.localtime(resets_at)) if resets_at else ""
            detail = f"{adapter.title} has reached a usage limit ({failure.message})."
            return Outcome(
                failure="usage_limit", detail=f"{detail} Resume once it has reset{when}.", retry_at=resets_at
            )
        case "unavailable":
            detail = f"{adapter.title}'s provider is overloaded or cannot be reached ({failure.message})."
            return Outcome(failure="usage_limit", detail=f"{detail} Resume later.")
        case "permissions":
            return attempt.error(task, _ignored_rules(adapter, failure.message))
        case "budget":
            detail = f"{adapter.title} has spent its budget. Raise `limits.usd`, then resume."
            return Outcome(failure="budget", detail=detail)
    return attempt.error(task, f"{adapter.title} failed: {failure.message}")
