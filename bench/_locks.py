"""The contenders of bench/locks.py. Each is a context manager that gives a function: one lock and unlock."""

import secrets
import subprocess
import sys
import uuid
from contextlib import closing, contextmanager
from pathlib import Path

import apsw
import filelock
import psycopg
import redis

import abreast
from abreast.operations import Context, call
from abreast.primitives.tools import FAMILY, INVOKE
from abreast.store import open_store

ROOT = Path(__file__).parents[1]
sys.path.insert(0, str(ROOT / "tests"))

from support import postgres  # noqa: E402
from support.repos import wait_until  # noqa: E402


def nothing():
    pass


def _holding(lock):
    def cycle(inside=nothing):
        with lock():
            inside()

    return cycle


@contextmanager
def python_api(location):
    with abreast.connect(location) as client:
        yield _holding(lambda: client.lock("bench"))


def invoke(context, slug, **input):
    arguments = {"slug": slug, "input": {"namespace": "bench", **input}, "idempotency_key": str(uuid.uuid4())}
    return call(FAMILY, INVOKE, context, arguments).body["result"]


@contextmanager
def invoke_tool(location):
    """As MCP and REST call it, with a replay for each call, and on a new key each time."""

    def cycle():
        fields = {"key": secrets.token_hex(8), "owner": "bench"}
        assert invoke(context, "penny-lock", **fields, ttl_seconds=30)["acquired"]
        assert invoke(context, "penny-lock", **fields, action="release")["released"]

    with open_store(location) as store:
        context = Context(store)
        yield cycle


def _two_transactions(database, begin):
    def cycle():
        for _ in range(2):
            database.execute(begin)
            database.execute("UPDATE bare SET value = value + 1")
            database.execute("COMMIT")

    database.execute("CREATE TABLE bare (value BIGINT); INSERT INTO bare VALUES (0)")
    return cycle


@contextmanager
def bare_sqlite(path):
    with closing(apsw.Connection(path)) as database:
        database.execute("PRAGMA journal_mode=WAL; PRAGMA synchronous=FULL; PRAGMA fullfsync=ON").fetchall()
        yield _two_transactions(database, "BEGIN IMMEDIATE")


@contextmanager
def bare_postgres(url):
    with psycopg.connect(url, autocommit=True) as database:
        yield _two_transactions(database, "BEGIN")


@contextmanager
def redis_lock(port):
    with redis.Redis("127.0.0.1", port) as client:
        yield _holding(lambda: client.lock("bench", timeout=30))


@contextmanager
def file_lock(path):
    lock = filelock.FileLock(path)
    yield _holding(lambda: lock)


@contextmanager
def redis_server(folder):
    """Gives the port of a Redis that syncs every write before it answers."""
    port = postgres.free_port()
    command = [ROOT / ".tools/redis/redis-server", "--bind", "127.0.0.1", "--port", str(port), "--save", ""]
    command += ["--appendonly", "yes", "--appendfsync", "always"]

    def answers():
        try:
            return redis.Redis("127.0.0.1", port).ping()
        except redis.ConnectionError:
            return False

    with subprocess.Popen(command, cwd=folder, stdout=subprocess.DEVNULL) as server:
        try:
            wait_until(answers)
            yield port
        finally:
            server.terminate()


def durable_postgres():
    """The tests' server, but with the settings that PostgreSQL comes with."""
    for name in list(postgres.SETTINGS):
        if name not in ("listen_addresses", "unix_socket_directories"):
            del postgres.SETTINGS[name]
    return postgres.PostgresServer()
