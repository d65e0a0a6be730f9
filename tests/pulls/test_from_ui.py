"""The button that opens a pull request, against a real Gitea."""

import pytest

from support.runs import unit
from support.ui import opened_ui

pytestmark = pytest.mark.full


def test_a_pull_request_is_opened_once_and_updated_after_a_revision(project, gitea):
    hosted = gitea.host(project.repo)
    project.run(unit("tax", 'echo "try $TRY" > tax'), gates=["true"])
    with opened_ui(project) as ui:
        offer = ui.unlock().offer("pr")
        url = ui.act(offer).rpartition("\nopened ")[2]
        assert "out of date" in ui.act(offer)
        (pull,) = hosted.pulls()
        assert f'<a href="{url}">Pull request {pull.number}</a>' in ui.http.get(f"/runs/{ui.run}").text

        ui.act(ui.offer("revise", "tax"), text="Once more")
        assert ui.act(ui.offer("pr")).endswith(f"\nupdated {url}")
        assert project.read(f"origin/{pull.branch}", "tax") == "try 2" and len(hosted.pulls()) == 1
