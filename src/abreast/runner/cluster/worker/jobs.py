"""Takes a job from its first call to its last."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import Any

from abreast import flock
from abreast.errors import AbreastError
from abreast.runner.cluster.wire import SILENCE_SECONDS, Lost, Order, shape
from abreast.runner.cluster.worker import attempts, clones, folders, gates, inspection
from abreast.runner.cluster.worker.line import Line
from abreast.runner.cluster.worker.site import Site
from abreast.runner.execution.executor import AttemptSpec, Stopped
from abreast.text import one_line


def work(worker: Any, home: str, job: str) -> None:
    with _calling(worker, home, job) as line:
        line.finish(_carry_out(line, line.call("order")))


def _carry_out(line: Line, order: Order) -> object:
    if not isinstance(spec := order.spec, AttemptSpec):
        return gates.run(line, order)
    name = spec.unit.label if order.kind == "attempt" else f"_{order.kind}"
    with folders.taken(order.run, name, line.job, inherited=True) as slot:
        try:
            if order.kind == "attempt":
                attempts.run(line, order, slot)
                return None
            if order.repository:
                clones.prepare(line, order.repository, slot)
            with Site(line, order, slot) as site, site.followed():
                if order.kind == "setup":
                    return site.at_home(site.executor.try_setup(site.here(spec)))
                return site.at_home(site.executor.run_throwaway_agent(site.here(spec), *order.throwaway))
        finally:
            # What an agent wrote stays until it has gone home.
            if slot.job == line.job and not attempts.has_begun(slot):
                slot.remove()


def _collect(worker: Any, home: str, job: str, run: str, left_by: str) -> None:
    """The runner has given up the job `left_by`, or never knew it."""
    with _calling(worker, home, job) as line:
        for slot in folders.slots_of(run):
            # A lane's tree is in use for as long as its worker keeps it.
            patience = SILENCE_SECONDS if attempts.has_begun(slot) else 0
            if slot.job == left_by:
                with suppress(flock.Held), flock.held(slot.lock, patience=patience):
                    if slot.job == left_by:
                        attempts.collect(line, slot) if attempts.has_begun(slot) else slot.remove()
        line.finish(None)


@contextmanager
def _calling(worker: Any, home: str, job: str) -> Iterator[Line]:
    with Line(worker, home, job) as line:
        try:
            yield line
        except Lost:
            pass
        except Stopped as error:
            line.finish(error)
        except AbreastError as error:
            line.finish(AbreastError(f"On the worker {line.worker}: {error.message}", code=error.code))
        except Exception as error:
            cause = str(error) if isinstance(error, OSError) else repr(error)
            line.finish(AbreastError(f"On the worker {line.worker}: {one_line(cause, 1000)}"))
            if not isinstance(error, OSError):
                raise  # For the worker's own log.


def _leave(_worker: Any, run: str) -> None:
    gates.release(f"{run} ")
    folders.remove_run(run)


CHORES: dict[str, Callable[..., object]] = {
    "shape": lambda _: shape(),
    "report": lambda _, question: inspection.report(question),
    "collect": _collect,
    "release": lambda _, rooms: gates.release(rooms),
    "leave": _leave,
}
