"""Two servers on one store, of either kind: races, a server that is killed, a database that is away."""

import random
import threading
import time
import uuid
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import httpx
import pytest

from support.servers import Server, lock_input

CALLERS = 8
# The real command, which kills itself at its next commit of a change once the file `moment` exists.
DOOMED = """
import os, pathlib, signal
from abreast.cli import main
from abreast.store import {backend} as backend

commit, moment = backend._Connection.commit, pathlib.Path("moment")

def fatal_commit(connection, reading):
    if not (moment.exists() and connection.has_changes()):
        return commit(connection, reading)
    if moment.read_text() == "after":
        commit(connection, reading)
    os.kill(os.getpid(), signal.SIGKILL)

backend._Connection.commit = fatal_commit
main()
"""


@pytest.fixture(scope="module", params=["sqlite", "postgres"])
def kind(request):
    return request.param


@pytest.fixture(scope="module")
def pair(request, kind):
    if kind == "sqlite":
        yield request.getfixturevalue("server"), request.getfixturevalue("guarded")
        return
    location = request.getfixturevalue("postgres").new_store()
    with Server(location) as one, Server(location) as two:
        yield one, two


def race(pair, call):
    """What `call(server, number)` gives for each caller, all let go at once."""
    together = threading.Barrier(CALLERS)

    def run(number):
        together.wait()
        return call(pair[number % 2], number)

    with ThreadPoolExecutor(CALLERS) as threads:
        return list(threads.map(run, range(CALLERS)))


def stamp_input():
    return {"namespace": uuid.uuid4().hex, "content_sha256": "a" * 64, "ttl_seconds": 600}


RATE = {"key": "k", "capacity": 5, "refill_tokens": 1, "refill_interval_seconds": 3600}
# The slug, what all callers send, the field that tells them apart, and how many get what.
RACES = [
    ("penny-lock", {"key": "k"}, "owner", ("acquired", True, 1)),
    ("freshness-lease", {"action": "acquire", "key": "k"}, "holder", ("acquired", True, 1)),
    ("swarm-semaphore", {"action": "acquire", "key": "k", "capacity": 3}, "holder", ("acquired", True, 3)),
    ("swarm-rate-gate", {"action": "consume", **RATE}, "operation_key", ("allowed", True, 5)),
    ("global-seen-stamp", {"content_sha256": "a" * 64}, None, ("seen_before", False, 1)),
    ("exactly-once-baton", {"operation": "consume", "baton": "b"}, None, ("consumed", True, 1)),
    ("barrier-bell", {"action": "arrive", "key": "k", "threshold": 6}, "participant", ("released", False, 5)),
]


@pytest.mark.parametrize(("slug", "shared", "own", "expected"), RACES, ids=[race[0] for race in RACES])
def test_a_race_has_exactly_its_number_of_winners(pair, full, slug, shared, own, expected):
    field, value, winners = expected
    for _ in range(50 if full else 2):
        given = {"namespace": uuid.uuid4().hex, "ttl_seconds": 600, **shared}
        if slug == "exactly-once-baton":
            pair[0].invoke(slug, {**given, "operation": "issue"})

        def call(server, number, given=given):
            return server.invoke(slug, given | ({own: str(number)} if own else {})).json()["result"][field]

        assert race(pair, call).count(value) == winners


def test_a_race_for_a_claim_has_one_winner(pair):
    item = uuid.uuid4().hex

    def claim(server, number):
        arguments = {"clone_id": f"{item}-{number}", "item": item, "timeout_ms": 600_000}
        answer = server.rpc("tools/call", {"name": "manta.claim_work", "arguments": arguments}).json()
        return answer["result"]["structuredContent"].get("error", "won")

    assert sorted(race(pair, claim)) == ["conflict"] * (CALLERS - 1) + ["won"]


def test_one_call_sent_to_both_servers_acts_once(pair):
    stamp, key = stamp_input(), uuid.uuid4().hex
    answers = race(pair, lambda server, _: server.invoke("global-seen-stamp", stamp, key).json())
    assert [answer["result"]["seen_before"] for answer in answers] == [False] * CALLERS
    assert [answer["idempotency_replayed"] for answer in answers].count(False) == 1


# tests/store kills a writer before its commit too, without the cost of a server.
@pytest.mark.parametrize("moment", [pytest.param("before", marks=pytest.mark.full), "after"])
def test_a_server_killed_at_its_commit_leaves_effect_and_replay_or_neither(pair, kind, moment, tmp_path):
    survivor, stamp, key = pair[0], stamp_input(), uuid.uuid4().hex
    with Server(survivor.store, folder=tmp_path, program=("-c", DOOMED.format(backend=kind))) as doomed:
        doomed.invoke("global-seen-stamp", stamp_input())
        (tmp_path / "moment").write_text(moment)
        with pytest.raises(httpx.TransportError):
            doomed.invoke("global-seen-stamp", stamp, key)
        assert doomed.process.wait() == -9
    retry = survivor.invoke("global-seen-stamp", stamp, key).json()
    assert (retry["result"]["seen_before"], retry["idempotency_replayed"]) == (False, moment == "after")
    assert survivor.invoke("global-seen-stamp", stamp).json()["result"]["seen_before"]


@pytest.mark.full
@pytest.mark.parametrize("seed", range(10))
def test_a_server_killed_under_load_never_lets_a_retry_act_twice(pair, seed):
    sent, answered = [], threading.Event()

    def send_until_it_dies():
        with suppress(httpx.TransportError):
            while True:
                sent.append(call := (stamp_input(), uuid.uuid4().hex))
                doomed.invoke("global-seen-stamp", *call)
                answered.set()

    with Server(pair[0].store) as doomed, ThreadPoolExecutor(CALLERS) as threads:
        callers = [threads.submit(send_until_it_dies) for _ in range(CALLERS)]
        answered.wait(60)
        time.sleep(random.Random(seed).uniform(0, 0.2))
        doomed.process.kill()
        for caller in callers:
            caller.result()
    for stamp, key in sent:
        assert not pair[0].invoke("global-seen-stamp", stamp, key).json()["result"]["seen_before"]
        assert pair[1].invoke("global-seen-stamp", stamp).json()["result"]["seen_before"]


@pytest.mark.full
def test_a_server_starts_and_recovers_while_its_database_is_away(own_postgres):
    def assert_unavailable():
        for response in (server.invoke("penny-lock", lock, key), server.http.get("/v1/status")):
            assert (response.status_code, response.json()["error"]["code"]) == (503, "DEPENDENCY_UNAVAILABLE")
        board = server.rpc("tools/call", {"name": "manta.board", "arguments": {"clone_id": "a"}}).json()
        assert board["result"]["structuredContent"]["error"] == "state_error"
        assert server.http.get("/v1/catalog").status_code == 200

    lock, key = lock_input(), uuid.uuid4().hex
    own_postgres.stop()
    with Server(own_postgres.new_store()) as server:
        assert_unavailable()
        own_postgres.start()
        first = server.invoke("penny-lock", lock, key).json()
        assert first["result"]["acquired"] and not first["idempotency_replayed"]
        own_postgres.stop()
        assert_unavailable()
        own_postgres.start()
        retry = server.invoke("penny-lock", lock, key).json()
        assert (retry["result"], retry["idempotency_replayed"]) == (first["result"], True)
        assert "until it is back" in server.log and "only-for-tests" not in server.log
