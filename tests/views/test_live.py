"""The live view of real runs: in a pipe, on a terminal, and when its output or its store fails."""

import io
import json
import os
import re
import signal
import subprocess
from contextlib import contextmanager
from types import SimpleNamespace

from abreast.errors import StoreUnavailable
from abreast.store import events, open_store
from abreast.text import plain
from abreast.views.live.lines import Lines
from abreast.views.live.screen import Screen
from abreast.views.live.watch import watching
from abreast.views.timeline import Timeline
from support.repos import wait_until
from support.terminals import on_a_terminal
from support.views import HOSTILE, MARKUP, Project, says, waits_for

BROADCAST = "abreast call manta.broadcast event_type=blocker payload.text='the spec is wrong' >/dev/null\n"


def tell(store, text):
    with store.write() as tx:
        return events.append(tx, "run", "r", "unit", "notice", {"text": text}).id


def test_a_pipe_gets_a_plain_line_for_each_event_up_to_the_last(feature):
    lines = feature.ran.stderr.splitlines()
    assert all(re.match(r"\[ *\d[\dms]*\] \S", line) for line in lines)
    assert plain(feature.ran.stderr) == feature.ran.stderr
    for expected in ("invoices: merged", "export: merged", "search: failed", "tax: blocked"):
        assert sum(expected in line for line in lines) == 1


def test_a_terminal_gets_a_table_and_a_bell_when_a_person_is_needed(tmp_path):
    project = Project(tmp_path)
    script = f"echo '{HOSTILE}'; {waits_for('speak')}{BROADCAST}{waits_for('go')}{says('Looked')}"
    plan = project.plan([{"label": "slow", "prompt": "Look.", "script": script}], gates=[])
    with on_a_terminal(project, "run", plan, size=(24, 160)) as run:
        run.wait_for(MARKUP)
        assert re.search(r"slow +working +\w+ +<script>", plain(run.shown))
        assert "\a" not in run.shown and "\x1b[2J" not in run.shown
        project.release("speak")
        run.wait_for("\a")
        run.wait_for("the spec is wrong")

        with on_a_terminal(project, "status", "--watch", env={"NO_COLOR": "1"}) as watcher:
            watcher.wait_for("the spec is wrong")
            watcher.process.send_signal(signal.SIGINT)
            shown = watcher.finish()
        assert watcher.process.returncode == 130
        assert "\a" not in shown and not re.search(r"\x1b\[(\d+;)*[39]\d", shown)
        assert shown.rindex("\x1b[?25h") > shown.rindex("\x1b[?25l"), "the cursor is shown again"

        with on_a_terminal(project, "status", "--watch", "--json", env={"CI": "true"}) as in_ci:
            in_ci.wait_for("ALERT: ")
            project.release("go")
            shown = in_ci.finish()
        assert "\x1b" not in shown and "slow: done" in shown
        assert json.loads(shown[shown.index("\n{") :])["outcome"] == "ready"

        table, report = plain(run.finish()).split("PARALLEL WORK COORDINATOR")
    assert re.search(r"✓ slow +done +\w+ +Looked$", table.rstrip()) and "✓ DONE" in report
    assert run.process.returncode == 0


def test_a_notice_is_wrapped_between_words(monkeypatch):
    monkeypatch.setenv("COLUMNS", "20")
    stream, path = io.StringIO(), "/a/path/that-is/longer/than/the/screen"
    notice = SimpleNamespace(type="notice", actor="", payload={"text": f"no unit sees these changes {path}"})
    Screen(None, "r", stream, Timeline()).on_event(notice)
    assert stream.getvalue().splitlines() == ["no unit sees these", "changes", path]


def test_a_closed_pipe_does_not_disturb_the_run(tmp_path):
    project = Project(tmp_path)
    reading, writing = os.pipe()
    os.close(reading)
    plan = project.plan([{"label": "a", "run": "echo x > a", "writes": ["a"]}])
    done = project.abreast(
        "run", plan, "--json", capture_output=False, stdout=subprocess.PIPE, stderr=writing
    )
    os.close(writing)
    assert (done.returncode, json.loads(done.stdout)["outcome"]) == (0, "ready")


def test_a_view_that_fails_says_so_and_the_block_goes_on(tmp_path, capfd):
    with open_store(str(tmp_path / "store.db")) as store, watching(store, "r"), store.write() as tx:
        events.append(tx, "run", "r", "unit", "phase", {"text": "without its phase"})
    assert "the live view has stopped, but the run goes on: KeyError" in capfd.readouterr().err


def test_a_long_silence_in_a_pipe_is_broken(feature, clock):
    stream = io.StringIO()
    with open_store(feature.store, clock) as store:
        lines = Lines(store, feature.run_id, stream, Timeline())
        for seconds, expected in ((0, 0), (59, 0), (1, 1), (59, 1), (1, 2)):
            clock.advance(seconds)
            lines.refresh()
            assert stream.getvalue().count("still at work") == expected


def test_the_view_picks_up_where_it_was_once_the_store_is_back(tmp_path, capfd):
    class Away:
        refusals = 0
        is_back = False

        @contextmanager
        def read(self):
            if not self.is_back:
                self.refusals += 1
                raise StoreUnavailable("away")
            with store.read() as tx:
                yield tx

    with open_store(str(tmp_path / "store.db")) as store:
        away = Away()
        with watching(away, "r", after_id=tell(store, "old")):
            tell(store, "while away")
            wait_until(lambda: away.refusals)
            away.is_back = True
            tell(store, "last")
    waited = "abreast: waiting for the store. away\n"
    assert capfd.readouterr() == ("", f"{waited}[    0s] unit: while away\n[    0s] unit: last\n")
