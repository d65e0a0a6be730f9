"""What a call costs on PostgreSQL, as a count that no machine's speed changes."""

import psycopg
import pytest

import abreast
from abreast.primitives import maintenance


def lock_and_unlock(client):
    with client.lock("k", ttl=600):
        pass


@pytest.mark.parametrize(
    ("work", "round_trips"),
    [
        (lock_and_unlock, 7),
        (lambda client: client.seen("text", ttl=600), 4),
        (lambda client: client.throttle("k", 10), 5),
    ],
    ids=["lock", "stamp", "gate"],
)
def test_writes_travel_with_the_commit(postgres, monkeypatch, work, round_trips):
    sent, real = [], psycopg.Cursor.execute
    monkeypatch.setattr(maintenance.Maintenance, "sweep_if_due", lambda *_: None)
    with abreast.connect(postgres.new_store()) as client:
        client.recent_failure("the first call reads the store's key")
        monkeypatch.setattr(psycopg.Cursor, "execute", lambda *query: sent.append(1) or real(*query))
        work(client)
    assert len(sent) == round_trips
