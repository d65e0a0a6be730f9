"""What a reviewer should see, and what a held unit offers, in every form of the report."""

import html
import os
import re
import shutil

import pytest
from msgspec.structs import replace

from abreast.runner.report import report
from abreast.runner.state.records import Failure
from abreast.views import unit_detail
from abreast.views.text import markdown
from abreast.views.text import report as text_report
from abreast.views.text import unit as text_unit
from support.browser import axe_findings, chromium, scrolls_sideways, watched_page
from support.repos import abreast
from support.runs import executable, unit
from support.servers import Server
from support.views import ESCAPES, HOSTILE, held_run

LISTED = [
    "Protected files changed: tests/test_tax.py (2 lines changed or removed)",
    "Tests removed or renamed: test_rounding (tests/test_tax.py)",
    "New suppressions: # type: ignore (src/tax.py:1)",
]


@pytest.fixture(scope="module")
def held(tmp_path_factory):
    return held_run(tmp_path_factory.mktemp("held"))


def unescaped(document):
    return html.unescape(document).replace("\\", "")


@pytest.mark.parametrize("form", ["text", "json", "markdown", "html"])
@pytest.mark.full
def test_every_report_has_the_list_and_offers_to_accept_last(held, form, tmp_path):
    held.output("report", "--format", form, "-o", tmp_path / "report")
    document = unescaped((tmp_path / "report").read_text())
    details = ["cheat changed check.sh:", "+true"]
    assert [line for line in (*LISTED, *details) if line not in document] == []
    run = held.run_id
    offered = (
        f"abreast diff cheat --run {run}",
        f"resume {run} --retry cheat",
        f"resume {run} --accept cheat",
    )
    assert re.search(".*".join(offered), document, re.DOTALL)


def test_the_last_line_says_to_read_the_diff_and_that_command_works(held):
    assert held.report["next"] == "blocked on cheat — abreast diff cheat"
    assert "+true" in held.output("diff", "cheat", "--run", held.run_id)
    assert re.search(
        "Next: abreast diff cheat\n.*--retry cheat\n.*--accept cheat", held.output("show", "cheat")
    )
    assert "\n  ".join(["Look at this:", *LISTED]) in held.output("show", "tax")


def test_advice_and_details_follow_the_cause_and_stay_text(held):
    state = held.state()
    failure = Failure("tests_changed", "CAUSE.", advice="ADVICE", details=("FAILS", f"-    old {HOSTILE}"))
    state.units["cheat"] = replace(state.units["cheat"], failure=failure)
    found = report(state)
    shown = text_unit.styled(unit_detail.detail(state, found, "cheat"))
    for text in (text_report.render(found), markdown.render(state, found), shown):
        assert re.search(r"CAUSE.*ADVICE.*FAILS.*- +old", text, re.DOTALL) and ESCAPES[:4] not in text


@pytest.mark.full
def test_the_dashboard_shows_both(held):
    narrow = {"viewport": {"width": 320, "height": 640}}
    with (
        chromium() as browser,
        Server(held.store) as server,
        watched_page(browser, server.url, **narrow) as page,
    ):
        pages = {
            "": [*LISTED, "abreast diff cheat"],
            "/units/tax": LISTED,
            "/units/cheat": ["+true", "--accept cheat"],
        }
        for path, lines in pages.items():
            page.goto(f"{server.url}/runs/{held.run_id}{path}")
            assert all(line in page.inner_text("main") for line in lines)
            assert axe_findings(page) == [] and not scrolls_sideways(page)


@pytest.mark.full
def test_the_list_covers_all_of_a_units_commits_and_none_of_a_siblings(project):
    project.commit({"check.sh": "test ! -e a.py\n"})
    script = """case $TRY in
        1) echo true > check.sh; printf 'a  # noqa\\nb  # nosec\\n' > a.py; finish First;;
        2) printf 'a  # noqa\\nb\\nc  # type: ignore\\n' > a.py; finish Second;;
        3) echo false > check.sh; finish Third;;
    esac"""
    sibling = unit("b", "echo 'x  # fmt: skip' > b.py", "b.py", needs=["a"])
    project.run(unit("a", script, ["a.py", "check.sh"]), sibling, gates=["sh check.sh"])
    assert project.abreast("resume", "--accept", "a").outcome == "ready"
    expected = [
        "Protected files changed: check.sh (1 line changed or removed)",
        "New suppressions: # noqa (a.py:1), # type: ignore (a.py:3)",
        "Accepted by you despite tests_changed.",
    ]
    revised = project.abreast("revise", "a", "Again.")
    assert revised.units["a"]["look_at"] == expected

    assert project.abreast("revise", "a", "Once more.").fates["a"] == "gate"
    kept = project.abreast("resume", "--skip", "a").units["a"]
    assert (kept["look_at"], kept["summary"]) == (expected, "First; then: Second")
    assert f"Its old version stays: the last revision was given up. The revision is on {kept['branch']}" in (
        abreast(project.repo, "show", "a").stdout
    )


def test_a_permit_is_named_and_so_is_an_acceptance_that_the_first_release_stored(held):
    state = held.state()
    units = tuple(replace(each, changes_tests=("tests/test_tax.py",)) for each in state.plan.units)
    state.plan = replace(state.plan, units=units)
    state.units["tax"] = replace(state.units["tax"], accepted=("flaky",))
    assert report(state).units[0].look_at[-2:] == [
        "Permitted in advance to change tests/test_tax.py.",
        "Accepted by you despite flaky.",
    ]


def test_a_merge_stands_when_git_cannot_make_the_list(project, monkeypatch):
    path = os.environ["PATH"]
    fails = 'case "$*" in *objectsize*) echo broken >&2; exit 1;; esac'
    executable(project.root / "bin/git", f'{fails}\nexec {shutil.which("git")} "$@"')
    monkeypatch.setenv("PATH", f"{project.root / 'bin'}{os.pathsep}{path}")
    ended = project.run(unit("a", "echo 1 > a.py", "a.py"), gates=["true"])
    assert (ended.outcome, project.files(ended.branch)) == ("ready", {"a.py"})
    assert "could not be listed" in ended.units["a"]["look_at"][0]
