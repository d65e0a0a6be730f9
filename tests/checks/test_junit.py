import os
import subprocess
import sys

import pytest

from abreast.runner.execution import junit
from support.repos import make_repo

PYTHON_TESTS = """import pytest
def test_good(): pass
def test_bad(): assert False, "\\x1b[31mred"
@pytest.mark.skip
def test_skipped(): pass
@pytest.mark.parametrize("path", [__file__])
def test_path(path): pass
def test_error(no_such_fixture): pass
"""
NODE_TESTS = """const {describe, it} = require('node:test');
it('alone', () => {});
describe('one', () => { it('works', () => {}); it.skip('later', () => {}); });
describe('two', () => { it('works', () => { throw new Error('\\x1b[31m<red> & "more"'); }); });
"""


@pytest.fixture
def read(tmp_path):
    def from_text(text):
        (tmp_path / "report.xml").write_text(text)
        return junit.read(tmp_path / "report.xml")

    return from_text


def suite(*cases):
    return f"<testsuites><testsuite name='s'>{''.join(cases)}</testsuite></testsuites>"


def test_a_report_from_pytest(tmp_path):
    repo = make_repo(tmp_path / "a b", {"test_a.py": PYTHON_TESTS})
    command = [sys.executable, "-m", "pytest", "--junitxml=out/report.xml"]
    subprocess.run(command, cwd=repo, env={"PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"})
    assert junit.read(repo / "out/report.xml") == {
        "test_a::test_good": "passed",
        "test_a::test_bad": "failed",
        "test_a::test_skipped": "skipped",
        "test_a::test_path[test_a.py]": "passed",
        "test_a::test_error": "failed",
    }


def test_a_report_from_node(tmp_path):
    repo = make_repo(tmp_path / "a b", {"a.test.js": NODE_TESTS, "crash.test.js": "syntax error"})
    report = tmp_path / "outside.xml"
    subprocess.run(
        ["node", "--test", "--test-reporter=junit", f"--test-reporter-destination={report}"], cwd=repo
    )
    assert junit.read(report, repo) == {
        "alone": "passed",
        "one::works": "passed",
        "one::later": "skipped",
        "two::works": "failed",
        "crash.test.js": "failed",
    }


@pytest.mark.parametrize(
    ("case", "expected"),
    [
        ('<testcase classname="sum adds" name="sum adds"/>', {"sum adds": "passed"}),
        ('<testcase classname="x.y/p" name="TestA/b"><failure/></testcase>', {"x.y/p::TestA/b": "failed"}),
        ('<testcase classname="c::bin" name="m::t"><flakyFailure/></testcase>', {"c::bin::m::t": "passed"}),
        ('<testcase classname="a.B" name="c"><error/><rerunError/></testcase>', {"a.B::c": "failed"}),
        ('<testcase classname="A" name="b" status="notrun"/>', {"A::b": "skipped"}),
        ('<testcase name="b"><failure/><skipped/></testcase>', {"s::b": "failed"}),
        ('<error message="setup"/>', {"s::(the suite itself)": "failed"}),
    ],
    ids=["jest", "go", "nextest", "surefire", "googletest", "failed and skipped", "suite"],
)
def test_dialects(read, case, expected):
    assert read("\ufeff<?xml version='1.0'?>\r\n" + suite(case)) == expected


def test_a_folder_of_reports(tmp_path):
    for name in "AB":
        (tmp_path / f"TEST-{name}.xml").write_text(
            f"<testsuite><testcase classname='{name}' name='t'/></testsuite>"
        )
    (tmp_path / "failsafe-summary.xml").write_text("<failsafe-summary/>")
    assert junit.read(tmp_path) == {"A::t": "passed", "B::t": "passed"}


def test_a_committed_file_at_the_root_is_not_taken_for_a_report(tmp_path):
    (tmp_path / "committed.xml").write_text(suite("<testcase name='t'/>"))
    with pytest.raises(junit.Unreadable, match="was not written"):
        junit.read(tmp_path, root=tmp_path)


def test_tests_that_share_an_id_are_counted(read):
    good, bad = "<testcase name='t'/>", "<testcase name='t'><failure/></testcase>"
    base = read(suite(good, good, bad))
    assert junit.compare(base, read(suite(bad, good, good, good))) == ([], {})
    assert junit.compare(base, read(suite(good, bad))).lost == {
        "s::t": "s::t passed on the base, and no longer runs"
    }
    assert junit.compare(base, read(suite(good, bad, bad))).faults == [
        "s::t passed on the base, and now fails"
    ]


@pytest.mark.parametrize(
    ("was", "now", "sentence"),
    [
        ("passed", "passed", None),
        ("passed", "failed", "t passed on the base, and now fails"),
        ("passed", "skipped", "t passed on the base, and is now skipped"),
        ("passed", None, "t passed on the base, and no longer runs"),
        ("failed", "failed", None),
        ("failed", "passed", None),
        ("failed", "skipped", None),
        ("failed", None, None),
        ("skipped", "skipped", None),
        ("skipped", "failed", "t was skipped on the base, and now fails"),
        (None, "passed", None),
        (None, "failed", "t is new, and fails"),
        (None, "skipped", "t is new, and is skipped"),
    ],
)
def test_regressions(was, now, sentence):
    found = junit.compare({"t": was} if was else {}, {"t": now} if now else {})
    is_lost = was == "passed" and now in ("skipped", None)
    assert found == (([], {"t": sentence}) if is_lost else ([sentence] if sentence else [], {}))


def test_a_red_test_that_moves_is_no_new_failure_but_its_copy_is():
    found = junit.compare({"a::t": "failed"}, {"b::t": "failed", "c::t": "failed"})
    assert found == (["c::t is new, and fails"], {"b::t": "b::t has moved, and still does not pass"})


@pytest.mark.parametrize(
    "pattern",
    ["*/target/reports", "**/reports", "**/reports/*.xml", "**/TEST-*.xml", "**/*.xml", "*/tar**/**"],
)
def test_a_pattern_finds_each_modules_reports_and_no_file_of_the_projects(tmp_path, pattern):
    make_repo(tmp_path, {"fixtures/target/reports/TEST-old.xml": suite()})
    reports = [tmp_path / f"{name}/target/reports/TEST-{name}.xml" for name in "ab"]
    for report in reports:
        report.parent.mkdir(parents=True)
        report.write_text(suite(f"<testcase name='{report.stem}'/>"))
        (report.parents[2] / "pom.xml").write_text("<project/>")
    assert junit.files(tmp_path / pattern, tmp_path) == reports
    assert junit.read(tmp_path / pattern, tmp_path) == {"s::TEST-a": "passed", "s::TEST-b": "passed"}


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("", "cannot be read as XML"),
        ("<testsuites><testcase name='a'/>", "cannot be read as XML"),
        ("<coverage/>", "starts with <coverage>"),
        ("<!DOCTYPE a [<!ENTITY b 'c'>]><testsuites>&b;</testsuites>", "entity"),
        ("<testsuite>" * 101, "nested more than 100"),
    ],
    ids=range(5),
)
def test_what_is_not_a_report(read, text, cause):
    with pytest.raises(junit.Unreadable, match=cause):
        read(text)


def test_a_report_that_is_missing_a_pipe_or_too_large(tmp_path, read, monkeypatch):
    os.mkfifo(tmp_path / "pipe")
    with (tmp_path / "huge").open("w") as file:
        file.truncate(junit.MAX_BYTES + 1)
    for name, cause in {"gone": "was not written", "pipe": "was not written", "huge": "256 MB"}.items():
        with pytest.raises(junit.Unreadable, match=cause):
            junit.read(tmp_path / name)
    monkeypatch.setattr(junit, "MAX_TESTS", 2)
    with pytest.raises(junit.Unreadable, match="more than 2 tests"):
        read(suite("<testcase/>" * 3))
