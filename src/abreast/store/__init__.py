"""The store: one schema and one SQL, on SQLite or PostgreSQL.

The hook imports this package on every tool call, so it loads nothing heavy.
"""

from abreast.errors import AbreastError, InvalidInput
from abreast.store.base import Clock, Store, Transaction
from abreast.store.location import is_gateway, is_postgres, repository_location, shown, user_location
from abreast.store.pooled import PooledStore
from abreast.store.schema import migrate

__all__ = ["Clock", "Store", "Transaction", "open_store", "repository_location", "shown", "user_location"]


def open_store(location: str, clock: Clock | None = None) -> PooledStore:
    """Open a file path or a `postgresql://` URL, and bring its schema up to date."""
    store = _store_at(location)
    store.clock = lambda: 0  # The store's own clock needs the schema.
    try:
        migrate(store)
    except BaseException:
        store.close()
        raise
    store.clock = clock
    return store


def _store_at(location: str) -> PooledStore:
    if is_postgres(location):
        try:
            from abreast.store.postgres import PostgresStore
        except ImportError as error:
            raise AbreastError(
                f"A PostgreSQL store needs abreast's `postgres` extra ({error})."
                " In a checkout of abreast, run: pip install '.[postgres]'",
                code="extra_missing",
            ) from None
        return PostgresStore(location)
    if is_gateway(location):
        raise InvalidInput(
            "That needs the store itself, and inside a run only the bus and the primitives can be reached."
            " Do it outside the run, or name a store of your own with --store."
        )
    if "://" in location:
        raise InvalidInput(f"{shown(location)} is not a store. Name a file, or a postgresql:// URL.")
    from abreast.store.sqlite import SqliteStore

    return SqliteStore(location)
