"""The functions that Dask calls. The scheduler imports this module too, so it loads nothing by itself.

`version` keeps its name and its answer in every release.
"""

import asyncio
from typing import Any


def version() -> str:
    from importlib import metadata

    return metadata.version("abreast")


def run_job(runner_queue: str, job: str) -> None:
    """Runs as a Dask task, so that it takes a slot. It does nothing until the runner has answered."""
    from distributed import get_worker

    from abreast.runner.cluster.worker import jobs

    jobs.run(get_worker(), runner_queue, job)


async def run_operation(name: str, *arguments: Any, dask_worker: Any) -> Any:
    """Runs outside Dask's task queue, since a probe or a clean-up must not wait for a slot."""

    def operation() -> Any:
        from abreast.runner.cluster.worker import jobs

        return jobs.OPERATIONS[name](dask_worker, *arguments)

    return await asyncio.to_thread(operation)
