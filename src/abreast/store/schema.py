"""The versioned schema. A released migration is never edited: a change is a new file."""

import os

from abreast.errors import AbreastError, InvalidInput
from abreast.store.base import Store, Transaction
from abreast.store.location import shown

_FOLDER = os.path.join(os.path.dirname(__file__), "migrations")


def migrate(store: Store) -> None:
    migrations = sorted(os.listdir(_FOLDER))
    with store.read() as tx:
        if _version(tx, store) == len(migrations):
            return
    with store.write() as tx:
        # Another process may have migrated while we waited for the lock.
        version = _version(tx, store)
        if version > len(migrations):
            raise AbreastError(
                f"The store has format {version}, and this abreast knows formats up to {len(migrations)}."
                " Upgrade abreast, or name another store with --store.",
                code="store_too_new",
            )
        for name in migrations[version:]:
            with open(os.path.join(_FOLDER, name), encoding="utf-8") as file:
                tx.script(file.read())
        tx.execute("UPDATE schema_version SET version = ?", len(migrations))


def require_own_schema(tx: Transaction, location: str) -> bool:
    """Whether the store has a schema yet. Another program's database is refused."""
    tables = tx.tables()
    if tables and not tables >= {"schema_version", "counters", "leases"}:
        raise InvalidInput(
            f"{shown(location)} holds another program's tables, and was left as it is."
            " Name a new file, or in a PostgreSQL URL a new ?schema=NAME."
        )
    return bool(tables)


def _version(tx: Transaction, store: Store) -> int:
    if not require_own_schema(tx, store.location):
        return 0
    return int(tx.all("SELECT version FROM schema_version")[0][0])
