"""The primitives as a caller of `lab.*` sees them."""

import threading
import uuid
from concurrent.futures import ThreadPoolExecutor

from abreast.operations import Context, call
from abreast.primitives.tools import FAMILY
from support.repos import wait_until

OPERATIONS = {operation.name: operation for operation in FAMILY.operations}
LOCK, LEASE, SEMAPHORE = "penny-lock", "freshness-lease", "swarm-semaphore"
STAMP, BATON, TICKET = "global-seen-stamp", "exactly-once-baton", "negative-cache-ticket"
GATE, BARRIER = "swarm-rate-gate", "barrier-bell"
DAY = 86_400


def new_key():
    return str(uuid.uuid4())


def waiting(store):
    with store.read() as tx:
        return tx.all("SELECT COUNT(*) FROM lab_waiters")[0][0]


class Lab:
    def __init__(self, store):
        self.store = store
        self._threads = ThreadPoolExecutor(32)
        self._waits = []

    def call(self, name, cancelled=None, **arguments):
        context = Context(self.store, cancelled=cancelled or threading.Event())
        return call(FAMILY, OPERATIONS[name], context, arguments).body

    def send(self, slug, input, key, cancelled=None):
        """The whole envelope."""
        input = {"namespace": "tests", **input}
        return self.call("lab.invoke_tool", cancelled, slug=slug, input=input, idempotency_key=key)

    def result(self, slug, **input):
        body = self.send(slug, input, new_key())
        assert body["ok"], body
        return body["result"]

    def error(self, slug, **input):
        return self.send(slug, input, new_key())["error"]

    def start_waiting(self, slug, input, key=None, queued=True):
        """A future of the envelope, once the call has its place in the queue. `.hang_up()` cancels it."""
        before, cancelled = waiting(self.store), threading.Event()
        wait = self._threads.submit(
            self.send, slug, {"wait_seconds": 150, **input}, key or new_key(), cancelled
        )
        wait.hang_up = cancelled.set
        self._waits.append(wait)
        wait_until(lambda: not queued or wait.done() or waiting(self.store) > before)
        assert not wait.done(), wait.result()
        return wait

    def close(self):
        for wait in self._waits:
            wait.hang_up()
        self._threads.shutdown()
