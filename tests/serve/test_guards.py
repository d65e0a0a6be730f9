"""Who may use a server, and how often."""

import socket

import pytest
from mcp import Client, MCPError

from abreast.serve.rate_limit import TokenBuckets
from support.servers import TOKEN, Server, lock_input, run_command

PATHS = ["/v1/status", "/v1/openapi.json", "/mcp", "/", "/assets/live.js"]


@pytest.mark.parametrize("host", ["localhost", "LOCALHOST:1234", "127.0.0.1:80", "[::1]:8642"])
def test_any_name_of_this_machine_is_answered(server, host):
    assert server.http.get("/v1/status", headers={"Host": host, "Origin": f"http://{host}"}).json()["ok"]


@pytest.mark.parametrize("host", ["site.invalid", "localhost.site.invalid", "127.0.0.1.invalid:80", "[::1"])
def test_without_a_token_no_other_name_is(server, host):
    assert {server.http.get(path, headers={"Host": host}).status_code for path in PATHS} == {403}


@pytest.mark.parametrize("origin", ["https://site.invalid", "null", "http://127.0.0.1:1", ""])
def test_another_sites_page_is_refused_with_a_token_or_without(server, guarded, origin):
    for each in (server, guarded):
        assert {each.http.get(path, headers={"Origin": origin}).status_code for path in PATHS} == {403}
        assert each.rpc("tools/list", {}, Origin=origin).status_code == 403


def test_with_a_token_a_proxy_may_use_any_name(guarded):
    headers = {"Host": "locks.invalid", "Origin": "https://locks.invalid"}
    assert guarded.http.get("/v1/status", headers=headers).json()["ok"]


@pytest.mark.parametrize(
    "given", [b"", b"Bearer", b"Bearer wrong", TOKEN.encode(), b"Bearer \xff", b"Basic \xff", b"Basic a"]
)
def test_every_route_needs_the_token(guarded, given):
    for path in PATHS:
        refused = guarded.http.get(path, headers={"Authorization": given}, params={"token": TOKEN})
        assert refused.status_code == 401 and TOKEN not in refused.text
        assert refused.headers["www-authenticate"].startswith("Bearer" if path in PATHS[:3] else "Basic")


def test_the_token_as_a_browsers_password_only_reads(guarded):
    assert "text/html" in guarded.http.get("/", auth=("anyone", TOKEN)).headers["content-type"]
    assert guarded.http.get("/v1/status", auth=(TOKEN, "wrong")).status_code == 401
    assert guarded.http.post("/v1/tools/penny-lock", json={}, auth=("anyone", TOKEN)).status_code == 401


def test_the_openapi_document_says_whether_a_token_is_needed(server, guarded):
    assert server.http.get("/v1/openapi.json").json()["security"] == []
    assert guarded.http.get("/v1/openapi.json").json()["security"] == [{"token": []}]


@pytest.mark.parametrize("host", ["0.0.0.0", "::", ""])
def test_it_will_not_listen_beyond_loopback_without_a_token(host, monkeypatch):
    monkeypatch.setattr(socket, "create_server", lambda *_, **__: pytest.fail("it went on to listen"))
    code, message = run_command("serve", "--host", host)
    assert code == 2 and "export ABREAST_TOKEN=" in message


def test_a_weak_token_is_refused(monkeypatch):
    monkeypatch.setenv("ABREAST_TOKEN", "secret")
    code, message = run_command("serve", "--port", 0)
    assert code == 2 and "at least 16" in message and "secret" not in message


def test_a_port_in_use_is_named(server):
    code, message = run_command("serve", "--port", server.port)
    assert code == 1 and f"port {server.port}: the port is in use" in message


def test_a_store_that_can_never_work_stops_the_start(monkeypatch):
    monkeypatch.setenv("ABREAST_STORE", "mysql://localhost/locks")
    code, message = run_command("serve", "--port", 0)
    assert code == 2 and "is not a store" in message


def test_a_bucket_refills_evenly_and_idle_clients_are_forgotten(clock):
    buckets = TokenBuckets(3, lambda: clock() * 10**6)
    assert [buckets.take("a") for _ in range(5)] == [0, 0, 0, 20, 20]
    assert buckets.take("b") == 0
    clock.advance(19.5)
    assert buckets.take("a") == 1
    clock.advance(0.5)
    assert [buckets.take("a"), buckets.take("a")] == [0, 20]
    clock.advance(3600)
    assert [buckets.take("a") for _ in range(4)] == [0, 0, 0, 20]
    assert len(buckets) == 1


@pytest.mark.anyio
async def test_a_server_keeps_to_its_agent_and_to_a_rate_limit_on_all_but_the_status(tmp_path):
    with Server(tmp_path / "store.db", "--rate-limit", "1", "--clone", "ann") as limited:
        as_another = limited.rpc("tools/call", {"name": "manta.board", "arguments": {"clone_id": "bob"}})
        assert as_another.json()["result"]["structuredContent"]["error"] == "forbidden"
        refused = limited.invoke("penny-lock", lock_input())
        assert (refused.status_code, refused.json()["error"]["code"]) == (429, "RATE_LIMITED")
        assert 1 <= int(refused.headers["retry-after"]) <= 60
        assert limited.http.get("/v1/status").status_code == 200
        async with Client(f"{limited.url}/mcp", mode="2026-07-28") as client:
            with pytest.raises(MCPError, match=r"RATE_LIMITED.*the next in \d+ s"):
                await client.call_tool("lab.list_tools", {})
