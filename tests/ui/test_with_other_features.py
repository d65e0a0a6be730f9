"""`abreast ui` with revisions, reviewers, branches and several repositories."""

import re
from html import unescape

import pytest

from support.repos import abreast, wait_until
from support.runs import unit
from support.ui import opened_ui

pytestmark = pytest.mark.full
STALE = "Refused: Nothing was done, since the page is out of date: "


def settled(project):
    return wait_until(lambda: (ended := project.abreast("status")).outcome != "running" and ended)


def added_lines(ui, label=""):
    page = ui.http.get(f"/runs/{ui.run}{label and '/units/'}{label}/diff").text
    found = re.findall(r'class="row added".*?data-path="([^"]*)".*?<code>(.*?)</code>', page)
    return {path: unescape(re.sub("<[^>]*>", "", code)) for path, code in found}


@pytest.mark.parametrize("kept", [{"tax/rate": "wrong"}, {}], ids=["merged", "changed nothing"])
def test_a_unit_shows_what_will_land_once_its_revision_is_given_up(project, kept):
    first = "echo wrong > tax/rate" if kept else ":"
    revision = "echo right > tax/rate; echo red > tax/bad"
    script = f"mkdir -p tax; if [ $TRY = 1 ]; then {first}; else {revision}; fi"
    project.run(unit("tax", script), gates=["test ! -e tax/bad"])
    with opened_ui(project) as ui:
        ui.unlock().act(ui.offer("revise", "tax"), text="Correct it")
        failed = settled(project).units["tax"]
        assert added_lines(ui, "tax") == {"tax/rate": "right", "tax/bad": "red"}

        give_up = ui.offer("skip", "tax")
        assert ui.act(give_up) == "tax keeps its old version." and ui.act(give_up).startswith(STALE)
        assert settled(project).units["tax"]["files_changed"] == len(kept)
        assert added_lines(ui, "tax") == added_lines(ui) == kept
        assert "tax/bad\n" not in abreast(project.repo, "diff", "tax").stdout
        assert "  tax/bad\n" not in abreast(project.repo, "show", "tax").stdout
        assert project.read(failed["branch"], "tax/rate") == "right"
