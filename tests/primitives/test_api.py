"""The Python API. Tests push the client's clock forward, and never wait for a TTL."""

import math
import multiprocessing
import pickle
import signal
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import httpx
import pytest

import abreast
from abreast import AbreastError, GrantLost, NotGranted
from abreast.errors import StoreUnavailable
from abreast.primitives import admin
from abreast.primitives.api import keepalive, transport
from support.postgres import free_port
from support.primitives import LOCK, new_key, waiting
from support.repos import wait_until
from support.servers import TOKEN

TTL = 600


@pytest.fixture(params=["file", "postgres", "server"])
def client(request, file):
    location = file
    if request.param == "postgres":
        location = request.getfixturevalue("postgres").new_store()
    elif request.param == "server":
        location = request.getfixturevalue("shared_server").url
    with abreast.connect(location, namespace=new_key(), token=TOKEN) as connected:
        yield connected


@pytest.fixture
def local(file):
    with abreast.connect(file, namespace="tests") as connected:
        yield connected


@pytest.fixture
def skip_ahead(monkeypatch):
    def skip(seconds):
        earlier = keepalive.now
        monkeypatch.setattr(keepalive, "now", lambda: earlier() + seconds)

    return skip


def status(client):
    return client.invoke(LOCK, {"action": "status", "key": "k"})


def test_importing_the_package_loads_nothing_else():
    code = "import sys; before = set(sys.modules); import abreast; print(*set(sys.modules) - before)"
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "abreast\n"
    assert all(getattr(abreast, name).__name__ == name for name in abreast.__all__)
    assert not hasattr(abreast, "missing")


def test_a_grant_excludes_others_until_its_block_ends_however_it_ends(client):
    for take in (client.lock, client.lease, lambda key, **options: client.semaphore(key, 1, **options)):
        with pytest.raises(ZeroDivisionError), take("k", ttl=TTL) as first:
            with pytest.raises(NotGranted, match="'k' is taken") as refusal, take("k", wait=0.01):
                pytest.fail("two holders")
            assert 0 < refusal.value.retry_after <= TTL
            raise ZeroDivisionError
        with take("k", ttl=TTL, wait=0) as second:
            assert second.fence > first.fence
        assert not first.lost and not second.lost


def test_the_other_primitives(client):
    assert [client.seen(content, ttl=TTL) for content in ("é", "é".encode(), "e")] == [False, True, False]

    baton = client.issue_baton(ttl=TTL)
    assert [client.consume_baton(baton), client.consume_baton(baton, wait=None)] == [True, False]

    client.record_failure("k", "GONE", ttl=TTL)
    assert [client.recent_failure(key) for key in "kl"] == ["GONE", None]

    client.throttle("k", 1, TTL, capacity=3, tokens=3)
    assert client.invoke("swarm-rate-gate", {"action": "status", "key": "k"})["remaining_tokens"] == 0
    with pytest.raises(NotGranted) as refusal:
        client.throttle("k", 1, TTL, capacity=3, tokens=2, wait=0)
    assert TTL < refusal.value.retry_after <= 2 * TTL

    assert not client.arrive("k", 3, ttl=TTL, wait=0)
    with ThreadPoolExecutor() as pool:
        assert list(pool.map(lambda _: client.arrive("k", 3, ttl=TTL), range(2))) == [True, True]


def test_a_failure_has_the_same_code_everywhere_and_can_cross_processes(client):
    mark = {"content_sha256": "0" * 64, "ttl_seconds": 1}
    client.invoke("global-seen-stamp", mark, "k" * 16)
    for code, fail in [
        ("INVALID_INPUT", client.lock("k", ttl=0.5).__enter__),
        ("INVALID_INPUT", client.lock("k", wait=-1).__enter__),
        ("INVALID_INPUT", lambda: client.throttle("k", 0)),
        ("INVALID_INPUT", lambda: client.recent_failure(object())),
        ("NO_MATCH", lambda: client.invoke("../status", {})),
        (
            "IDEMPOTENCY_CONFLICT",
            lambda: client.invoke("global-seen-stamp", {**mark, "ttl_seconds": 2}, "k" * 16),
        ),
        ("INVALID_INPUT", lambda: (client.close(), status(client))),
    ]:
        with pytest.raises(AbreastError) as failure:
            fail()
        copy = pickle.loads(pickle.dumps(failure.value))
        assert (copy.code, str(copy)) == (code, str(failure.value))


def test_a_grant_is_renewed_and_says_when_it_is_lost(client, skip_ahead):
    told = threading.Event()
    with (
        pytest.raises(GrantLost, match="lock 'k'"),
        client.lock("k", ttl=TTL, holder="me", on_lost=told.set) as grant,
    ):
        first = status(client)
        time.sleep(0.002)
        skip_ahead(TTL / 3)
        wait_until(lambda: status(client)["expires_at"] > first["expires_at"])
        assert (status(client)["fence"], grant.lost) == (grant.fence, False)

        client.invoke(LOCK, {"action": "release", "key": "k", "owner": "me"})
        client.invoke(LOCK, {"key": "k", "owner": "me", "ttl_seconds": TTL})
        skip_ahead(TTL / 3)
        wait_until(told.is_set)
        with pytest.raises(GrantLost):
            grant.check()
    assert status(client)["held"], "the later grant is left alone"


def test_a_loss_that_no_renewal_saw_is_raised_on_exit(local):
    with pytest.raises(GrantLost, match="released by another"), local.lock("k", ttl=TTL, holder="me"):
        local.invoke(LOCK, {"action": "release", "key": "k", "owner": "me"})


def test_a_grant_is_given_up_before_it_expires_even_while_its_renewal_hangs(local, file_lab, skip_ahead):
    told = threading.Event()
    with (
        pytest.raises(GrantLost, match="in time"),
        local.lock("k", ttl=TTL, on_lost=told.set),
        file_lab.store.write(),
    ):
        skip_ahead(TTL / 3)
        wait_until(lambda: sum(thread.name == "abreast-keepalive" for thread in threading.enumerate()) > 1)
        skip_ahead(TTL * 0.6)
        wait_until(told.is_set)


def test_a_grant_outlasts_a_short_outage(local, file_lab, skip_ahead):
    with local.lock("k", ttl=TTL) as grant:
        first = status(local)["expires_at"]
        admin.set_paused(file_lab.store, LOCK, True)
        skip_ahead(TTL / 3)
        wait_until(lambda: "paused" in grant._last_error and grant._renew_at < math.inf)
        admin.set_paused(file_lab.store, LOCK, False)
        time.sleep(0.002)
        skip_ahead(TTL / 20)
        wait_until(lambda: status(local)["expires_at"] > first)


def test_a_process_that_can_start_no_thread_renews_later_or_is_told_of_its_loss(
    local, skip_ahead, monkeypatch
):
    refused, told = [], threading.Event()

    def refuse(thread):
        refused.append(thread)
        raise RuntimeError("can't start new thread")

    with pytest.raises(GrantLost), local.lock("k", ttl=TTL, on_lost=told.set):
        first = status(local)["expires_at"]
        with monkeypatch.context() as patch:
            patch.setattr(threading.Thread, "start", refuse)
            skip_ahead(TTL / 3)
            wait_until(lambda: refused)
        wait_until(lambda: status(local)["expires_at"] > first)
        monkeypatch.setattr(threading.Thread, "start", refuse)
        skip_ahead(TTL)
        wait_until(told.is_set)


def test_a_grant_after_a_long_wait_has_its_whole_ttl(local, file_lab, skip_ahead):
    def lost_on_entering():
        with local.lock("k", ttl=TTL) as grant:
            return grant.lost

    file_lab.result(LOCK, key="k", owner="other", ttl_seconds=TTL)
    with ThreadPoolExecutor() as pool:
        entered = pool.submit(lost_on_entering)
        wait_until(lambda: waiting(file_lab.store))
        skip_ahead(2 * TTL)
        file_lab.result(LOCK, action="release", key="k", owner="other")
        assert entered.result() is False


def test_a_lost_response_never_acts_twice(client, monkeypatch):
    keys = set()

    def losing_each_first_answer(real):
        def send(self, slug, input, key, repeatable):
            answer = real(self, slug, input, key, repeatable)
            if key in keys:
                return answer
            keys.add(key)
            raise StoreUnavailable("The connection broke.", code="DEPENDENCY_UNAVAILABLE")

        return send

    kind = type(client._transport)
    monkeypatch.setattr(kind, "_send", losing_each_first_answer(kind._send))
    monkeypatch.setattr(transport, "_RETRY_DELAY_SECONDS", 0)
    assert not client.seen("x", ttl=TTL)
    assert client.consume_baton(client.issue_baton(ttl=TTL))
    for _ in range(2):
        client.throttle("k", 2, TTL, wait=0)
        with client.semaphore("k", 1, ttl=TTL, wait=0):
            pass


def count_under_a_lock(client, counter):
    for _ in range(8):
        with client.lock("k", ttl=TTL):
            counter.write_text(str(int(counter.read_text()) + 1))


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_forked_processes_take_turns_and_leave_their_parents_grant_alone(client, tmp_path):
    counter = tmp_path / "counter"
    counter.write_text("0")
    fork = multiprocessing.get_context("fork")
    with client.lease("parent", ttl=TTL):
        children = [fork.Process(target=count_under_a_lock, args=(client, counter)) for _ in range(3)]
        for child in children:
            child.start()
        for child in children:
            child.join()
    assert counter.read_text() == "24"


def test_what_a_callback_starts_can_be_signalled(local, skip_ahead):
    masks = []
    with (
        pytest.raises(GrantLost),
        local.lock("k", on_lost=lambda: masks.append(signal.pthread_sigmask(0, ()))),
    ):
        skip_ahead(30)
        assert wait_until(lambda: masks) == [set()]


def test_a_wrong_location_or_token_fails_at_once(shared_server, monkeypatch):
    for location, token, code in [
        (f"http://user:hunter2@127.0.0.1:{free_port()}", None, "DEPENDENCY_UNAVAILABLE"),
        (f"postgresql://user:hunter2@127.0.0.1:{free_port()}/db", None, "DEPENDENCY_UNAVAILABLE"),
        ("http://127.0.0.1:port", None, "INVALID_INPUT"),
        (f"http://127.0.0.1:{int(shared_server.url.rpartition(':')[2]) + 2**16}", TOKEN, "INVALID_INPUT"),
        ("http://a..b", None, "INVALID_INPUT"),
        ("http://:8642", None, "INVALID_INPUT"),
        ("redis://127.0.0.1", None, "INVALID_INPUT"),
        (shared_server.url, "hunter2", "UNAUTHORIZED"),
        (shared_server.url, "hunter2\nX: y", "INVALID_INPUT"),
    ]:
        with pytest.raises(AbreastError) as failure:
            abreast.connect(location, token=token)
        assert (failure.value.code, "hunter2" in str(failure.value)) == (code, False)

    monkeypatch.setenv("ABREAST_TOKEN", TOKEN + "\n")
    with abreast.connect(f"{shared_server.url}/mcp?source=docs") as connected:
        assert connected.recent_failure("k") is None


def test_a_proxy_that_cannot_be_used_is_explained(monkeypatch):
    monkeypatch.setenv("all_proxy", f"gopher://user:hunter2@127.0.0.1:{free_port()}")
    with pytest.raises(AbreastError, match="ALL_PROXY") as failure:
        abreast.connect(f"http://127.0.0.2:{free_port()}")
    assert "hunter2" not in str(failure.value)


def test_a_client_waits_as_long_as_retry_after_says(shared_server, monkeypatch):
    limited = {"ok": False, "error": {"code": "RATE_LIMITED", "message": "Too fast."}}
    answers = [
        httpx.Response(429, json=limited, headers={"Retry-After": "7"}),
        httpx.Response(502, text="<html>"),
    ]
    pauses = []
    with abreast.connect(shared_server.url, token=TOKEN) as connected, monkeypatch.context() as patch:
        real = httpx.Client.request
        patch.setattr(httpx.Client, "request", lambda *a, **k: answers.pop(0) if answers else real(*a, **k))
        patch.setattr(
            transport, "time", type("Time", (), {"monotonic": time.monotonic, "sleep": pauses.append})
        )
        assert connected.recent_failure("k") is None
    assert pauses == [7, 0.25]


def test_a_client_of_a_store_does_not_load_httpx(tmp_path):
    code = "import sys, abreast; abreast.connect(sys.argv[1]).close(); print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", code, tmp_path / "store.db"], text=True).split()
    assert "apsw" in loaded and "httpx" not in loaded
