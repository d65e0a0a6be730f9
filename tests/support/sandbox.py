"""The real bubblewrap, and commands run inside it."""

import itertools
import os
import sys
from pathlib import Path
from typing import NamedTuple

import pytest

from abreast import process, sandbox

PROGRAMS = Path(__file__).parents[2] / ".tools/bubblewrap"


class Ran(NamedTuple):
    code: int
    output: str
    log: Path


@pytest.fixture(scope="session")
def bubblewrap():
    if sys.platform != "linux":
        pytest.skip("bubblewrap runs only on Linux")
    # BWRAP_FOLDER is for trying another release.
    support = sandbox.detect({"PATH": os.environ.get("BWRAP_FOLDER") or str(PROGRAMS)})
    assert support.program, f"{support.problem} Run `make .tools/bubblewrap/bwrap`. {support.advice}"
    return support


@pytest.fixture
def sandboxed_job(bubblewrap, tmp_path):
    numbers = itertools.count()

    def make(policy, command, **env):
        env = {**os.environ, **env}
        log = tmp_path / f"logs/{next(numbers)}.log"
        wrapper = sandbox.wrapper(bubblewrap, policy, env)
        return process.Job(process.shell(command), Path(policy.folder), env, log, wrapper=wrapper)

    return make


@pytest.fixture
def sandboxed(sandboxed_job):
    def run(policy, command, **env):
        job = sandboxed_job(policy, command, **env)
        return Ran(process.run(job).code, job.log.read_text().strip(), job.log)

    return run
