"""Behind a real PgBouncer in transaction mode, which hands each transaction another connection."""

import os
import re
import subprocess
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import psycopg
import pytest

import abreast
from support.postgres import PASSWORD, free_port
from support.repos import wait_until
from support.runs import command

pytestmark = pytest.mark.full

PROGRAM = Path(__file__).parents[2] / ".tools/pgbouncer/pgbouncer"
SETTINGS = """\
[databases]
postgres = host=127.0.0.1 port={server}
[pgbouncer]
listen_addr = 127.0.0.1
listen_port = {port}
unix_socket_dir =
auth_type = scram-sha-256
auth_file = pooler-users
pool_mode = transaction
default_pool_size = 3
server_round_robin = 1
"""


@pytest.fixture
def pooled(postgres):
    """The location of an empty store."""
    assert PROGRAM.exists(), "PgBouncer is missing: run `make .tools/pgbouncer/pgbouncer`"
    port, version = free_port(), subprocess.check_output([PROGRAM, "--version"], text=True)
    settings = SETTINGS.format(server=postgres.port, port=port)
    if tuple(map(int, re.findall(r"\d+", version)[:2])) >= (1, 21):
        settings += "max_prepared_statements = 0\n"  # As it was before.
    for name, text in (("pooler.ini", settings), ("pooler-users", f'"tests" "{PASSWORD}"\n')):
        (postgres.folder / name).write_text(text)
        (postgres.folder / name).chmod(0o644)
    argv = [PROGRAM, "--quiet", *(["--user", "nobody"] if os.getuid() == 0 else []), "pooler.ini"]
    location = postgres.new_store().replace(f":{postgres.port}/", f":{port}/")

    def answers():
        assert pooler.poll() is None
        try:
            psycopg.connect(location.partition("?")[0]).close()
        except psycopg.OperationalError:
            return False
        return True

    with subprocess.Popen(argv, cwd=postgres.folder) as pooler:
        try:
            wait_until(answers)
            yield location
        finally:
            pooler.kill()


def test_more_clients_than_connections_share_a_lock(pooled, tmp_path):
    def take_turns(_):
        with abreast.connect(pooled) as client:
            for _ in range(15):
                with client.lock("k"):
                    (tmp_path / "inside").mkdir()
                    (tmp_path / "inside").rmdir()
        return True

    with ThreadPoolExecutor(6) as threads:
        assert all(threads.map(take_turns, range(6)))


def test_a_run_merges(pooled, project, monkeypatch):
    monkeypatch.setenv("ABREAST_STORE", pooled)
    ended = project.run(command("one", "touch one"), command("two", "touch two"), gates=["true"])
    assert (ended.code, project.files(ended.branch)) == (0, {"one", "two"})
