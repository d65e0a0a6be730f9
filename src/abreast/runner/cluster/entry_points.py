"""The functions that Dask calls. The scheduler imports this module too, so it loads nothing by itself.

`version` keeps its name and its answer in every release.
"""

import asyncio
from typing import Any


def version() -> str:
    from importlib import metadata

    return metadata.version("abreast")


def run_job(runner_queue: str, job: str) -> None:
    """As a task, so that it takes a place. It does nothing until the runner has answered."""
    from distributed import get_worker

    from abreast.runner.cluster.worker import jobs

    jobs.run(get_worker(), runner_queue, job)


async def run_operation(name: str, *arguments: Any, dask_worker: Any) -> Any:
    """A chore that must not wait for a place."""

    def operation() -> Any:
        from abreast.runner.cluster.worker import jobs

        return jobs.OPERATIONS[name](dask_worker, *arguments)

    return await asyncio.to_thread(operation)
