"""Editing a tree without a checkout, on odd paths and under awkward settings."""

import os

import pytest

from abreast.git import editing, trees
from abreast.git.command import GitError, git, git_list
from abreast.git.trees import Entry
from support.repos import make_repo

FILES = {"a": "1", "a-b": "2", "docs/one": "3", "docs/deep/two": "4", "src/three": "5"}


@pytest.fixture
def repo(tmp_path):
    return make_repo(tmp_path / "repo", FILES)


@pytest.fixture
def file(repo):
    return Entry(trees.FILE, trees.store(repo, b"new"))


def paths(repo, tree):
    return set(git_list(repo, "ls-tree", "-r", "-z", "--name-only", tree))


def test_a_folder_replaces_a_file_and_a_file_a_folder(repo, file):
    tree = editing.edited(repo, "HEAD", {"a/inner": file, "docs": file})
    assert paths(repo, tree) == {"a/inner", "a-b", "docs", "src/three"}


def test_a_whole_folder_replaces_what_was_there(repo):
    folder = trees.entry_at(repo, "HEAD", "src")
    tree = editing.edited(repo, "HEAD", {"docs": folder, "a": folder})
    assert paths(repo, tree) == {"a/three", "a-b", "docs/three", "src/three"}


def test_removing_takes_files_only_and_leaves_no_empty_folder(repo):
    tree = editing.edited(repo, "HEAD", {"docs": None, "a/missing": None, "src/three": None})
    assert paths(repo, tree) == FILES.keys() - {"src/three"}
    assert trees.entry_at(repo, tree, "src") is None


@pytest.mark.parametrize(
    "setting",
    ["core.ignoreCase", "core.protectNTFS", "core.sparseCheckout", "core.splitIndex", "index.sparse"],
)
def test_odd_names_submodules_and_missing_blobs_survive_later_edits(repo, file, setting):
    git(repo, "config", setting, "true")
    edits = dict.fromkeys([os.fsdecode(b"caf\xe9/\xff"), 'tab\t"x"\n', "git~1", "A", "DOCS/one"], file)
    edits |= {"vendor/lib": Entry(trees.SUBMODULE, "1" * 40), "unfetched": Entry(trees.FILE, "2" * 40)}
    before = set(os.listdir(repo / ".git"))
    tree = editing.edited(repo, editing.edited(repo, "HEAD", edits), {"a": None})
    assert paths(repo, tree) == {*FILES, *edits} - {"a"}
    assert {path: trees.entry_at(repo, tree, path) for path in edits} == edits
    assert set(os.listdir(repo / ".git")) == before


def test_a_path_that_git_forbids_is_an_error_and_is_not_dropped(repo, file):
    with pytest.raises(GitError, match=r"\.git/config"):
        editing.edited(repo, "HEAD", {"x/.git/config": file})
