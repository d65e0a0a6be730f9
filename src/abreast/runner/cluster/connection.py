"""The runner's one connection to a Dask scheduler. No call here waits without a limit."""

import asyncio
import logging
import pickle
import secrets
import ssl
import warnings
from collections.abc import Awaitable, Callable
from contextlib import suppress
from typing import Any, TypeVar

from abreast.errors import AbreastError
from abreast.runner.cluster import entry_points
from abreast.runner.cluster.protocol import (
    RESOURCE,
    TIMEOUT_SECONDS,
    Answer,
    Call,
    Capabilities,
    Probe,
    schema_hash,
)
from abreast.text import one_line

_T = TypeVar("_T")
_CONNECT_SECONDS = 10
_REPORT_SECONDS = 60
_TLS_ADVICE = "DASK_DISTRIBUTED__COMM__TLS__CA_FILE, …__CLIENT__CERT and …__CLIENT__KEY"


class Unreachable(AbreastError):
    code = "cluster_unreachable"


class Connection:
    def __init__(self, address: str) -> None:
        self.address, self.is_broken = address, False
        self._client = _connect(address)
        self._loop = self._client.loop.asyncio_loop
        self._runner_queue = f"abreast-{secrets.token_hex(12)}"
        self._calls: Any = None

    def scheduler_problem(self) -> str:
        """The scheduler unpickles each task, so it must be able to import abreast."""
        try:
            self._wait(lambda: self._client.run_on_scheduler(entry_points.version), _CONNECT_SECONDS)
        except (OSError, TimeoutError) as error:
            raise self._no_answer(error) from None
        except Exception as error:
            return f"The scheduler at {self.address} can't load abreast ({_cause(error)}). Install it there."
        return ""

    def workers(self) -> dict[str, Any]:
        """The scheduler's information on each worker, by address."""
        try:
            answer = self._wait(lambda: self._client.scheduler.identity(n_workers=-1), TIMEOUT_SECONDS)
        except Exception as error:
            self.is_broken = True
            raise self._no_answer(error) from None
        return dict(answer["workers"])

    def capabilities(self, worker: str, probe: Probe) -> Capabilities:
        """Raises Unreachable if the worker does not answer, which it may do later."""
        try:
            theirs = self._on(worker, entry_points.version, seconds=TIMEOUT_SECONDS)
            if theirs != (ours := entry_points.version()):
                return Capabilities(
                    problem=f"It has abreast {theirs}, and this is {ours}. Install the same one."
                )
            if (
                self._on(worker, entry_points.run_operation, "schema_hash", seconds=_REPORT_SECONDS)
                != schema_hash()
            ):
                return Capabilities(
                    problem=f"It runs another build of abreast {ours}. Install this one, and restart it."
                )
            found: Capabilities = self._on(
                worker, entry_points.run_operation, "capabilities", probe, seconds=_REPORT_SECONDS
            )
        except (OSError, TimeoutError) as error:
            raise Unreachable(f"It does not answer: {_cause(error)}.") from None
        except Exception as error:
            return Capabilities(
                problem=f"It can't load abreast ({_cause(error)}). Install it there with the `cluster` extra."
            )
        return found

    def clean_up(self, workers: list[str], *operation: Any) -> None:
        """Best effort: a worker that does not answer in time keeps the files."""
        with suppress(Exception):
            self._wait(
                lambda: self._client.run(
                    entry_points.run_operation, *operation, workers=workers, on_error="ignore"
                ),
                5,
            )

    def listen(self, take: Callable[[Call], None]) -> None:
        """`take` gets every call of every job, and must not block."""
        self._calls = self.queue(self._runner_queue)

        async def listen() -> None:
            with suppress(Exception):
                while data := await self._calls.get():
                    take(pickle.loads(data))
            self.is_broken = True

        self._listening = asyncio.run_coroutine_threadsafe(listen(), self._loop)

    def queue(self, name: str) -> Any:
        from distributed import Queue

        try:
            # In another thread, since on Dask's event loop the queue would be created twice.
            return self._wait(lambda: asyncio.to_thread(Queue, name, self._client), TIMEOUT_SECONDS)
        except Exception as error:
            self.is_broken = True
            raise self._no_answer(error) from None

    def submit(self, job: str, worker: str, *, has_resource: bool) -> Any:
        options = {"resources": {RESOURCE: 1}} if has_resource else {}
        try:
            return self._client.submit(
                entry_points.run_job,
                self._runner_queue,
                job,
                key=job,
                workers=[worker],
                allow_other_workers=False,
                **options,
            )
        except Exception as error:
            self.is_broken = True
            raise Unreachable(
                f"The scheduler at {self.address} did not accept a job: {_cause(error)}."
            ) from None

    def collect(self, job: str, worker: str, run: str, left_by: str) -> None:
        """Starts a job that sends back what the job `left_by` left. It takes no slot."""
        operation = ("collect", self._runner_queue, job, run, left_by)
        self._start(
            lambda: self._client.run(entry_points.run_operation, *operation, workers=[worker], wait=False)
        )

    def answer(self, queue: Any, answer: Answer, on_failure: Callable[[], None]) -> None:
        data = pickle.dumps(answer)
        self._start(lambda: queue.put(data), on_failure)

    def close_queue(self, queue: Any, *, is_dropped: bool) -> None:
        async def close_queue() -> None:
            if is_dropped:
                await queue.put(pickle.dumps(Answer("", 0, "dropped")))
            queue.close()

        self._start(close_queue)

    def close(self) -> None:
        was_broken, self.is_broken = self.is_broken, True
        with suppress(Exception):
            if self._calls and not was_broken:
                # A `get` that is cancelled here would stay in the scheduler, so it gets an empty message.
                self._wait(lambda: self._calls.put(b""), 2)
                self._listening.result(2)
                self._calls.close()
        with suppress(Exception):
            self._client.close(timeout=2)

    def _no_answer(self, error: Exception) -> Unreachable:
        return Unreachable(f"The scheduler at {self.address} does not answer: {_cause(error)}.")

    def _on(self, worker: str, function: Any, *arguments: Any, seconds: float) -> Any:
        return self._wait(lambda: self._client.run(function, *arguments, workers=[worker]), seconds)[worker]

    def _wait(self, start: Callable[[], Awaitable[_T]], seconds: float) -> _T:
        """Calls Dask on its event loop, where its methods return awaitables, so a timeout cancels them."""

        async def limited() -> _T:
            return await asyncio.wait_for(start(), seconds)

        if self._loop.is_closed():
            raise OSError("the connection is closed")
        return asyncio.run_coroutine_threadsafe(limited(), self._loop).result(seconds + 1)

    def _start(
        self, start: Callable[[], Awaitable[Any]], on_failure: Callable[[], None] = lambda: None
    ) -> None:
        async def guarded() -> None:
            try:
                await start()
            except Exception:
                on_failure()

        if self._loop.is_closed():
            on_failure()
        else:
            asyncio.run_coroutine_threadsafe(guarded(), self._loop)


def _connect(address: str) -> Any:
    try:
        import distributed
    except ImportError:
        raise AbreastError(
            "`workers` needs Dask. Install abreast with its `cluster` extra: pip install '.[cluster]'."
        ) from None
    # Dask's logs would garble the run's output. The failures that matter also come as exceptions.
    for name in list(logging.root.manager.loggerDict):
        if name.partition(".")[0] in ("distributed", "tornado", "asyncio"):
            logging.getLogger(name).setLevel(logging.CRITICAL + 1)
    warnings.filterwarnings("ignore", module=r"distributed\.|asyncio\.|tornado\.")
    warnings.filterwarnings("ignore", message="coroutine .* was never awaited")
    is_tls = address.startswith("tls://")
    try:
        security: Any = distributed.Security()
        if is_tls and not (security.tls_ca_file and security.tls_client_cert):
            raise Unreachable(f"{address} needs a certificate. Set {_TLS_ADVICE}.")
        security.get_connection_args("client")
    except (OSError, ValueError) as error:
        raise Unreachable(f"The certificate can't be loaded: {_cause(error)}. Check {_TLS_ADVICE}.") from None
    try:
        return distributed.Client(
            address,
            timeout=_CONNECT_SECONDS,
            security=security,
            set_as_default=False,
            direct_to_workers=False,
        )
    except Exception as error:
        raise Unreachable(_why_unreachable(address, error)) from None


def _why_unreachable(address: str, error: BaseException) -> str:
    causes = [error]
    while (cause := causes[-1].__cause__ or causes[-1].__context__) and cause not in causes:
        causes.append(cause)
    text = " ".join(map(repr, causes))
    if any(isinstance(cause, ssl.SSLError) for cause in causes) or "certificate" in text.lower():
        return (
            f"The scheduler at {address} and this machine do not accept each other's certificate:"
            f" {_cause(causes[-1])}. Check {_TLS_ADVICE}."
        )
    if "ConnectionRefused" in text:
        return f"Nothing listens at {address}. Start `dask scheduler` there, or correct the address."
    advice = (
        f"If it runs, it may have refused this machine's certificate: check {_TLS_ADVICE}."
        if address.startswith("tls://")
        else "If it runs with TLS, the address starts with tls://."
    )
    return f"No Dask scheduler answers at {address}: {_cause(causes[-1])}. {advice}"


def _cause(error: BaseException) -> str:
    return one_line(
        str(error) or ("it took too long" if isinstance(error, TimeoutError) else repr(error)), 200
    )
