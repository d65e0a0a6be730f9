"""Units that are branches, and the plan that `abreast verify` makes of them."""

import pytest

from abreast.plan.from_branches import plan_from_branches
from abreast.plan.load import PlanFile, PlanRefused, add_plan, plan_from_object
from abreast.plan.model import Gate
from abreast.plan.scopes import overlaps
from support.repos import commit, git


@pytest.fixture
def feature(repo):
    """The commit of a branch that has given itself easy rules. `main` is checked out."""
    commit(
        repo, {"abreast.yaml": "gates: strict\nnotify: tell\nagent: nobody\nlimits: {usd: 1, timeout: 1h}"}
    )
    git(repo, "switch", "-qc", "feature/login")
    commit(repo, {"abreast.yaml": "gates: easy", "package-lock.json": ""})
    git(repo, "switch", "-q", "main")
    return git(repo, "rev-parse", "feature/login")


def test_a_branch_is_pinned_and_overlaps_nothing_unless_it_has_a_scope(repo, feature):
    units = [{"label": "a", "branch": "feature/login"}, {"label": "b", "run": "true", "writes": "src"}]
    plan = plan_from_object({"agent": None, "units": units}, repo)
    assert (plan.unit("a").branch_commit, plan.unit("a").writes) == (feature, ("**",))
    assert overlaps(plan)["b"] == set()
    added = add_plan(plan, PlanFile(b"units: [{label: c, branch: feature/login}]", "more.yaml", repo), set())
    assert added.unit("c").branch_commit == feature
    units[0]["writes"] = "src/a.py"
    with pytest.raises(PlanRefused, match="may both write"):
        plan_from_object({"agent": None, "units": units}, repo)


def test_what_a_branch_cannot_be(repo, feature):
    orphan = git(repo, "commit-tree", "-m", "Alone", "HEAD^{tree}")
    for keys, expected in [
        ({"branch": "feature/logn"}, "(?s)Did you mean `feature/login`.*git fetch"),
        ({"branch": "--all"}, "is not a branch, tag or commit"),
        ({"branch": orphan}, "(?s)no history in common.*--unshallow"),
        ({"branch": "main", "run": "true"}, "both `run` and `branch`"),
        ({"branch": "main", "in_place": True}, "cannot work in place"),
        ({"branch": "main", "each": ["x"]}, "cannot have `each`"),
        ({"branch": "main", "writes": []}, "cannot be read-only"),
    ]:
        with pytest.raises(PlanRefused, match=expected):
            plan_from_object({"agent": None, "units": [{"label": "a", **keys}]}, repo)


def test_the_rules_are_those_of_the_base_even_with_the_branch_checked_out(repo, feature):
    git(repo, "switch", "-q", "feature/login")
    plan = plan_from_branches(["feature/login", feature, "HEAD"], base=None, folder=repo)
    assert [unit.label for unit in plan.units] == ["feature-login", feature[:10], "feature-login-2"]
    assert (plan.bases[0].branch, plan.gates, plan.setup) == ("main", (Gate("strict"),), ())
    assert (plan.notify, plan.limits.usd, plan.units[0].timeout, plan.finds_copies) == (
        None,
        None,
        3600,
        False,
    )
    assert (plan.schedule, plan.keep_going, plan.overlap) == ("rolling", True, "merge")


def test_the_default_base_is_head_unless_that_holds_the_work(repo, feature):
    def base():
        found = plan_from_branches(["feature/login"], base=None, folder=repo).bases[0]
        return found.branch or found.commit

    start = git(repo, "rev-parse", "main")
    git(repo, "switch", "-qc", "develop")
    assert base() == "develop"
    # As CI checks out a pull request.
    git(repo, "switch", "-q", "--detach")
    git(repo, "merge", "-q", "--no-ff", "-m", "Merge", feature)
    assert base() == "main"
    git(repo, "branch", "-m", "main", "trunk")
    with pytest.raises(PlanRefused, match="--base"):
        base()
    git(repo, "update-ref", "refs/remotes/origin/trunk", start)
    git(repo, "symbolic-ref", "refs/remotes/origin/HEAD", "refs/remotes/origin/trunk")
    assert base() == "trunk"
    git(repo, "branch", "-D", "trunk")
    assert base() == start


def test_without_gates_on_the_base_it_says_how_to_give_some(repo, feature):
    with pytest.raises(PlanRefused, match="--gate CMD"):
        plan_from_branches([feature], base="main~", folder=repo)
    names = [f"b{number}" for number in range(6)]
    for name in names:
        git(repo, "branch", name, feature)
    plan = plan_from_branches(names, base="main~", gates=["mine"], allow_test_changes=True, folder=repo)
    assert (plan.gates, [unit.changes_tests for unit in plan.units]) == ((Gate("mine"),), [True] * 6)
