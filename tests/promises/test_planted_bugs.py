"""The random plans must be able to fail: each of these bugs, planted in a copy of the runner, is caught."""

import shutil
from pathlib import Path
from typing import NamedTuple

import pytest

import abreast
from support.random_runs import play
from support.random_runs.oracle import LostWork, UnverifiedWork


class Bug(NamedTuple):
    right: str
    wrong: str
    violation: type
    seed: int
    """A plan that shows it. Nobody steers the run, so that this does not depend on timing."""


BUGS = {
    "the gates run on the old tip, not on the merged commit": Bug(
        "verifier.run_gates(commit, suite, beside=tip,",
        "verifier.run_gates(tip, suite, beside=tip,",
        UnverifiedWork,
        20,
    ),
    "the old tests are not run": Bug("failure=old_tests.failure(commit)", "failure=None", UnverifiedWork, 11),
    "work merges without its review": Bug(" or self.needs_review(label)", "", UnverifiedWork, 42),
    "ignored files go with the worktree": Bug(
        "_move_beside(worktree.path / path, folder / path)", "pass", LostWork, 12
    ),
    "clean deletes the branch of a unit that failed": Bug(
        "if is_as_merged else has_landed(tip)", "if is_as_merged else True", LostWork, 20
    ),
}


def file_with(package, text):
    [file] = [file for file in package.glob("runner/**/*.py") if text in file.read_text()]
    return file


@pytest.mark.parametrize("name", BUGS)
def test_each_bug_has_one_place_to_go(name):
    assert file_with(Path(abreast.__file__).parent, BUGS[name].right).read_text().count(BUGS[name].right) == 1


@pytest.mark.full
@pytest.mark.timeout(600)
@pytest.mark.parametrize("name", BUGS)
def test_a_planted_bug_is_caught(project, monkeypatch, name):
    bug, copy = BUGS[name], project.root / "planted/abreast"
    shutil.copytree(Path(abreast.__file__).parent, copy)
    file = file_with(copy, bug.right)
    file.write_text(file.read_text().replace(bug.right, bug.wrong))
    monkeypatch.setenv("PYTHONPATH", str(copy.parent))

    with pytest.raises(bug.violation):
        play(project, bug.seed, is_steered=False)
