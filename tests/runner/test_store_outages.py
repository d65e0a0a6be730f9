"""PostgreSQL goes down during a run."""

import signal
import time
from contextlib import contextmanager, suppress

import pytest

from abreast.errors import StoreUnavailable
from abreast.runner.state import outages, runs
from abreast.runner.state.events import Noticed, Warned
from abreast.runner.state.ledger import Ledger
from abreast.store import events, open_store
from support.repos import wait_until
from support.runs import command, unit

pytestmark = pytest.mark.full

WORKS = 'echo up > "$NOTES/up"; await down; echo $TRY > one; echo yes > "$NOTES/worked"'


@pytest.fixture
def location(own_postgres, monkeypatch):
    monkeypatch.setenv("ABREAST_STORE", location := own_postgres.new_store())
    return location


@contextmanager
def down(server, project):
    project.await_note("up")
    server.stop()
    try:
        time.sleep(2)
        yield
    finally:
        server.start()


def test_agents_work_on_while_the_runner_waits(project, own_postgres, location):
    runner = project.start("run", project.plan(unit("one", WORKS), gates=["true"]))
    with down(own_postgres, project):
        (project.notes / "down").touch()
        wait_until(lambda: project.note("worked") or runner.poll() is not None)
    ended = project.finish(runner)
    assert (ended.code, project.read(ended.branch, "one")) == (0, "1")
    assert "waiting for the store" in ended.stderr


def test_ctrl_c_ends_the_wait_and_loses_nothing(project, own_postgres, location):
    script = 'echo $TRY >> one; echo up > "$NOTES/up"; [ $TRY = 2 ] || sleep 600'
    runner = project.start("run", project.plan(unit("one", script), gates=["true"]))
    with down(own_postgres, project):
        runner.send_signal(signal.SIGINT)
        assert "abreast resume" in project.finish(runner).stderr
        assert project.processes() == []
    assert project.read(project.abreast("resume").branch, "one") == "1\n2"


@pytest.mark.parametrize("has_applied", [True, False])
def test_a_commit_that_got_no_answer_applies_once(project, location, monkeypatch, has_applied):
    run_id = project.run(command("one", "touch one")).report["run"]
    with open_store(location) as store:
        write = store.write

        @contextmanager
        def unanswered():
            monkeypatch.setattr(store, "write", write)
            with write() as tx:
                yield tx
                if not has_applied:
                    raise StoreUnavailable("gone")
            raise StoreUnavailable("gone")

        ledger = Ledger(store, runs.load(store, run_id), outages.Retrying(store, lambda: False))
        monkeypatch.setattr(store, "write", unanswered)
        ledger.record(Noticed("first"), Noticed("second"))
        with store.read() as tx:
            texts = [event.payload.get("text") for event in events.since(tx, run_id)]
    assert [text for text in texts if text in ("first", "second")] == ["first", "second"]


def test_the_wait_has_a_limit(own_postgres, location, monkeypatch):
    monkeypatch.setattr(outages, "RETRY_SECONDS", 1)
    with open_store(location) as store:
        own_postgres.stop()
        try:
            with pytest.raises(StoreUnavailable):
                outages.Retrying(store, lambda: False)(runs.last_event, store, "any")
        finally:
            own_postgres.start()


def test_nothing_is_written_over_a_commit_that_was_given_up_on(project, monkeypatch):
    monkeypatch.setenv("ABREAST_STORE", location := str(project.root / "store.db"))
    run_id = project.run(command("one", "touch one")).report["run"]
    with open_store(location) as store:
        write = store.write

        @contextmanager
        def unanswered():
            monkeypatch.setattr(store, "write", write)
            with write() as tx:
                yield tx
            raise StoreUnavailable("gone")

        ledger = Ledger(store, runs.load(store, run_id), outages.Retrying(store, lambda: True))
        monkeypatch.setattr(store, "write", unanswered)
        for text in ("applied", "later"):
            with suppress(StoreUnavailable):
                ledger.record(Warned(text))
        assert runs.load(store, run_id).run.warnings[-1:] == ("applied",)
