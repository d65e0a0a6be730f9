"""Small records that expire. An expired one is absent, whether or not it has been deleted yet."""

from typing import Generic, NamedTuple, TypeVar

import msgspec

from abreast.store import Transaction

Value = TypeVar("Value")


class Record(NamedTuple, Generic[Value]):
    value: Value
    expires_at: int


def get(tx: Transaction, id: str, struct_type: type[Value]) -> Record[Value] | None:
    row = tx.one("SELECT record, expires_at FROM lab_records WHERE id = ? AND expires_at > ?", id, tx.now)
    return Record(msgspec.json.decode(row[0], type=struct_type), row[1]) if row else None


def put(tx: Transaction, id: str, value: Value, expires_at: int) -> Record[Value]:
    tx.submit(
        "INSERT INTO lab_records VALUES (?, ?, ?)"
        " ON CONFLICT (id) DO UPDATE SET record = excluded.record, expires_at = excluded.expires_at",
        id,
        msgspec.json.encode(value).decode(),
        expires_at,
    )
    return Record(value, expires_at)


def sweep(tx: Transaction, limit: int) -> None:
    oldest = "SELECT id FROM lab_records WHERE expires_at <= ? ORDER BY expires_at LIMIT ?"
    # Without the range, PostgreSQL looks for those ids by reading the whole table.
    sql = f"DELETE FROM lab_records WHERE expires_at BETWEEN 0 AND ? AND id IN ({oldest})"
    tx.execute(sql, tx.now, tx.now, limit)
