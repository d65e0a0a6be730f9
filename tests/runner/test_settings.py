"""Real runs under an abreast.yaml."""

import json

import pytest

from support.repos import make_repo
from support.runs import command


def test_a_task_alone_is_enough_and_its_change_to_the_settings_is_only_listed(project):
    script = 'echo "gates: []" > abreast.yaml; case $ABREAST_UNIT in break*) touch broken;; esac'
    evidence = json.dumps([{"command": "test ! -e broken", "last_line": "ok"}])
    agent = project.agent("mine", f"EVIDENCE='{evidence}'\n{script}")
    settings = {
        "gates": "test ! -e broken",
        "agent": "mine",
        "agents": {"mine": agent},
        "limits": {"fixes": 0},
    }
    project.commit({"abreast.yaml": json.dumps(settings)})
    ended = project.abreast("run", "-p", "loosen", "-p", "break")
    assert ended.fates == {"loosen": "done", "break": "gate"}
    assert "from abreast.yaml: gates, agent, agents.mine, limits.fixes\n" in ended.stderr
    assert ended.units["loosen"]["look_at"] == [
        "Settings changed, for later runs but not this one: abreast.yaml"
    ]


@pytest.mark.full
def test_a_change_that_has_landed_does_not_reach_its_own_run(project):
    project.commit({"abreast.yaml": "gates: test ! -e broken\n"})
    units = (
        command("loosen", "echo 'gates: \"true\"' > abreast.yaml", "abreast.yaml"),
        command("broken", "touch broken"),
    )
    assert project.run(*units).fates == {"loosen": "done", "broken": "gate"}
    project.abreast("land", "--partial")
    assert "true" in (project.repo / "abreast.yaml").read_text()
    ended = project.abreast("resume", "--plan", project.plan(*units), "--retry", "broken")
    assert ended.fates["broken"] == "gate" and "keeps the settings" in ended.stderr
    project.abreast("resume", "--skip", "broken")
    assert (
        project.abreast("add", project.plan(command("later", "touch broken", "broken"))).fates["later"]
        == "gate"
    )


@pytest.mark.full
def test_a_sweep_is_judged_by_each_repositorys_gates_and_a_red_one_is_corrected_alone(project):
    project.commit({"abreast.yaml": "gates: test ! -e made\n"})
    other = make_repo(project.root / "other", {"abreast.yaml": "gates: no-such-command\n"})
    units = command("here", "touch made", "made"), command("there", "touch made", "made", repo=str(other))
    assert project.run(*units, keep_going=True).outcome == "blocked"
    ended = project.abreast("resume", "--gate", "true")
    assert ended.fates == {"here": "gate", "there": "done"}
    assert f"only for {other}" in ended.stderr
