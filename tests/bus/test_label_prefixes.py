"""`message`, `contract` and `postmortem` take any unique start of a unit's label."""

import json
import subprocess

import pytest

from support.repos import wait_until
from support.views import Project, says, waits_for


@pytest.fixture(scope="module")
def project(tmp_path_factory):
    """A live run, in which `api` has yet to start."""
    project = Project(tmp_path_factory.mktemp("prefixes"))
    script = 'touch "$CUES/started-$ABREAST_UNIT"\n' + waits_for("end") + says("Looked")
    units = [{"label": label, "prompt": "Look.", "script": script} for label in ("api-docs", "search", "api")]
    units[-1]["needs"] = ["search"]
    with subprocess.Popen(["abreast", "run", project.plan(units)], cwd=project.repo, env=project.env):
        try:
            wait_until(lambda: len(list(project.folder.glob("started-*"))) == 2)
            yield project
        finally:
            (project.folder / "end").touch()


def test_a_unique_start_names_the_unit(project):
    assert project.output("message", "se", "Hello").startswith("Sent to search-")
    contract = json.loads(project.output("contract", "api-", "--json"))["stored"]["contract"]
    assert contract["clone_id"].startswith("api-docs-")
    assert project.output("postmortem", "s").startswith("search-")
    run_id = json.loads(project.output("status", "--json"))["run"]
    assert project.output("postmortem", "s", "--cast", run_id).startswith("search-")


@pytest.mark.parametrize(
    ("name", "error"),
    [("ap", "could be api-docs, api"), ("api", "There is no agent api."), ("x", "There is no agent x.")],
)
def test_no_other_unit_gets_the_message(project, name, error):
    done = project.abreast("message", name, "Hello")
    assert done.returncode != 0 and error in done.stderr
