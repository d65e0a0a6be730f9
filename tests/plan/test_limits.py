"""Input just past a limit is refused, with the limit named."""

import os

import pytest

from abreast.errors import InvalidInput
from abreast.plan import hidden_gates
from abreast.plan.candidates import MAX_CANDIDATES
from abreast.plan.commit_template import problem_with
from abreast.plan.format import MAX_COMMAND, MAX_VERIFIERS
from abreast.plan.from_branches import plan_from_branches
from abreast.plan.from_tasks import add_prompts, plan_from_prompts
from abreast.plan.load import PlanRefused
from abreast.plan.parse import MAX_CHARACTERS, MAX_DEPTH
from abreast.plan.units import MAX_UNITS
from abreast.pulls.issues import MAX_ISSUES, Reference, tasks_from_issues
from abreast.runner.state.refusals import MAX_GUIDANCE
from support.plans import AGENT, load, only_problem
from support.repos import write_files
from support.runs import unit

UNIT = f"{AGENT}units:\n- label: a\n  prompt: Do it.\n  writes: src\n"


@pytest.mark.parametrize(
    ("line", "most"),
    [("limits: {{verifiers: {}}}", MAX_VERIFIERS), ("  best_of: {}", MAX_CANDIDATES)],
)
def test_a_count(shared_repo, line, most):
    load(UNIT + line.format(most))
    assert f"to {most}" in only_problem(UNIT + line.format(most + 1))[1]


def test_a_command_or_a_template(shared_repo):
    text = "x" * (MAX_COMMAND + 1)
    assert f"{MAX_COMMAND:,}" in only_problem(f"{UNIT}notify: {text}")[1]
    assert f"{MAX_COMMAND:,}" in problem_with(text)


def test_aliases_do_not_nest_deeper_than_brackets_may(repo):
    chain = "".join(f"k{n + 1}: &k{n + 1} {'[' * 15}*k{n}{']' * 15}\n" for n in range(100))
    write_files(repo, {"abreast.yaml": f"k0: &k0 x\n{chain}"})
    line, message = only_problem(UNIT)
    assert line == 3 and f"more than {MAX_DEPTH} levels" in message


def test_tasks_and_branches_count_as_units(shared_repo):
    names = [f"name-{number}" for number in range(MAX_UNITS + 1)]
    said = f"{len(names):,} units and candidates, and the limit is {MAX_UNITS:,}"
    with pytest.raises(PlanRefused, match=said):
        plan_from_prompts(names, folder=shared_repo)
    with pytest.raises(PlanRefused, match=said):
        plan_from_branches(names, base=None, folder=shared_repo)
    with pytest.raises(PlanRefused, match=said):
        add_prompts(load(UNIT), names[1:], agent=None, model=None, allow_test_changes=False)


def test_too_many_issues_are_refused_before_the_forge_is_asked():
    references = [Reference.parse(str(number + 1)) for number in range(MAX_ISSUES + 1)]
    with pytest.raises(InvalidInput, match=f"more than {MAX_ISSUES} issues"):
        tasks_from_issues(None, references, trusted=(), say=print, confirm=None)


def test_rules_count_once_for_each_unit_and_candidate(repo):
    write_files(repo, {"RULES.md": "x" * 50_000})
    plan = (
        f"{UNIT}  best_of: 8\n  each: {list(range(80))}\nreview: {{rules: RULES.md}}\nlimits: {{units: 80}}"
    )
    assert f"more than {MAX_CHARACTERS:,} characters" in only_problem(plan)[1]


def test_the_number_of_hidden_gates(shared_repo):
    gates = [{"run": f"check {number}", "hidden": True} for number in range(hidden_gates.MAX_GATES + 1)]
    assert f"more than {hidden_gates.MAX_GATES} different" in only_problem(f"{UNIT}gates: {gates}")[1]


def test_the_size_of_a_hidden_folder(repo):
    write_files(repo.parent, {"held/sparse": ""})
    os.truncate(repo.parent / "held/sparse", hidden_gates.MAX_BYTES + 1)
    assert "more than 1 GB" in only_problem(UNIT + "gates: [{run: check, hidden: ../held}]")[1]


@pytest.mark.full
def test_an_answer(project):
    project.run(unit("a", "give_up decision 'Which?'"))
    refused = project.abreast("resume", *["--answer=a=" + "x" * (MAX_GUIDANCE // 5)] * 5)
    assert f"{MAX_GUIDANCE:,} characters" in refused.report["error"] and project.roles("a") == ["work"]
