"""abreast.yaml: what a plan or a task takes from it, and what overrides it."""

import pytest

from abreast.onboarding.preview import preview
from abreast.plan.adding import with_added_units
from abreast.plan.from_tasks import plan_from_prompts
from abreast.plan.load import PlanFile, PlanRefused, add_plan, load_plan
from abreast.plan.model import Gate, Limits
from abreast.runner.commands.corrections import corrected
from abreast.runner.commands.overrides import with_copies
from abreast.views.text.outline import as_text
from support.plans import AGENT, load, problems
from support.repos import git, make_repo, write_files

UNIT = "units: [{label: a, run: make, writes: src}]\n"
SWEEP = "units: [{label: u, each: [../api, ../web, .], repo: '{item}', run: make, writes: src}]\n"


def standing(repo, text):
    write_files(repo, {"abreast.yaml": text})


def test_a_plan_takes_what_it_leaves_out_and_overrides_or_clears_the_rest(repo):
    standing(
        repo,
        AGENT
        + "setup: s\nbuild: b\ngates: g\nnotify: n\ncommit: {}\nlimits: {usd: 9, fixes: 4, timeout: 1h}",
    )
    plan = load(
        "build: mine\ngates: []\nnotify:\nlimits: {usd: null, fixes: 2}\nagents: {other: {command: ls}}\n"
        + UNIT
    )
    assert (plan.units[0].setup, plan.units[0].build, plan.units[0].timeout) == (("s",), ("mine",), 3600)
    assert (plan.gates, plan.notify, plan.limits) == ((), None, Limits(fixes=2, timeout=3600))
    assert (plan.agent, set(plan.agents), plan.commit is not None) == ("mine", {"mine", "other"}, True)
    assert "agent, agents.mine, setup, commit, limits.timeout from abreast.yaml" in as_text(
        preview("plan.yaml", with_prompts=False)
    )
    assert load("limits:\n" + UNIT).limits == Limits()


def test_tasks_take_the_files_choices_but_are_never_forbidden_by_it(repo):
    write_files(repo, {"package-lock.json": ""})
    git(repo, "add", ".")
    git(repo, "commit", "-qm", "Lock")
    standing(
        repo,
        AGENT
        + "gates: g\nsetup: []\nnotify: n\noverlap: refuse\nschedule: waves\nlimits: {units: 1, writers: 2}",
    )
    plan = plan_from_prompts(["a", "b", "c"], folder=repo / "src")
    assert (plan.agent, plan.gates, plan.setup, plan.notify) == ("mine", (Gate("g"),), (), "n")
    assert (plan.overlap, plan.schedule, plan.keep_going) == ("merge", "waves", True)
    assert (plan.limits.writers, plan.starts_all, plan.finds_copies) == (2, False, True)
    plan = plan_from_prompts(["a"], gates=["none"], setup=["s"], notify="none", jobs=7, folder=repo)
    assert (plan.gates, plan.setup, plan.notify, plan.limits.writers) == ((), ("s",), None, 7)
    with pytest.raises(PlanRefused, match="clears the list"):
        plan_from_prompts(["a"], gates=["none", "g"], folder=repo)


@pytest.mark.parametrize(
    ("text", "says"),
    [
        ("gatse: g", "Did you mean `gates`"),
        ("agent: clade", "no agent named"),
        ("base: mian", "Did you mean `main`"),
        ("cache: ../x", ".."),
        ("limits: {usd: lots}", "an amount"),
        ("commit: {message: '{title}'}", "placeholders"),
        ("repo: ../other", "these are the settings of"),
        ("setup: again", "repeated"),
        ("gates: *x", "alias"),
    ],
)
def test_a_problem_names_the_file_and_its_line(repo, text, says):
    standing(repo, f"setup: s\n{text}\n")
    (problem,) = problems(UNIT)
    assert (problem.file, problem.line) == ("abreast.yaml", 2)
    assert says in problem.message + problem.way_out


def test_a_plan_of_that_name_still_runs_and_gives_nothing_to_others(repo):
    own = load("gates: g\n" + UNIT, "abreast.yaml")
    assert (own.gates, own.notes) == ((Gate("g"),), ())
    for other in (load(UNIT), plan_from_prompts(["a"], agent_command="cat", folder=repo)):
        assert other.gates == () and "so it is a plan" in other.notes[0]


def test_settings_alone_can_be_checked_but_not_run(repo):
    for text, gates in [("# Nothing yet.\n", ()), ("\ufeffgates: g\r\n", ("g",))]:
        standing(repo, text)
        shown = preview("abreast.yaml", with_prompts=False)
        assert (shown.gates, shown.units) == (gates, [])
    with pytest.raises(PlanRefused, match="run -p"):
        load_plan("abreast.yaml")


@pytest.fixture
def sweep(repo):
    api = make_repo(
        repo.parent / "api", {"abreast.yaml": "setup: a\ngates: api\ncopy: x\nbase: dev\nlimits: {usd: 1}"}
    )
    git(api, "branch", "dev")
    make_repo(repo.parent / "web", {"abreast.yaml": "gates: web\nbuild: w\nregenerate: {lock: relock}"})
    return load("build: all\n" + SWEEP)


def each(plan, key):
    return [getattr(plan.settings(base.repo), key) for base in plan.bases]


def test_a_sweep_uses_each_repositorys_own(sweep):
    assert each(sweep, "gates") == [(Gate("api"),), (Gate("web"),), ()]
    assert [(unit.setup, unit.build) for unit in sweep.units] == [
        (("a",), ("all",)),
        ((), ("all",)),
        ((), ("all",)),
    ]
    assert ([base.branch for base in sweep.bases], sweep.limits.usd) == (["dev", "main", "main"], None)
    assert (
        "does not set `limits.usd`" in sweep.notes[0]
        and "nor have their repositories: `u-3`" in sweep.notes[-1]
    )
    pair = "units: [{label: a, each: [x, y], repo: ../web, run: x, writes: lock}, {label: c, run: x}]"
    assert len(load(pair).units) == 3
    assert "may both write" in problems(pair.replace("../web", "../api"))[0].message


def test_a_sweep_is_corrected_and_added_to_repository_by_repository(repo, sweep):
    api, web, _ = repos = [base.repo for base in sweep.bases]
    write_files(repo.parent / "api", {"abreast.yaml": "setup: changed", ".env": ""})
    more = b"build: all\nunits: [{label: more, repo: ../api, run: make, writes: b}]"
    longer = add_plan(sweep, PlanFile(more, "more.yaml", repo), set())
    assert longer.unit("more").setup == ("a",)
    again = with_added_units(longer, load_plan("plan.yaml", correcting=longer))
    assert again.check_settings == longer.check_settings
    assert each(corrected(longer, None, repos, None, ("new",), None), "gates") == [(Gate("new"),)] * 3
    fixed = corrected(longer, None, [api], ("s",), (), None)
    assert [unit.label for unit in fixed.units if unit.setup == ("s",)] == ["u-api", "more"]
    assert (fixed.settings(api).gates, fixed.settings(web)) == ((), sweep.settings(web))
    assert each(with_copies(sweep, [".env"]), "copy") == [("x", ".env"), (".env",), (".env",)]
    assert each(with_copies(sweep, ["none"]), "copy") == [()] * 3
