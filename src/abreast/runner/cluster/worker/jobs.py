"""Runs a job on a worker, and reports its result or its error to the runner."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import Any

from abreast import flock
from abreast.errors import AbreastError
from abreast.runner.cluster.protocol import TIMEOUT_SECONDS, ConnectionLost, JobSpec, schema_hash
from abreast.runner.cluster.worker import attempts, capabilities, clones, folders, gates
from abreast.runner.cluster.worker.channel import Channel
from abreast.runner.cluster.worker.context import JobContext
from abreast.runner.execution.executor import AttemptSpec, Stopped
from abreast.text import one_line


def run(worker: Any, runner_queue: str, job: str) -> None:
    with _connected(worker, runner_queue, job) as channel:
        channel.finish(_run(channel, channel.call("job_spec")))


def _run(channel: Channel, job_spec: JobSpec) -> object:
    if not isinstance(spec := job_spec.spec, AttemptSpec):
        return gates.run(channel, job_spec)
    name = spec.unit.label if job_spec.kind == "attempt" else f"_{job_spec.kind}"
    with folders.create(job_spec.run, name, channel.job, inherited=True) as job_folder:
        try:
            if job_spec.kind == "attempt":
                attempts.run(channel, job_spec, job_folder)
                return None
            if job_spec.repository:
                clones.prepare(channel, job_spec.repository, job_folder)
            with JobContext(channel, job_spec, job_folder) as context, context.streaming_logs():
                executor, here = context.executor, context.with_worker_paths(spec)
                if job_spec.kind == "setup":
                    return context.with_runner_paths(executor.try_setup(here))
                return context.with_runner_paths(executor.run_throwaway_agent(here, *job_spec.throwaway))
        finally:
            # What an agent wrote stays until the runner has it.
            if job_folder.job == channel.job and not attempts.has_begun(job_folder):
                job_folder.remove()


def _collect(worker: Any, runner_queue: str, job: str, run: str, left_by: str) -> None:
    """Sends and removes what the job `left_by` left. The runner has abandoned it, or never knew it."""
    with _connected(worker, runner_queue, job) as channel:
        for job_folder in folders.job_folders(run):
            # Wait only for an attempt: a lane's tree stays locked for as long as its worker keeps it.
            patience = TIMEOUT_SECONDS if attempts.has_begun(job_folder) else 0
            if job_folder.job == left_by:
                with suppress(flock.Held), flock.held(job_folder.lock, patience=patience):
                    if job_folder.job != left_by:
                        continue  # Its job ended while this one waited.
                    if attempts.has_begun(job_folder):
                        attempts.collect(channel, job_folder)
                    else:
                        job_folder.remove()
        channel.finish(None)


@contextmanager
def _connected(worker: Any, runner_queue: str, job: str) -> Iterator[Channel]:
    with Channel(worker, runner_queue, job) as channel:
        try:
            yield channel
        except ConnectionLost:
            pass
        except Stopped as error:
            channel.finish(error)
        except AbreastError as error:
            channel.finish(AbreastError(f"On the worker {channel.worker}: {error.message}", code=error.code))
        except Exception as error:
            cause = str(error) if isinstance(error, OSError) else repr(error)
            channel.finish(AbreastError(f"On the worker {channel.worker}: {one_line(cause, 1000)}"))
            if not isinstance(error, OSError):
                raise  # For the worker's own log.


def _leave(_worker: Any, run: str) -> None:
    gates.release(f"{run} ")
    folders.remove_run(run)


OPERATIONS: dict[str, Callable[..., object]] = {
    "schema_hash": lambda _: schema_hash(),
    "capabilities": lambda _, probe: capabilities.detect(probe),
    "collect": _collect,
    "release": lambda _, prefix: gates.release(prefix),
    "leave": _leave,
}
