"""More units for a run that has begun."""

import json

import pytest

from abreast.plan.adding import with_added_units
from abreast.plan.from_tasks import add_prompts, plan_from_prompts
from abreast.plan.load import PlanFile, PlanRefused, add_plan, plan_from_object
from support.repos import commit, make_repo

SETTINGS = {
    "gates": ["make test"],
    "setup": ["make deps"],
    "protect": ["spec"],
    "copy": ["/.env"],
    "base": "main",
    "agent": "mine",
    "agents": {"mine": {"command": "true"}},
    "limits": {"units": 2, "timeout": "5m"},
}
UNITS = [{"label": "api", "prompt": "Work", "writes": "api"}, {"label": "ui", "run": "true", "writes": "ui"}]
NEW = {"label": "new", "prompt": "Work", "writes": "new"}


@pytest.fixture
def folder(tmp_path):
    return make_repo(tmp_path / "project")


@pytest.fixture
def run(folder):
    return plan_from_object({**SETTINGS, "units": UNITS}, folder)


def add(run, folder, *units, finished=(), **keys):
    return add_plan(
        run, PlanFile(json.dumps({**keys, "units": units}).encode(), "more", folder), set(finished)
    )


def tasks(run, *prompts):
    return add_prompts(run, prompts, agent=None, model=None, allow_test_changes=False)


@pytest.mark.parametrize("keys", [{}, SETTINGS])
def test_a_new_unit_gets_the_runs_settings_and_its_pinned_base(run, folder, keys):
    commit(folder, {"later": ""})
    plan = add(run, folder, {**NEW, "needs": "api"}, **keys)
    *old, new = plan.units
    assert (tuple(old), plan.gates, plan.bases[0].commit) == (run.units, run.gates, run.bases[0].commit)
    assert (new.agent, new.setup, new.protect, new.timeout) == ("mine", ("make deps",), ("spec",), 300)
    assert (new.repo, new.needs) == (old[0].repo, ("api",))


@pytest.mark.parametrize(
    ("own", "keys", "reason"),
    [
        ({"label": "API"}, {}, "has a unit `api` already, and some file systems ignore letter case"),
        ({"writes": "api/new"}, {}, "add `needs: api`"),
        ({"needs": "apo"}, {}, "Did you mean `api`"),
        ({"in_place": True}, {}, "works in place, but shares"),
        ({"agent": "min"}, {}, "Did you mean `mine`"),
        ({}, {"gates": ["true"]}, "`gates` differs from the run's"),
        ({}, {"overlap": "merge"}, "`overlap` differs from the run's"),
        ({}, {"limits": {"usd": 5}}, "`limits.usd` differs from the run's"),
        ({}, {"agents": {"mine": {"command": "false"}}}, "with other settings"),
        ({}, {"base": "other"}, "started from main"),
        ({}, {"repo": "../other"}, "can't take on"),
    ],
)
def test_what_does_not_fit_the_run_is_refused(run, folder, own, keys, reason):
    make_repo(folder.parent / "other")
    with pytest.raises(PlanRefused, match=reason):
        add(run, folder, NEW | own, **keys)


def test_a_new_unit_may_overlap_one_that_is_finished_or_that_it_needs(run, folder):
    plan = add(run, folder, NEW | {"writes": "api"}, finished=["api"])
    assert len(add(plan, folder, NEW | {"label": "last", "writes": "ui", "needs": "ui"}).units) == 4


def test_a_task_gets_a_free_label_and_is_not_refused_for_its_scope(run):
    assert [unit.label for unit in tasks(run, "API", "the api").units[2:]] == ["api-2", "api-3"]


@pytest.mark.parametrize(("jobs", "writers"), [(None, 3), (1, 1), (2, 2)])
def test_added_tasks_start_at_once_unless_jobs_were_limited(folder, jobs, writers):
    run = plan_from_prompts(["One"], agent_command="true", model="small", jobs=jobs, folder=folder)
    plan = tasks(run, "Two", "Three")
    assert (plan.limits.writers, plan.units[-1].model) == (writers, "small")


def test_a_corrected_plan_keeps_added_units_and_gives_them_its_setup(run, folder):
    grown = add(run, folder, NEW | {"agent": "other"}, agents={"other": {"command": "true"}})
    plan = with_added_units(grown, plan_from_object({**SETTINGS, "setup": "npm ci", "units": UNITS}, folder))
    assert (plan.unit("new").setup, plan.agents["other"].command) == (("npm ci",), "true")
