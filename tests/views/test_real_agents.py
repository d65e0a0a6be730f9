"""The views of a run on real agent CLIs. Only the model behind them is scripted."""

import re
import subprocess

import pytest
from playwright.sync_api import expect

from abreast.text import plain
from support.browser import chromium, watched_page
from support.model import finish, shell, write
from support.repos import wait_until
from support.servers import Server
from support.terminals import on_a_terminal
from support.views import GATE, Project, waits_for


@pytest.mark.full
@pytest.mark.parametrize("agent", ["claude", "codex"])
def test_an_agents_edits_show_live_and_its_log_is_readable(tmp_path, model, cli_env, agent):
    project = Project(tmp_path)
    project.env |= cli_env
    script = model.script(
        write("src/new.txt", "new\n"),
        shell(waits_for("go").replace("$CUES", str(project.folder))),
        finish("Wrote it", evidence=[{"command": GATE, "last_line": "12 passed"}]),
    )
    plan = project.plan([{"label": "real", "prompt": script.prompt, "writes": ["src"], "agent": agent}])
    with on_a_terminal(project, "run", plan, size=(24, 120)) as run:
        run.wait_for("until [")
        assert "+new\n" in project.output("diff", "real")
        wait_until(lambda: re.search(r"real +working +\w+ +1 ", plain(run.shown)))
        project.release("go")
        assert "real: ✓ DONE — Wrote it" in plain(run.finish())
    log = project.output("logs", "real")
    assert re.search(r"^→ .*src/new.txt", log, re.MULTILINE) and "\ndone: Wrote it\n" in log
    assert '"type"' not in log and '"type"' in project.output("logs", "real", "--raw")


@pytest.mark.full
@pytest.mark.parametrize("agent", ["claude", "codex"])
def test_the_pages_show_its_files_as_it_works_a_denied_edit_and_both_forms_of_its_log(
    tmp_path, model, cli_env, agent
):
    project = Project(tmp_path)
    project.env |= cli_env

    def held_until(cue):
        return shell(waits_for(cue).replace("$CUES", str(project.folder)))

    script = model.script(
        write("src/one.txt", "one\n"),
        held_until("more"),
        write("outside.txt", "not its own\n"),
        write("src/two.txt", "two\n"),
        held_until("end"),
        finish("Wrote both", evidence=[{"command": GATE, "last_line": "12 passed"}]),
    )
    units = [{"label": "real", "prompt": script.prompt, "writes": ["src"], "agent": agent}]
    plan = project.plan(units, goal="Watch me")
    with Server(project.store) as server, chromium() as browser, watched_page(browser, server.url) as page:
        page.goto(server.url)
        with project.started("run", plan, stderr=subprocess.DEVNULL) as run:
            page.get_by_role("link", name="Watch me").click()
            home, files = page.url, page.locator("#lane-real [data-name=files]")
            expect(files).to_have_text("1")
            project.release("more")
            expect(files).to_have_text("2")
            expect(page.locator("#lane-real .state")).to_have_text("working")

            page.get_by_label("This run").get_by_role("link", name="Bus").click()
            denied = page.locator("#events tr", has_text="edit_blocked")
            expect(denied).to_contain_text(re.compile("outside.txt.*out_of_scope"))
            expect(page.locator("#postmortems summary")).to_contain_text("1 blocked edit")

            page.goto(f"{home}/units/real/logs")
            log = page.locator("pre.log")
            expect(log).to_contain_text(re.compile(r"→ .*src/two.txt"))
            expect(log).not_to_contain_text('"type"')
            page.get_by_role("link", name="Raw").click()
            expect(log).to_contain_text(re.compile(r'"type".*src/two.txt'))
            page.get_by_role("link", name="Readable").click()
            project.release("end")
            expect(log).to_contain_text("done: Wrote both")
            assert run.wait() == 0
    assert project.state().units["real"].changeset.changed == ("src/one.txt", "src/two.txt")
