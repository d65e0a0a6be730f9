"""A unit's work as a reviewer gets it: in the terminal, in the reports, and in a real Chromium."""

import json
import re
import subprocess

import pytest
from playwright.sync_api import expect

from support.browser import axe_findings, scrolls_sideways, watched_page
from support.reviews import LONG, contest_run, review_run
from support.servers import Server
from support.terminals import on_a_terminal
from support.views import MARKUP, Project, says, waits_for

WIDE, NARROW = {"width": 1300, "height": 800}, {"width": 320, "height": 640}


@pytest.fixture(scope="module")
def project(tmp_path_factory):
    return review_run(tmp_path_factory.mktemp("review"))


@pytest.fixture(scope="module")
def server(project):
    with Server(project.store) as started:
        yield started


@pytest.fixture
def open_diff(project, server, browser):
    with watched_page(browser, server.url, viewport=WIDE) as page:

        def opened(label, query=""):
            assert page.goto(f"{server.url}/runs/{project.run_id}/units/{label}/diff{query}").ok, server.log
            return page

        yield opened


def file_of(page, path):
    return page.get_by_role("article", name=path, exact=True)


def focused_line(page):
    found = page.evaluate("({...document.activeElement.dataset})")
    return found["path"], found["side"], int(found["line"])


def test_the_terminal_shows_each_change_for_what_it_is(project):
    with on_a_terminal(project, "diff", "odd", env={"NO_COLOR": "1"}) as terminal:
        shown = terminal.finish()
    assert f"+{LONG} the-very-end\n" in shown
    assert "-one\n-two\n+one\\r\n+two\\r\n" in shown
    assert "new file mode 120000 (symbolic link)" in shown


def test_a_rename_counts_once_everywhere(project):
    [found] = json.loads(project.output("diff", "odd", "--json"))["diffs"]
    shown = json.loads(project.output("show", "odd", "--json"))
    assert len(found["files"]) == shown["files_changed"] == len(shown["changed"]) == 11
    assert "src/moved.txt" in shown["changed"] and "src/old.txt" not in shown["changed"]
    assert project.report["units"][0]["files_changed"] == 11


@pytest.mark.full
def test_a_revised_unit_shows_all_that_will_land_and_nothing_of_its_sibling(tmp_path):
    units = [
        {
            "label": "a",
            "prompt": "Add.",
            "writes": ["src/a"],
            "script": "mkdir src/a; echo 1 > src/a/first\n",
        },
        {"label": "b", "run": "echo b > src/b", "writes": ["src/b"], "needs": ["a"]},
    ]
    units[0]["script"] += says("Added one")
    project = Project(tmp_path).run(units)

    def assert_whole():
        [found] = json.loads(project.output("diff", "a", "--json"))["diffs"]
        assert [(file["path"], file["status"]) for file in found["files"]] == [
            ("src/a/first", "added"),
            ("src/a/second", "added"),
        ]

    revision = f'echo 2 > src/a/second; touch "$CUES/written"; {waits_for("go")}{says("Added another")}'
    (project.folder / "a.sh").write_text(revision)
    with project.started("revise", "a", "Add another.", stderr=subprocess.DEVNULL) as run:
        project.cued("written")
        assert_whole()
        project.release("go")
        assert run.wait() == 0
    assert_whole()
    assert "2 files changed:\n  src/a/first\n  src/a/second\n" in project.output("show", "a")
    assert json.loads(project.output("status", "--json"))["units"][0]["files_changed"] == 2
    with Server(project.store) as server:
        page = server.http.get(f"/runs/{project.run_id}/units/a/diff").text
    assert "2 files changed" in page and 'data-path="src/a/first"' in page


@pytest.mark.full
def test_the_page_shows_each_change_for_what_it_is(project, open_diff):
    page = open_diff("odd")
    expect(page.locator("#review")).to_have_attribute("data-unit", "odd")
    commit = project.state().units["odd"].changeset.work
    expect(page.locator("#review")).to_have_attribute("data-commit", commit)

    end = file_of(page, "src/long.txt").locator("ins")
    end.scroll_into_view_if_needed()
    expect(end).to_have_text("the-very-end")
    expect(end).to_be_in_viewport()
    expect(file_of(page, "src/ends.txt").locator("header")).to_contain_text("LF → CRLF")
    expect(file_of(page, "src/ends.txt").locator(".row code")).to_have_text(
        ["one", "two", r"one\r", r"two\r"]
    )
    expect(file_of(page, "src/link").locator("header")).to_contain_text("symbolic link")
    expect(file_of(page, "src/link").locator(".row code")).to_have_text(["../check.sh"])
    expect(file_of(page, "src/place").locator(".row code")).to_have_text(["the file that was here"])
    expect(file_of(page, "src/folder").locator(".row code")).to_have_text(["a new plain file"])
    expect(file_of(page, "src/old.txt → src/moved.txt")).to_contain_text("same content")
    expect(file_of(page, r"src/<b>\x1b.html").locator(".row")).to_contain_text(rf"\u202e{MARKUP}")
    code = file_of(page, "src/billing/tax.py").locator(".row.added")
    expect(code.locator(".syntax-keyword").first).to_have_text("def")
    # A box of its own would wrap a long name inside its line.
    expect(code.locator(".syntax-name").first).to_have_css("display", "inline")


@pytest.mark.full
def test_what_needs_a_look_comes_first_and_leads_to_its_line(open_diff):
    page = open_diff("odd")
    headings = ["Changed tests", "New skips and suppressions", "No gate read"]
    expect(page.locator("#attention dt")).to_have_text(headings)
    assert page.locator(".diff h2").all_inner_texts()[:2] == ["tests/test_tax.py", "src/billing/tax.py"]
    page.get_by_role("link", name="src/billing/tax.py:13").click()
    expect(page.locator(".row:target")).to_contain_text("# type: ignore")
    expect(page.locator(".row:target + .note")).to_be_in_viewport()


@pytest.mark.full
def test_a_long_diff_says_that_more_follows_and_keeps_the_readers_place(open_diff):
    page = open_diff("many")
    foot = page.locator("#pages-below")
    for left in (40, 20):
        expect(foot).to_contain_text(f"{left} more files to read.")
        foot.get_by_role("link", name="Next").click()
    expect(foot).to_contain_text("That is the last file.")

    file = file_of(page, "many/52.txt")
    file.evaluate("(file) => file.scrollIntoView()")
    place = page.evaluate("scrollY")
    for go_back in (page.go_back, file.get_by_role("link", name="Only the changes").click):
        file.get_by_role("link", name="Whole file").click()
        expect(file.locator(".row")).to_have_count(41)
        expect(file.locator("header")).to_be_in_viewport()
        go_back()
        expect(file.locator(".row")).to_have_count(8)
        page.wait_for_function("(place) => Math.abs(scrollY - place) < 5", arg=place)


@pytest.mark.full
def test_a_diff_can_be_read_by_keyboard_alone(open_diff):
    page = open_diff("many")
    press = page.keyboard.press
    press("j")
    press("r")
    expect(file_of(page, "many/01.txt").locator(".patch")).to_be_hidden()
    expect(file_of(page, "many/02.txt")).to_be_focused()
    press("n")
    assert focused_line(page) == ("many/02.txt", "old", 20)
    press("ArrowDown")
    assert focused_line(page) == ("many/02.txt", "new", 20)
    press("n")
    press("p")
    assert focused_line(page) == ("many/02.txt", "old", 20)

    with page.expect_navigation():
        press("s")
    expect(page.locator("#read-count")).to_have_text("1 of 60 read")
    expect(file_of(page, "many/02.txt")).to_be_focused()
    for _ in range(5):  # Past its links and its box.
        if not page.locator(".row:focus").count():
            press("Tab")
    press("ArrowRight")
    press("ArrowDown")
    assert focused_line(page) == ("many/02.txt", "new", 21)

    for _ in range(18):
        press("j")
    with page.expect_navigation():
        press("j")
    expect(file_of(page, "many/21.txt")).to_be_focused()
    expect(page.locator("#review")).to_contain_class("split")
    press("?")
    assert axe_findings(page) == []
    press("Escape")
    press("/")
    page.keyboard.type("y/57\n")
    expect(page.locator(".diff h2")).to_have_text(["many/57.txt"])


@pytest.mark.full
@pytest.mark.parametrize(
    ("scheme", "size", "view"),
    [
        ("light", WIDE, "unified"),
        ("dark", WIDE, "split"),
        ("light", NARROW, "split"),
        ("dark", NARROW, "unified"),
    ],
)
def test_it_is_usable(open_diff, scheme, size, view):
    page = open_diff("odd", f"?view={view}")
    page.emulate_media(color_scheme=scheme)
    page.set_viewport_size(size)
    assert axe_findings(page) == [] and not scrolls_sideways(page)


@pytest.mark.full
def test_a_live_update_keeps_the_readers_marks_but_not_on_a_file_that_changed(browser, tmp_path):
    script = (
        'mkdir docs; echo 1 | tee docs/a src/b > src/c; touch "$CUES/written"\n'
        f"{waits_for('more')} echo 2 >> src/b; {waits_for('end')}"
    )
    project = Project(tmp_path)
    plan = project.plan([{"label": "a", "prompt": "Write.", "writes": ["src", "docs"], "script": script}])
    with project.started("run", plan, stderr=subprocess.DEVNULL):
        project.cued("written")
        with Server(project.store) as server, watched_page(browser, server.url) as page:
            page.goto(f"{server.url}/runs/{project.state().run.id}/units/a/diff")
            page.locator("#tree summary", has_text="docs").click()
            for path in ("docs/a", "src/b"):
                file_of(page, path).get_by_role("checkbox").check()
            file_of(page, "src/c").locator(".row").focus()
            project.release("more")
            expect(file_of(page, "src/b").get_by_text("changed since you read it")).to_be_visible()
            expect(file_of(page, "src/b").locator(".row code")).to_have_text(["1", "2"])
            expect(file_of(page, "docs/a").get_by_role("checkbox")).to_be_checked()
            expect(page.locator("#tree a").first).to_be_hidden()
            assert focused_line(page) == ("src/c", "new", 1)
            page.close()


@pytest.mark.full
def test_findings_stand_at_their_lines_and_candidates_can_be_compared(browser, tmp_path):
    project = contest_run(tmp_path)
    with Server(project.store) as server, watched_page(browser, server.url, viewport=WIDE) as page:
        run = f"{server.url}/runs/{project.run_id}"
        # In the run's diff, a sibling has moved them down by two.
        for address, moved in ((f"{run}/diff", 2), (f"{run}/units/tax/diff", 0)):
            assert page.goto(address).ok, server.log
            expect(page.locator("#attention .severity")).to_have_text(["medium", "low", "low"])
            expect(page.locator("#attention")).to_contain_text("nothing is documented")
            for line, code, subject in ((13, "return round(", MARKUP), (40, "def step_6(", "a vague name")):
                page.get_by_role("link", name=f"src/tax.py:{line + moved}").click()
                expect(page.locator(".row:target")).to_contain_text(code)
                expect(page.locator(".row:target + .note")).to_contain_text(subject)
            assert axe_findings(page) == []

        show, against = page.locator("#compare .switch").all()
        show.get_by_role("link", name="tax.2").click()
        expect(page.locator(".diff h2")).to_have_text(["src/tax.py", "src/both.txt"])
        against.get_by_role("link", name="tax.1").click()
        expect(page.locator(".diff h2")).to_have_text(["src/tax.py"])
        expect(page.locator("del, ins")).to_have_text(["3", "4"])
        assert axe_findings(page) == []
        assert server.http.get(f"{run}/units/tax/diff?old=3").status_code == 404


@pytest.mark.full
def test_names_that_are_not_text_or_look_like_patterns_merge_and_show(tmp_path):
    command = r"""echo 1 > "$(printf 'caf\351.py')"; echo 2 > ':(top)*'; echo 3 > "$(printf 'a\nb')" """
    project = Project(tmp_path).run([{"label": "a", "run": command, "writes": ["**"]}])
    assert project.report["outcome"] == "ready"
    with Server(project.store) as server:
        page = server.http.get(f"/runs/{project.run_id}/diff").text
    assert sorted(re.findall('data-path="(.*?)"', page)) == [":(top)*", r"a\nb", r"caf\xe9.py"]
