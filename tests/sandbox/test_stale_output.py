"""A gate that is led to the checkout must find what the worktree builds, not what was built there."""

import pytest

from support.repos import write_files
from support.runs import command

pytestmark = pytest.mark.usefixtures("bubblewrap")


@pytest.mark.parametrize(
    ("made", "keys"),
    [
        ("src/table.py", {}),
        ("dist/index.js", {"copy": "dist"}),
        pytest.param("site/page.html", {}, marks=pytest.mark.full),
    ],
)
@pytest.mark.parametrize("is_in_gate", [True, pytest.param(False, marks=pytest.mark.full)])
def test_the_checkouts_old_output_does_not_stand_in_for_the_worktrees(project, made, keys, is_in_gate):
    project.commit({".gitignore": "table.py\ndist\nsite\n", "src/words.txt": "good\n"})
    write_files(project.repo, {made: "good\n"})
    build = f"mkdir -p $(dirname {made}); rm -f {made}; cp src/words.txt {made}"
    check = f"grep good {project.repo}/{made}"
    plan = {"gates": [f"{build}; {check}"]} if is_in_gate else {"build": build, "gates": [check]}
    breaks = command("breaks", "echo bad > src/words.txt", "src")
    honest = command("honest", "echo goodness > src/words.txt", "src")

    ended = project.run(breaks, honest, overlap="serialize", keep_going=True, **plan, **keys)

    assert (ended.fates, ended.report["sandbox"]) == ({"breaks": "gate", "honest": "done"}, "auto")
    assert (project.repo / made).read_text() == "good\n"


@pytest.mark.full
def test_nor_for_output_that_the_worktree_no_longer_makes(project):
    project.commit({".gitignore": "table.py\n", "words.txt": "good\n"})
    write_files(project.repo, {"table.py": "good\n"})
    plan = {"build": "cp words.txt table.py || true", "gates": [f"cat {project.repo}/table.py"]}

    assert project.run(command("a", "rm words.txt", "**"), **plan).fates == {"a": "gate"}


def test_a_setup_that_makes_its_own_file_from_the_checkouts_still_finds_that(project):
    project.commit({".gitignore": ".env\n"})
    write_files(project.repo, {".env": "PORT=1\n"})
    setup = f"cp {project.repo}/.env . && echo PORT=2 >> .env"

    ended = project.run(command("a", "echo > a"), setup=setup, gates=["grep PORT=1 .env"])

    assert (ended.fates, ended.report["sandbox"]) == ({"a": "done"}, "auto")
