import pytest

from abreast.plan.load import PlanFile, add_plan
from abreast.plan.model import Gate
from abreast.plan.outline import outline
from abreast.runner.commands.corrections import corrected
from support.plans import load, only_problem
from support.repos import commit, write_files

UNIT = "units: [{label: a, run: 'true', writes: src}]\n"


def gate(hidden, run="check"):
    return f"gates: [{{run: {run}, hidden: {hidden}}}]\n"


@pytest.fixture
def held(repo):
    write_files(repo.parent, {"held/test_a.py": ""})
    return repo.parent / "held"


def test_a_folder_starts_at_the_file_that_names_it(repo, held):
    write_files(repo, {"abreast.yaml": gate("../held")})

    plan = load(
        f"units: [{{label: a, run: 'true', writes: src, {gate('../../held').strip()}}}]", "src/plan.yaml"
    )

    assert [plan.gates[0].hidden, plan.units[0].gates[0].hidden] == [str(held)] * 2
    assert plan.hidden_files == (str(repo / "src/plan.yaml"), str(repo / "abreast.yaml"))
    assert (plan.notes, outline(plan).gates) == ((), (f"check  # hidden, with {held}",))


@pytest.mark.parametrize(
    ("folder", "said"),
    [
        ("../lost", "is missing"),
        ("../held/test_a.py", "is no folder"),
        ("src", "where agents can read it"),
        ("../link", "where agents can read it"),
        ("..", "holds"),
        ("../leaky", "leads out of it"),
        ("../held/.git", "git's own folder"),
    ],
)
def test_a_folder_that_cannot_be_kept_secret_is_refused(repo, held, folder, said):
    (repo.parent / "link").symlink_to(repo / "src")
    (repo.parent / "leaky").mkdir()
    (repo.parent / "leaky/test.py").symlink_to("../held/test_a.py")
    (held / ".git").mkdir()

    assert said in only_problem(gate(folder) + UNIT)[1]


def test_a_unit_in_place_cannot_have_one(repo):
    assert "works in place" in only_problem(gate("true") + UNIT.replace("}", ", in_place: true}"))[1]


def test_what_is_committed_is_only_unadvertised(repo, held):
    assert load(gate("true") + UNIT).notes == ()
    [note] = load(gate("true", "python src/a.py") + UNIT).notes
    assert "only unadvertised: agents can read src/a.py" in note

    commit(repo, {"abreast.yaml": gate("../held")})
    [note] = load(UNIT).notes
    assert "abreast.yaml are only unadvertised" in note


def test_every_file_that_has_named_one_stays_hidden(repo):
    plan = load(gate("true") + UNIT)
    more = f"units: [{{label: b, run: 'true', writes: b, {gate('true', 'other').strip()}}}]"
    (repo / "plan.more").write_text(more)

    plan = add_plan(plan, PlanFile(more.encode(), "plan.more", repo), set())
    assert "agents that are at work already" in plan.notes[-1]
    plan = corrected(plan, load(gate("true") + UNIT, "plan.new"), [str(repo)], None, None, None)

    assert plan.hidden_files == tuple(str(repo / f"plan.{ending}") for ending in ("yaml", "more", "new"))


def test_new_gates_leave_the_hidden_ones_unless_all_are_cleared(repo):
    plan = load("gates: [old, {run: check, hidden: true}]\n" + UNIT)

    replaced, cleared = (corrected(plan, None, [str(repo)], None, gates, None) for gates in [("new",), ()])

    assert replaced.settings(str(repo)).gates == (Gate("new"), Gate("check", hidden=True))
    assert cleared.settings(str(repo)).gates == ()
