"""The dashboard of `abreast serve`, and the HTML report, in a real Chromium."""

import subprocess

import pytest
from playwright.sync_api import expect

from support.browser import assert_usable, watched_page
from support.servers import Server
from support.views import HOSTILE, MARKUP, Project, says, waits_for

LOOKS = {
    "light": {"color_scheme": "light", "viewport": {"width": 1200, "height": 800}},
    "dark and narrow": {"color_scheme": "dark", "viewport": {"width": 320, "height": 640}},
}
ON_THE_BUS = """abreast call manta.lock path=src/slow.txt
abreast call manta.claim_work item=ticket-7 timeout_ms=600000
"""


def test_a_live_run_is_followed_from_its_start_to_its_report(browser, tmp_path):
    project = Project(tmp_path)
    slow = (
        f"{ON_THE_BUS}echo draft > src/slow.txt; echo '{HOSTILE}'\n"
        f"{waits_for('more')}seq 300; echo 'the latest line'\n{waits_for('end')}{says('Wrote it slowly')}"
    )
    asks = waits_for("ask") + says("Stopped", "blocked", blocker={"kind": "decision", "claim": "Which rate?"})
    units = [
        {"label": "slow", "prompt": "Write.", "writes": ["src/slow.txt"], "script": slow},
        {"label": "asks", "prompt": "Ask.", "writes": ["src/asks.txt"], "script": asks},
    ]
    plan = project.plan(units, goal="Follow me")
    clipboard = ["clipboard-read", "clipboard-write"]
    with Server(project.store) as server, watched_page(browser, server.url, permissions=clipboard) as page:
        page.goto(server.url)
        expect(page.get_by_text("There is no run here yet")).to_be_visible()
        with project.started("run", plan, stderr=subprocess.DEVNULL) as run:
            page.get_by_role("link", name="Follow me").click()
            expect(page.locator("#lane-slow")).to_contain_text(MARKUP)
            expect(page.locator("#lane-slow rect.work")).to_be_visible()
            run_id = project.state().run.id

            # The keyboard's place survives a blocker that appears above it.
            page.locator("#lane-slow a").focus()
            project.release("ask")
            expect(page.locator("#needs")).to_contain_text("Which rate?")
            assert_usable(page)
            page.keyboard.press("Enter")
            expect(page.get_by_role("heading", level=1)).to_have_text("slow")

            page.get_by_role("link", name="Diff").click()
            expect(page.locator(".patch .added")).to_contain_text("draft")
            page.get_by_role("link", name="Logs").click()
            expect(page.get_by_role("button", name="Live")).to_be_visible()
            project.release("more")
            expect(page.locator("pre")).to_contain_text("the latest line")
            expect(page.locator("#end")).to_be_in_viewport()

            page.get_by_role("link", name="Bus").click()
            expect(page.locator("#locks")).to_contain_text("src/slow.txt")
            expect(page.locator("#claims")).to_contain_text("ticket-7")
            postmortem = page.locator("#postmortems details", has_text="slow")
            postmortem.locator("summary").click()
            assert_usable(page)
            project.release("end")
            expect(postmortem).to_contain_text("ended")
            expect(postmortem).to_have_attribute("open", "")
            assert run.wait() == 1

        page.goto(f"{server.url}/runs/{run_id}")
        page.get_by_role("button", name="Copy").click()
        assert page.evaluate("navigator.clipboard.readText()") == f'abreast resume {run_id} --answer asks="…"'
        project.output("resume", "--skip", "asks")
        expect(page.locator("#next code")).to_have_text(f"abreast land {run_id}")
        expect(page.locator("#result")).to_contain_text("verified: its gates pass")
        with page.expect_download() as download:
            page.get_by_role("link", name="HTML").click()
        assert "Wrote it slowly" in download.value.path().read_text()

        page.get_by_role("button", name="Live").click()
        page.get_by_role("button", name="Paused").click()
        server.process.kill()
        expect(page.get_by_role("button", name="Reconnecting")).to_be_visible()
        expect(page.locator("#result")).to_be_visible()
        page.close()
        page.problems[:] = [problem for problem in page.problems if "net::ERR_" not in problem]


@pytest.mark.full
def test_every_kind_of_page_is_usable_in_light_and_dark_wide_and_narrow(browser, feature):
    run = f"/runs/{feature.run_id}"
    addresses = ["/", "/bus", run, f"{run}/diff", f"{run}/bus", f"{run}/events", f"{run}/units/tax/diff"]
    addresses += [f"{run}/units/search{page}" for page in ("", "/prompt", "/diff", "/logs")]
    with Server(feature.store) as server:
        for look in LOOKS:
            with watched_page(browser, server.url, **LOOKS[look]) as page:
                for address in addresses:
                    page.goto(server.url + address)
                    assert_usable(page)


@pytest.mark.parametrize("look", ["light", "dark and narrow"])
@pytest.mark.full
def test_the_html_report_is_one_file_that_needs_no_script(browser, audit, tmp_path, look):
    file = tmp_path / "report.html"
    audit.output("report", "-o", file)
    with watched_page(browser, file.as_uri(), **LOOKS[look]) as page:
        page.goto(file.as_uri())
        assert page.locator("script").count() == 0
        expect(page.locator("#findings")).to_contain_text(MARKUP)
        expect(page.locator("#unit-first")).to_contain_text("Its last paragraph.")
        first, second = (side.bounding_box() for side in page.locator("#contradictions .side").all())
        assert (first["y"] == second["y"]) == (look == "light"), "side by side where there is room"
        assert_usable(page)


@pytest.mark.full
def test_a_unit_that_is_added_stopped_or_dropped_shows_on_an_open_page(browser, tmp_path):
    project = Project(tmp_path)
    plan = project.plan(
        [{"label": "slow", "run": "sleep 600", "writes": ["src/slow.txt"]}],
        goal="Steer me",
        limits={"writers": 2},
    )
    (tmp_path / "more.yaml").write_text("units: [{label: more, run: touch more, writes: more}]")
    with Server(project.store) as server, watched_page(browser, server.url) as page:
        page.goto(server.url)
        with project.started("run", plan, "--wait", stderr=subprocess.DEVNULL) as run:
            page.get_by_role("link", name="Steer me").click()
            expect(page.locator("#lane-slow rect.work")).to_be_visible()
            project.output("add", tmp_path / "more.yaml")
            expect(page.locator("#lane-more .state")).to_have_text("done")
            project.output("drop", "more")
            expect(page.locator("#lane-more .state")).to_have_text("dropped")
            project.output("stop", "--unit", "slow")
            expect(page.locator("#lane-slow .state")).to_have_text("stopped")
            expect(page.locator("#next")).to_contain_text("waits for you", ignore_case=True)
            expect(page.locator("#needs")).to_contain_text("--verify slow")
            project.output("resume", "--skip", "slow")
            assert run.wait() == 0


@pytest.mark.full
def test_a_growing_log_holds_still_for_a_reader_who_has_scrolled_up(browser, tmp_path):
    project = Project(tmp_path)
    pieces = (f"seq -f 'line %g {'.' * 60}' {start} {start + 2999}\n" for start in (0, 3000, 6000))
    command = "".join(piece + waits_for(f"cue-{number}") for number, piece in enumerate(pieces))
    first = {"label": "first", "run": waits_for("start")}
    plan = project.plan([first, {"label": "a", "run": command, "writes": ["a"], "needs": ["first"]}])
    with (
        Server(project.store) as server,
        watched_page(browser, server.url) as page,
        project.started("run", plan, stderr=subprocess.DEVNULL),
    ):
        project.wait_for("first", "working")
        page.goto(f"{server.url}/runs/{project.state().run.id}/units/a/logs#end")
        expect(page.get_by_text("It has no log yet.")).to_be_visible()
        project.release("start")
        log = page.locator("pre.log")
        expect(log).to_contain_text("line 2999 ")
        expect(page.locator("#end")).to_be_in_viewport()

        def place():
            return log.text_content().partition("\n")[0], log.bounding_box()["y"]

        page.evaluate("scrollBy(0, -60)")
        before = place()
        project.release("cue-0")
        expect(page.get_by_role("link", name="Later").first).to_be_visible()
        assert place() == before

        page.keyboard.press("End")
        expect(log).to_contain_text("line 5999 ")
        project.release("cue-1")
        expect(log).to_contain_text("line 8999 ")
        expect(page.locator("#end")).to_be_in_viewport()


@pytest.mark.full
def test_a_long_label_and_its_command_fit_a_phone(browser, tmp_path):
    label = "migrate_the_customer_billing_address_validation_service"
    asks = says("Stopped", "blocked", blocker={"kind": "decision", "claim": "Which rate?"})
    project = Project(tmp_path).run([{"label": label, "prompt": "Ask.", "writes": ["src"], "script": asks}])
    run = f"/runs/{project.run_id}"
    # A card hides what overflows it, so the page would not scroll.
    cut_off = "all => all.filter((each) => each.getBoundingClientRect().right > innerWidth).length"
    with (
        Server(project.store) as server,
        watched_page(browser, server.url, **LOOKS["dark and narrow"]) as page,
    ):
        for address in ("/", "/bus", f"{run}/events", f"{run}/units/{label}", run):
            page.goto(server.url + address)
            assert page.locator("main :not(svg *)").evaluate_all(cut_off) == 0, address
        for word in ("--answer", project.run_id):
            assert page.locator(".command").get_by_text(word, exact=True).bounding_box()["height"] < 30
