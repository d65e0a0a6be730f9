"""A log of any size or shape is read a piece at a time, and no line is lost between the pieces."""

import json
import tracemalloc

import pytest
from hypothesis import given
from hypothesis import strategies as st

from abreast.views import logs

short_lines = st.lists(st.text("aé ", max_size=7), min_size=1, max_size=30)


@pytest.fixture
def log(tmp_path):
    return logs.Log(str(tmp_path / "output.log"), "a log")


@pytest.fixture
def small_pages(monkeypatch):
    monkeypatch.setattr(logs, "PAGE_BYTES", 16)


def write(log, data):
    with open(log.path, "wb") as file:
        file.write(data if isinstance(data, bytes) else "".join(f"{line}\n" for line in data).encode())


def read(log, **options):
    return "".join(
        text for _, text in logs.Reader(**{"raw": False, "last_lines": None, **options}).new_text([log])
    )


@given(lines=short_lines)
def test_paging_either_way_meets_each_line_once(log, small_pages, lines):
    write(log, lines)
    forwards, backwards = [logs.page(log, start=0)], [logs.page(log)]
    while forwards[-1].end < forwards[-1].size:
        forwards.append(logs.page(log, start=forwards[-1].end))
    while backwards[0].start:
        backwards.insert(0, logs.page(log, end=backwards[0].start))
    assert [line for page in forwards for line in page.lines] == lines
    assert [line for page in backwards for line in page.lines] == lines


@given(lines=short_lines, wanted=st.integers(0, 40))
def test_the_last_lines_are_those_that_tail_gives(log, small_pages, lines, wanted):
    write(log, lines)
    assert read(log, last_lines=wanted).splitlines() == (lines[-wanted:] if wanted else [])


def test_a_gigabyte_without_a_line_feed_takes_little_memory(log):
    with open(log.path, "wb") as file:
        file.seek(10**9)
        file.write(b"the end")
    tracemalloc.start()
    try:
        assert logs.page(log).lines == ["the end"]
        assert logs.page(log, start=0).end == logs.PAGE_BYTES
        assert read(log, last_lines=5) == "the end\n"
        assert tracemalloc.get_traced_memory()[1] < 20 * 2**20
    finally:
        tracemalloc.stop()


def test_a_log_reads_as_a_terminal_would_have_left_it(log):
    write(log, b"10%\r50%\r100%\r\n\x1b[31mred\x1b[0m\nlatin \xe9\nno line feed")
    assert read(log) == "100%\nred\nlatin \ufffd\nno line feed\n"


def test_an_agents_records_are_made_readable_unless_raw(tmp_path):
    log = logs.Log(str(tmp_path / "output.log"), "agent: claude", agent="claude")
    said = json.dumps({"type": "assistant", "message": {"content": [{"type": "text", "text": "Looking."}]}})
    write(log, [said])
    assert (read(log), read(log, raw=True)) == ("Looking.\n", f"{said}\n")
