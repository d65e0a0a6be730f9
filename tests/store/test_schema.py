"""Creating, upgrading and rejecting a store. Each test runs on SQLite and on PostgreSQL."""

import shutil
from pathlib import Path

import apsw
import psycopg
import pytest

from abreast.errors import InvalidInput
from abreast.store import open_store, schema

MIGRATIONS = sorted(Path(schema._FOLDER).iterdir())


def shape_of(store):
    """Every table, column, constraint and index, as the database itself describes them."""
    with store.read() as tx:
        if "://" not in store.location:
            return tx.all("SELECT name, sql FROM sqlite_master ORDER BY name")
        here = "current_schema()"
        return [
            *tx.all(
                "SELECT table_name, column_name, data_type, is_nullable, column_default, collation_name"
                f" FROM information_schema.columns WHERE table_schema = {here} ORDER BY 1, ordinal_position"
            ),
            *tx.all(
                "SELECT conname, pg_get_constraintdef(oid) FROM pg_constraint"
                f" WHERE connamespace = CAST({here} AS regnamespace) ORDER BY 1"
            ),
            *tx.all(
                f"SELECT replace(indexdef, {here}, '') FROM pg_indexes WHERE schemaname = {here} ORDER BY 1"
            ),
        ]


@pytest.fixture
def release(tmp_path, monkeypatch):
    """Makes this process a release that knows only the given migrations."""

    def become(migrations):
        folder = tmp_path / "migrations"
        shutil.rmtree(folder, ignore_errors=True)
        folder.mkdir()
        for migration in migrations:
            shutil.copy(migration, folder)
        monkeypatch.setattr(schema, "_FOLDER", str(folder))

    return become


def test_migrations_are_numbered_without_a_gap():
    assert [int(path.name[:3]) for path in MIGRATIONS] == list(range(1, len(MIGRATIONS) + 1))


def test_a_store_upgraded_step_by_step_equals_a_fresh_one_and_keeps_its_data(store_location, release):
    with open_store(store_location + "_fresh") as fresh:
        expected = shape_of(fresh)
    shapes = []
    for known in range(1, len(MIGRATIONS) + 1):
        release(MIGRATIONS[:known])
        with open_store(store_location) as store:
            with store.write() as tx:
                assert tx.next_number("upgrades") == known
            shapes.append(shape_of(store))
    assert shapes[0] != expected
    assert shapes[-1] == expected


def test_an_upgrade_that_fails_leaves_the_old_store(store, store_location, release, tmp_path):
    before = shape_of(store)
    broken = tmp_path / "999_broken.sql"
    broken.write_text("CREATE TABLE half_done (n BIGINT); SELECT * FROM nowhere;")
    release([*MIGRATIONS, broken])
    with pytest.raises((apsw.SQLError, psycopg.ProgrammingError)):
        open_store(store_location)
    release(MIGRATIONS)
    with open_store(store_location) as again:
        assert shape_of(again) == before


def test_another_programs_file_is_left_byte_for_byte(tmp_path):
    path = tmp_path / "app.db"
    theirs = apsw.Connection(str(path))
    theirs.execute("CREATE TABLE schema_version (version TEXT); INSERT INTO schema_version VALUES ('1.2')")
    theirs.close()
    before = path.read_bytes()
    with pytest.raises(InvalidInput, match="another program's tables"):
        open_store(str(path))
    assert path.read_bytes() == before


def test_another_programs_schema_is_refused(postgres):
    location = postgres.new_store()
    name = location.rpartition("=")[2]
    with psycopg.connect(postgres.url) as theirs:
        theirs.execute(f"CREATE SCHEMA {name} CREATE TABLE events (id INT)")
    with pytest.raises(InvalidInput, match=r"another program's tables.*\?schema="):
        open_store(location)
