"""What only one of the two databases has to get right, and where a store is."""

import os
import signal
import stat
import threading
from concurrent.futures import ThreadPoolExecutor

import apsw
import psycopg
import pytest

from abreast.errors import AbreastError, InvalidInput, StoreUnavailable
from abreast.store import open_store, repository_location, shown, user_location
from abreast.store.lazy import LazyStore
from support.postgres import PASSWORD
from support.repos import git, make_repo, wait_until


def take(store):
    with store.write() as tx:
        return tx.next_number("n")


def test_only_the_owner_can_read_the_files_whatever_the_umask(tmp_path):
    folder = tmp_path / "state"
    umask = os.umask(0)
    try:
        with open_store(str(folder / "store.db")) as store:
            take(store)
            modes = {path.name: stat.S_IMODE(path.stat().st_mode) for path in [folder, *folder.iterdir()]}
    finally:
        os.umask(umask)
    assert modes == {"state": 0o700, "store.db": 0o600, "store.db-wal": 0o600, "store.db-shm": 0o600}


def test_sqlite_is_durable_and_free_of_the_wal_reset_bug(tmp_path):
    with open_store(str(tmp_path / "store.db")) as store, store.write() as tx:
        settings = [tx.one(f"PRAGMA {name}")[0] for name in ("journal_mode", "synchronous", "fullfsync")]
    assert settings == ["wal", 2, 1]
    assert apsw.SQLITE_VERSION_NUMBER >= 3_051_003


def test_postgres_is_durable_and_bounds_a_frozen_client_whatever_its_defaults(postgres):
    names = ("transaction_isolation", "synchronous_commit", "idle_in_transaction_session_timeout")
    with open_store(postgres.new_store()) as store, store.write() as tx:
        assert [tx.one(f"SHOW {name}")[0] for name in names] == ["read committed", "on", "20s"]


def test_an_unsynced_write_makes_no_later_one_less_durable(store_location):
    is_file, seen = "://" not in store_location, []
    with open_store(store_location) as store:
        for begin in (store.write_unsynced, store.write) * 2:
            with begin() as tx:
                seen += tx.one("PRAGMA synchronous" if is_file else "SHOW synchronous_commit")
    assert seen == ([1, 2] if is_file else ["off", "on"]) * 2


def test_stores_in_one_database_do_not_block_each_other(postgres):
    with open_store(postgres.new_store()) as one, open_store(postgres.new_store()) as two, one.write() as tx:
        assert (tx.next_number("n"), take(two)) == (1, 1)


def test_a_role_needs_only_an_empty_schema_of_its_own(postgres):
    location = postgres.new_store()
    name = location.rpartition("=")[2]
    as_that_role = location.replace("//tests:", f"//{name}:")
    with psycopg.connect(postgres.url, autocommit=True) as owner:
        owner.execute(f"CREATE ROLE {name} LOGIN PASSWORD '{PASSWORD}'")
        with pytest.raises(StoreUnavailable, match="permission denied"):
            open_store(as_that_role)
        owner.execute(f"CREATE SCHEMA {name} AUTHORIZATION {name}")
    with open_store(as_that_role) as store:
        assert take(store) == 1


def test_postgres_cuts_off_a_frozen_writer_and_tells_it(postgres, monkeypatch):
    location = postgres.new_store()
    with open_store(location) as other:
        monkeypatch.setattr("abreast.store.postgres._IDLE_TIMEOUT_SECONDS", 1)
        with open_store(location) as frozen, pytest.raises(StoreUnavailable), frozen.write() as tx:
            tx.next_number("n")
            take(other)
        assert take(other) == 2


def test_postgres_commits_nothing_after_an_error_that_was_caught(postgres):
    with open_store(postgres.new_store()) as store:
        with pytest.raises(psycopg.ProgrammingError, match="a statement failed"), store.write() as tx:
            tx.next_number("n")
            with pytest.raises(InvalidInput, match="too long"):
                tx.next_number(os.urandom(5_000).hex())
        assert take(store) == 1


def test_a_connection_that_postgres_ended_while_it_was_idle_is_replaced(postgres):
    with open_store(postgres.new_store()) as store, psycopg.connect(postgres.url) as owner:
        with store.write() as tx:
            backend = tx.one("SELECT pg_backend_pid()")
        assert owner.execute("SELECT pg_terminate_backend(%s::int, 60000)", backend).fetchone() == (True,)
        assert take(store) == 1


def test_nothing_outlives_a_transaction_on_postgres_so_a_pooler_may_swap_the_connection(postgres):
    left_behind = (
        "SELECT name FROM pg_prepared_statements"
        " UNION ALL SELECT name FROM pg_settings WHERE source = 'session'"
        " UNION ALL SELECT locktype FROM pg_locks WHERE locktype = 'advisory' AND pid = pg_backend_pid()"
    )
    with open_store(postgres.new_store()) as store:
        for _ in range(10):  # psycopg prepares a statement once it has run five times.
            take(store)
        (connection,) = store._idle
        assert connection._database.execute(left_behind).fetchall() == []


@pytest.mark.parametrize("conforming", ["on", "off"])
def test_a_value_never_becomes_sql_on_postgres(postgres, conforming):
    location = f"{postgres.new_store()}&options=-cstandard_conforming_strings%3D{conforming}"
    texts = ["'; SELECT 1; --", "\\'; SELECT 1; --", "\\", "$$", "%s %(a)s %%", "?", "\n;"]
    with open_store(location) as store, store.read() as tx:
        assert tx.one("SHOW standard_conforming_strings") == (conforming,)
        for text in texts:
            assert tx.all("SELECT ?, ?, 1 -?", text, text.encode(), -1) == [(text, text.encode(), 2)]


@pytest.mark.parametrize("error", [KeyboardInterrupt, TimeoutError])
def test_an_interrupted_wait_for_postgres_leaves_the_store_usable(postgres, error):
    def interrupt(*_):
        raise error

    def signal_once_it_waits():
        with psycopg.connect(postgres.url, autocommit=True) as owner:
            wait_until(lambda: owner.execute("SELECT 1 FROM pg_locks WHERE NOT granted").fetchone())
        signal.pthread_kill(threading.main_thread().ident, signal.SIGUSR1)

    location = postgres.new_store()
    handler = signal.signal(signal.SIGUSR1, interrupt)
    try:
        with open_store(location) as store, open_store(location) as other:
            with other.write(), ThreadPoolExecutor() as threads, pytest.raises(error):
                threads.submit(signal_once_it_waits)
                take(store)
            assert (take(store), take(other)) == (1, 2)
    finally:
        signal.signal(signal.SIGUSR1, handler)


def test_a_file_that_is_no_database_is_named_and_left_alone(tmp_path):
    notes = tmp_path / "notes.txt"
    notes.write_text("my notes\n" * 200)
    with pytest.raises(StoreUnavailable, match=r"notes\.txt.*not a database"):
        open_store(str(notes))
    assert notes.read_text() == "my notes\n" * 200


@pytest.mark.parametrize(
    "change",
    [
        lambda url: url.replace(PASSWORD, "hunter2"),
        lambda url: url.replace(PASSWORD, "hunter2@hunter2"),
        lambda url: url.replace(PASSWORD, "hunter2/hunter2"),
        lambda url: url.replace(PASSWORD, "hunter2?hunter2"),
        lambda url: url.replace(PASSWORD, "hunter2%zz"),
        lambda url: url.replace(PASSWORD, "hunter2").replace("postgresql:", "mysql:"),
    ],
)
def test_no_message_shows_a_password(postgres, change):
    url = change(postgres.url)
    with pytest.raises(AbreastError) as refused:
        open_store(url)
    assert "hunter2" not in refused.value.message + shown(url)


@pytest.mark.parametrize(
    ("parameter", "hint"),
    [
        ('schema=a";b', "lower-case letters"),
        ("schema=pg_mine", "nor `pg_`"),
        ("connect_timeout=soon", "connect_timeout"),
        ("host=a..b", "bad host"),
    ],
)
def test_a_bad_parameter_is_explained(postgres, parameter, hint):
    with pytest.raises(InvalidInput, match=hint):
        open_store(f"{postgres.url}?{parameter}")


@pytest.mark.full
def test_a_database_that_cannot_keep_all_text_is_refused(postgres):
    with psycopg.connect(postgres.url, autocommit=True) as owner:
        owner.execute("CREATE DATABASE latin ENCODING LATIN1 TEMPLATE template0")
    with pytest.raises(InvalidInput, match=r"LATIN1.*Use one in UTF8"):
        open_store(f"{postgres.url}?dbname=latin")


@pytest.mark.parametrize("name", ["\udc80", "a\0b"], ids=["surrogate", "nul"])
def test_a_path_that_sqlite_cannot_take_is_refused_before_anything_is_made(tmp_path, name):
    with pytest.raises(InvalidInput, match="not UTF-8"):
        open_store(f"{tmp_path}/state/{name}")
    assert not (tmp_path / "state").exists()


def test_worktrees_share_a_store_and_the_primitives_use_the_users(tmp_path, home, monkeypatch):
    repo = make_repo(tmp_path / "repo")
    git(repo, "worktree", "add", "-q", tmp_path / "linked")
    assert repository_location(tmp_path / "linked") == str(repo / ".git/abreast/store.db")
    assert repository_location(home) == user_location()
    assert user_location().startswith(str(home))
    monkeypatch.setenv("ABREAST_STORE", "named.db")
    assert (repository_location(repo), user_location()) == ("named.db", "named.db")
    monkeypatch.setenv("ABREAST_BUS", "run.db")
    assert (repository_location(repo), user_location()) == ("run.db", "named.db")


def test_a_lazy_store_makes_nothing_until_it_is_used_and_tries_again(tmp_path):
    obstruction = tmp_path / "state"
    obstruction.touch()
    with LazyStore(lambda: str(obstruction / "store.db")) as store:
        with pytest.raises(StoreUnavailable):
            take(store)
        obstruction.unlink()
        with ThreadPoolExecutor(4) as threads:
            assert sorted(threads.map(take, [store] * 4)) == [1, 2, 3, 4]
