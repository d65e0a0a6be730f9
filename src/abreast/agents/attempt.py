"""What every kind of unit shares: starting its process, and the ways in which it can be cut short."""

import shutil
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path

from abreast import process, templates
from abreast.agents.protocol import Task
from abreast.agents.result import Outcome


def prepare(task: Task) -> None:
    """Make the scratch folder, with no result in it from an earlier try."""
    task.scratch.mkdir(mode=0o700, parents=True, exist_ok=True)
    task.log.unlink(missing_ok=True)
    if task.result_file.is_dir() and not task.result_file.is_symlink():
        shutil.rmtree(task.result_file)
    task.result_file.unlink(missing_ok=True)


def prompt_of(task: Task, *, result_file: Path | None = None, result_tool: str | None = None) -> str:
    """The task's prompt, followed by how to give the result."""
    return f"{task.prompt.rstrip()}\n\n" + templates.render(
        "result-format.md", file=result_file, tool=result_tool
    )


def execute(
    task: Task,
    argv: Sequence[str],
    env: Mapping[str, str],
    prompt: str | None,
    should_stop: Callable[[], bool],
) -> process.Exit:
    if prompt is not None:
        task.prompt_file.write_text(prompt, encoding="utf-8", errors="replace")
    job = process.Job(
        argv,
        task.folder,
        {**task.env, **env, "ABREAST_RESULT": str(task.result_file)},
        task.log,
        stdin=None if prompt is None else task.prompt_file,
        timeout=task.timeout,
        wrapper=task.wrapper,
    )
    return process.run(job, should_stop)


def cut_short(task: Task, ended: process.Exit) -> Outcome | None:
    if ended.stopped:
        return Outcome(failure="stopped", detail="stopped before it had finished")
    if ended.timed_out:
        limit = f"{task.timeout / 60:g}m" if task.timeout % 60 == 0 else f"{task.timeout:g}s"
        detail = f"still running after {limit}; raise `timeout`, or split the unit (log: {task.log})"
        return Outcome(failure="timeout", detail=detail)
    return None


def error(task: Task, cause: str) -> Outcome:
    return Outcome(failure="agent_error", detail=f"{cause} (log: {task.log})")


def session_lost(who: str, cause: str) -> Outcome:
    detail = f"{who} could not continue its conversation: {cause}"
    return Outcome(failure="agent_error", detail=detail, session_lost=True)


def crash(who: str, task: Task, ended: process.Exit, last_words: str) -> Outcome:
    return error(task, f"{who} exited with {ended.code}" + (f": {last_words}" if last_words else ""))
