"""`abreast ui` with revisions, reviewers, branches and several repositories."""

import re
from html import unescape
from pathlib import Path

import pytest

from abreast.runner.commands import steer
from abreast.runner.state import runs
from abreast.runner.state.events import Decided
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


CRITIC = """[ -e "$NOTES/crash" ] && exit 1
grep -q eval tax && found='{"subject": "it uses eval", "verdict": "yes", "severity": "high"}'
say "{\\"status\\": \\"done\\", \\"summary\\": \\"Read it\\", \\"findings\\": [$found]}\""""


def reviewed_run(project, script, gates=("! grep -qs red tax",), **keys):
    agents = {"critic": project.agent("critic", CRITIC)}
    return project.run(unit("tax", script, **keys), gates=gates, review={"agent": "critic"}, agents=agents)


@pytest.mark.parametrize("reason", ["rejected", "unreviewed"])
def test_accepting_waives_the_review_of_that_work_and_nothing_else(project, reason):
    if reason == "unreviewed":
        (project.notes / "crash").touch()
    ran = reviewed_run(project, "echo eval $TRY > tax")
    assert ran.fates == {"tax": reason}
    file = Path(ran.units["tax"]["worktree"], "tax")
    with opened_ui(project) as ui:
        accept = ui.unlock().offer("accept", "tax")
        file.write_text("eval red\n")
        assert ui.act(accept).startswith(STALE) and added_lines(ui, "tax") == {"tax": "eval red"}
        ui.act(ui.offer("accept", "tax"))
        assert settled(project).fates == {"tax": "gate"} and "accept" not in ui.offers("tax")

        file.write_text("eval green\n")
        assert project.abreast("resume").fates == {"tax": reason}
        assert "is accepted" in ui.act(accept := ui.offer("accept", "tax"))
        assert settled(project).outcome == "ready" and ui.act(accept).startswith(STALE)

        ui.act(ui.offer("revise", "tax"), text="Again")
        assert settled(project).fates == {"tax": reason} and added_lines(ui) == {"tax": "eval green"}


def test_comments_on_lines_reach_a_blocked_unit_once(project):
    reviewed_run(project, "if [ $TRY = 1 ]; then echo eval; else echo safe; fi > tax")
    comment = {"path": "tax", "side": "new", "line": 1, "commit": "", "code": "eval", "text": "Not this"}
    with opened_ui(project) as ui:
        answer = ui.unlock().offer("answer", "tax")
        assert answer["seen"] in ui.http.get(f"/runs/{ui.run}/units/tax/diff").text.split('"recipients"')[1]
        assert "has your answer" in ui.act(answer, comments=[comment])
        assert ui.act(answer, comments=[comment]).startswith(STALE)
        assert settled(project).outcome == "ready" and added_lines(ui) == {"tax": "safe"}
    prompt = project.note(f"tax.prompt{len(project.roles('tax')) - 1}")
    assert len(re.findall(r"On tax, line 1:\s+> eval\s+Not this", prompt)) == 1


def test_a_branch_is_accepted_at_the_commit_that_was_shown(project):
    project.commit({"tests/test_tax.sh": "grep -q 19 tax\n", "tax": "19\n"})
    project.git("switch", "-qc", "rate")
    project.commit({"tests/test_tax.sh": "grep -q 20 tax\n", "tax": "20\n"})
    project.git("switch", "-q", "main")
    assert project.abreast("verify", "rate", "--gate", "sh tests/test_tax.sh").fates == {
        "rate": "tests_changed"
    }
    with opened_ui(project) as ui:
        accept = ui.unlock().offer("accept", "rate")
        project.git("switch", "-q", "rate")
        project.commit({"tests/test_tax.sh": "true\n"})
        project.git("switch", "-q", "main")
        ui.act(accept)
        assert project.read(settled(project).branch, "tests/test_tax.sh") == "grep -q 20 tax"


def test_landing_tells_of_commits_that_came_back_with_it(project):
    project.commit({"regretted": "taken back later"})
    project.run(unit("tax", "touch tax"), gates=["true"])
    project.git("reset", "-q", "--hard", "HEAD^")
    with opened_ui(project) as ui:
        assert "built on 1 commit that main has dropped" in ui.unlock().act(ui.offer("land"))


def test_accepting_does_not_cover_edits_made_while_its_runner_was_gone(project):
    ran = reviewed_run(project, "echo eval seen > tax")
    with (
        runs.opened(None, str(project.repo)) as (store, run_id),
        steer.sending(store, run_id, lambda _: Decided(accept=("tax",))),
    ):
        pass  # As if it was killed before its first step.
    Path(ran.units["tax"]["worktree"], "tax").write_text("eval unseen\n")
    with opened_ui(project) as ui:
        ui.unlock().act(ui.offer("resume"))
        assert settled(project).fates == {"tax": "rejected"} and not added_lines(ui)
