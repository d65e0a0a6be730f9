"""Identifiers reach the store only as hashes under the store's own key."""

import secrets
from hashlib import blake2b

import msgspec

from abreast.errors import StoreUnavailable
from abreast.store import Store

_SELECT = "SELECT secret FROM lab_secret"


class Hasher:
    def __init__(self, store: Store):
        self.is_current = True
        with store.read() as tx:
            row = tx.one(_SELECT)
        if row is None:
            with store.write() as tx:
                tx.execute("INSERT INTO lab_secret VALUES (1, ?) ON CONFLICT DO NOTHING", secrets.token_hex())
                row = tx.all(_SELECT)[0]
        self._secret = row[0]
        self._keyed = blake2b(key=bytes.fromhex(self._secret), digest_size=16)

    def require_current(self, secret: str | None) -> None:
        """Under an old key, this process would see none of the locks that the others take."""
        if secret != self._secret:
            self.is_current = False
            raise StoreUnavailable("The store has been replaced by another since the last call.")

    def __call__(self, *parts: object) -> str:
        # As JSON, so that no two lists of parts encode to the same bytes.
        digest = self._keyed.copy()
        digest.update(msgspec.json.encode(parts))
        return digest.hexdigest()
