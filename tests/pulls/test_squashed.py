"""`clean` recognises work that has landed in other commits, and no other."""

import pytest

from abreast.git import containing
from support.repos import abreast
from support.runs import command, unit

LINES = "".join(f"{number}\n" for number in range(20))


@pytest.mark.parametrize(
    ("later", "expected"),
    [
        ([], False),
        ([{"f": f"new\n{LINES}", "g": "new\n"}], True),
        ([{"f": f"new\n{LINES}more\n", "g": "new\n"}], True),
        ([{"f": f"new\n{LINES}", "g": "new\n"}, {"f": f"newer\n{LINES}"}], True),
        ([{"f": f"new\n{LINES}"}], False),
        ([{"f": f"other\n{LINES}", "g": "new\n"}], False),
        ([{"f": f"other\n{LINES}", "g": "new\n", ".gitattributes": "f merge=keep\n"}], False),
    ],
)
def test_a_change_counts_only_if_all_of_it_was_there(project, later, expected):
    project.git("config", "merge.keep.driver", "true")
    old = project.commit({"f": LINES})
    new = project.commit({"f": f"new\n{LINES}", "g": "new\n"})
    project.git("reset", "-q", "--hard", old)
    for files in [{"unrelated": "x"}, *later]:
        tip = project.commit(files)
    assert containing.has_received(project.repo, tip, old, new, since=old) == expected


@pytest.mark.full
@pytest.mark.parametrize("how", ["squash", "rebase"])
def test_clean_removes_work_that_landed_in_other_commits(project, how):
    units = unit("a", "echo $TRY > a"), command("b", "echo b > a", writes="a", needs=["a"])
    branch = project.run(*units, gates=["true"]).branch
    project.commit({"mine": "x"})
    if how == "squash":
        project.git("merge", "--squash", branch)
        project.git("commit", "-qm", "Squashed")
    else:
        project.git("cherry-pick", f"main..{branch}")
    project.commit({"a": "changed since"})

    assert "Kept" not in abreast(project.repo, "clean").stdout
    assert project.abreast("resume").report["next"].startswith("landed on main")
    assert not project.git("branch", "--list", "abreast/*")


@pytest.mark.full
def test_clean_keeps_what_a_partial_landing_left_out(project):
    ran = project.run(command("a", "echo > a"), command("b", "echo > b"), gates=["true"])
    project.commit({"a": "\n"})
    abreast(project.repo, "clean")
    left = project.git("branch", "--list", "--format=%(refname:short)", "abreast/*").split()
    assert left == [ran.branch, ran.units["b"]["branch"]]
