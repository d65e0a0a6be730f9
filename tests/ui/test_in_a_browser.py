"""`abreast ui` in a real Chromium."""

import re
from contextlib import contextmanager

import pytest
from playwright.sync_api import expect

from support.browser import assert_usable, watched_page
from support.repos import make_repo
from support.runs import command, unit
from support.ui import opened_ui

pytestmark = pytest.mark.full
MARKUP = "<img src=x onerror=alert(1)></template></textarea>"
TAX = f"""[ $TRY = 1 ] && give_up decision "Which rate? {MARKUP}"
printf 'rate = 20\\nname = "{MARKUP}"\\nround = %s\\n' $TRY > tax"""
NARROW = {"color_scheme": "dark", "viewport": {"width": 320, "height": 640}}


def button(page, name):
    return page.get_by_role("button", name=name, exact=True)


def press(page, target):
    """By Tab and Enter alone."""
    expect(target).to_be_visible()
    for _ in range(80):
        if target.evaluate("element => element === document.activeElement"):
            return page.keyboard.press("Enter")
        page.keyboard.press("Tab")
    pytest.fail(f"Tab never reaches {target}")


def click(_page, target):
    target.click()


@contextmanager
def unlocked_page(browser, project, path="", **look):
    with opened_ui(project) as ui, watched_page(browser, ui.url, **look) as page:
        page.goto(f"{ui.url}/runs/{ui.run}{path}")
        expect(page.locator("#code")).to_be_focused()
        assert_usable(page)
        page.keyboard.type(f"{ui.codes[0]}\n")
        expect(page.locator("#said")).to_contain_text("Unlocked")
        yield page


@pytest.mark.parametrize(("use", "look"), [(press, {}), (click, NARROW)], ids=["keyboard", "mouse"])
def test_a_run_goes_from_a_question_to_landing_without_a_terminal(browser, project, use, look):
    project.run(unit("tax", TAX), gates=["cat tax || true"])
    with unlocked_page(browser, project, **look) as page:
        dialog, said = page.get_by_role("dialog"), page.locator("#said")
        use(page, button(page, "Answer"))
        expect(dialog).to_contain_text(f"Which rate? {MARKUP}")
        page.keyboard.type("Twenty percent")
        assert_usable(page)
        use(page, button(dialog, "Send"))
        expect(said).to_have_text("tax has your answer, and goes on.")

        expect(button(page, "Land")).to_be_visible()
        use(page, page.get_by_role("link", name="Diff"))
        expect(page.get_by_text("To comment on a line")).to_be_visible()
        for line, keys, text in ((1, ["c", "Enter"], "Name it"), (2, ["ArrowDown", "Enter"], MARKUP)):
            if use is press:
                for key in keys:
                    page.keyboard.press(key)
            else:
                page.locator(f'.row[data-line="{line}"] i').last.click()
            expect(page.get_by_label(f"Comment on tax, line {line}")).to_be_focused()
            page.keyboard.type(text)
            page.keyboard.press("Escape")
        assert_usable(page)
        use(page, button(page, "Send 2 comments to tax"))
        expect(dialog).to_contain_text(f'name = "{MARKUP}"')
        assert_usable(page)
        use(page, button(dialog, "Send"))
        expect(said).to_have_text("tax is being revised.")
        expect(page.locator(".comment")).to_have_count(0)

        expect(page.locator("#files")).to_contain_text("round = 3")
        use(page, button(page, "Land"))
        expect(dialog).to_contain_text("onto main, with tax")
        assert_usable(page)
        use(page, button(dialog, "Land"))
        expect(said).to_contain_text("Landed on main.")
        assert_usable(page)

    assert "round = 3" in project.read("main", "tax") and len(project.roles("tax")) == 3
    assert "Twenty percent" in project.note("tax.prompt2")
    wanted = r"On tax, line 1 .*\s+> rate = 20\s+Name it\s+On tax, line 2 .*\s+> name = .*\s+<img"
    assert re.search(wanted, project.note("tax.prompt3"))


def test_half_written_text_survives_an_update_a_reload_and_a_refusal(browser, project):
    project.run(unit("first", "echo one > first"), unit("second", "seq $TRY 9 > second"), gates=["true"])
    with unlocked_page(browser, project, "/diff") as page:
        page.clock.install()
        page.reload()
        dialog, comment = page.get_by_role("dialog"), page.get_by_label("Comment on second, line 1")
        page.locator('.row[data-path="second"][data-line="1"]').hover()
        page.get_by_role("button", name="Comment on line 1: 1").click()
        page.keyboard.type("Half")
        expect(button(page, "Send 1 comment to second")).to_be_visible()

        # The page changes around the comment, which keeps the focus.
        project.abreast("drop", "first")
        page.clock.fast_forward(31_000)
        expect(page.locator(".diff")).to_have_count(1)
        page.keyboard.type(" written")
        expect(comment).to_have_value("Half written")
        page.reload()
        expect(comment).to_have_value("Half written")

        # An open form stays with the state in which it was opened.
        button(page, "Send 1 comment to second").click()
        dialog.get_by_label("What should change").fill("And in general")
        project.abreast("revise", "second", "From a terminal")
        page.clock.fast_forward(31_000)
        expect(page.locator(".row")).to_have_count(8)
        button(dialog, "Send").click()
        expect(dialog.get_by_role("alert")).to_contain_text("the page is out of date: second is now done")
        assert_usable(page)
        assert len(project.roles("second")) == 2

        with page.expect_navigation():
            button(dialog, "Look again").click()
        button(page, "Land").click()
        expect(dialog).to_contain_text("You have 1 comment not yet sent.")
        page.keyboard.press("Escape")
        expect(page.locator("main .comment")).to_have_count(0)
        button(page, "Send 1 comment to second").click()
        expect(dialog.get_by_label("What should change")).to_have_value("And in general")
        expect(dialog).to_contain_text("written on an earlier version")
        button(dialog, "Send").dblclick()
        expect(page.locator("#said")).to_have_text("second is being revised.")
        assert "Half written" in project.await_note("second.prompt3")


def test_c_comments_on_the_line_that_has_the_focus(browser, project):
    project.run(unit("list", "seq 5 > list"), gates=["true"])
    with unlocked_page(browser, project, "/diff") as page:
        for key in ("n", "ArrowDown", "ArrowDown", "c"):
            page.keyboard.press(key)
        expect(page.get_by_label("Comment on list, line 3")).to_be_focused()
        page.keyboard.type("correct")
        expect(page.get_by_label("Comment on list, line 3")).to_have_value("correct")


def test_a_form_says_that_the_work_has_changed_since_its_diff_was_opened(browser, project):
    project.run(unit("tax", "echo try $TRY > tax"), gates=["true"])
    with unlocked_page(browser, project, "/diff") as page:
        warning = page.get_by_role("dialog").get_by_text("This has changed since you opened its diff.")
        page.get_by_role("link", name="Overview").click()
        project.abreast("revise", "tax", "From a terminal")
        page.reload()
        button(page, "Land").click()
        expect(warning).to_be_visible()
        assert_usable(page)
        warning.get_by_role("link").click()
        expect(page.locator("#files")).to_contain_text("try 2")
        button(page, "Land").click()
        expect(page.get_by_role("dialog")).to_be_visible()
        expect(warning).to_be_hidden()


def test_only_text_that_was_sent_is_forgotten(browser, project):
    project.run(unit("tax", 'printf "try $TRY" > tax; [ $TRY = 1 ] && give_up decision "Which?"'))
    with unlocked_page(browser, project, "/units/tax/diff") as page:
        dialog, comment = page.get_by_role("dialog"), page.locator("main .comment textarea")
        page.locator(".row i").last.click()
        page.keyboard.type("Sent")
        button(page, "Answer").click()
        dialog.get_by_label("Your answer").fill("A long answer")
        project.abreast("resume", "--answer", "tax=From a terminal")
        page.reload()
        button(page, "Ask for changes").click()
        expect(dialog.get_by_label("What should change")).to_have_value("A long answer")
        page.keyboard.press("Escape")

        # The person writes on while the request is on its way.
        page.locator(".row i").last.click()
        page.keyboard.type("Begun")
        held = []
        page.route("**/ui/act", lambda route: held.append(route))
        button(page, "Send 2 comments to tax").click()
        button(dialog, "Send").click()
        button(dialog, "Close").click()
        comment.fill("Begun, and more")
        with page.expect_navigation():
            held[0].continue_()
        button(page, re.compile("1 comment (to|for) tax")).click()
        expect(dialog.locator(".comment textarea")).to_have_value("Begun, and more")
    assert re.search(r"A long answer\s+On tax.*\s+> try 1\s+Sent", project.await_note("tax.prompt3"))


def test_a_task_is_added_in_the_repository_that_is_chosen(browser, project):
    other, agent = make_repo(project.root / "other"), project.agent("mine", "touch added")
    units = (
        command(label, f"touch {label}", repo=str(repo))
        for label, repo in [("a", other), ("b", project.repo)]
    )
    project.run(*units, agent="mine", agents={"mine": agent})
    with unlocked_page(browser, project) as page:
        button(page, "Add a task").click()
        page.get_by_role("dialog").get_by_label("The task").fill("Tidy")
        page.get_by_role("dialog").get_by_label("Repository").select_option(label="other")
        assert_usable(page)
        button(page.get_by_role("dialog"), "Add a task").click()
        expect(page.locator("#said")).to_have_text("Added tidy.")
        assert project.abreast("status").units["tidy"]["repo"] == str(other)
