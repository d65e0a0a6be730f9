"""A log keeps its start and its end, and whoever follows it misses neither."""

import os

import pytest

from abreast import process
from abreast.process import supervisor
from abreast.views import logs
from support.runs import command


@pytest.mark.full
def test_a_flood_leaves_a_log_with_its_start_and_end(project):
    flood = "echo first; yes retrying | head -c 400000000; touch loud; echo; echo last"
    ended = project.run(command("loud", flood), gates=["true"])
    [log] = project.repo.glob(".git/abreast/runs/*/units/loud/1/output.log")
    text = log.read_bytes()
    log.unlink()
    assert (ended.code, ended.units["loud"]["summary"]) == (0, "last")
    assert len(text) <= supervisor.LOG_BYTES
    assert (text[:6], text[-5:], text.count(b"[abreast left out")) == (b"first\n", b"last\n", 1)


@pytest.mark.full
def test_a_log_is_cut_while_its_command_runs(tmp_path):
    log = tmp_path / "log"
    waits = f"until [ $(wc -c < log) -le {supervisor.LOG_BYTES} ]; do sleep 0.05; done"
    flood = process.shell(f"yes | head -c {supervisor.LOG_BYTES + 1}; {waits}")
    assert process.run(process.Job(flood, tmp_path, os.environ, log, timeout=60)) == process.Exit(0)


@pytest.mark.parametrize("batch", [1, 3, 40])
def test_a_follower_gets_each_kept_line_once(tmp_path, monkeypatch, batch):
    monkeypatch.setattr(supervisor, "LOG_BYTES", 200)
    monkeypatch.setattr(supervisor, "KEPT_BYTES", 50)
    path, reader, seen = tmp_path / "log", logs.Reader(raw=True, last_lines=None), []
    with open(path, "ab", buffering=0) as output, open(path, "r+b") as file:
        cap = supervisor.LogCap(file.fileno())
        for number in range(120):
            output.write(b"%09d\n" % number)
            cap.enforce()
            assert path.stat().st_size <= 200
            if (number + 1) % batch == 0:
                seen += "".join(text for _, text in reader.new_text([logs.Log(str(path), "")])).split()
    numbers = [int(word) for word in seen if len(word) == 9]
    assert (numbers[:5], numbers[-5:]) == ([*range(5)], [*range(115, 120)])
    assert numbers == ([*range(120)] if batch < 5 else sorted(set(numbers)))
