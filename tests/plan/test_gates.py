"""Gates that may pass whatever a unit did."""

import pytest

from abreast.plan.gates import notes_on_gates
from abreast.plan.model import Gate, Plan, Unit


@pytest.mark.parametrize(
    ("gate", "says"),
    [
        (Gate("pytest | tail -1"), "even if its tests fail"),
        (Gate("npm test || true\n"), "even if its tests fail"),
        (Gate("cd '/me/app/web' && npm test"), "your checkout"),
        (Gate("pytest", junit="../report.xml"), "outside the worktree"),
        (Gate("set -o pipefail; pytest | tee log"), None),
        (Gate("./app | head -1 | grep -q hello"), None),
        (Gate("go test | tee report.xml", junit="report.xml"), None),
        (Gate("cd /me/app-data && /me/app/.venv/bin/pytest"), None),
    ],
)
def test_a_gate_that_may_not_judge_the_work_is_noted(gate, says):
    unit = Unit(label="a", repo="/me/app", run="ls", writes=("a",))
    notes = notes_on_gates(Plan(bases=(), units=(unit,), gates=(gate,)))
    assert [says in note for note in notes] == ([True] if says else [])
