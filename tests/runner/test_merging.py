"""Merges that abreast makes without a checkout give what `git merge` gives in one."""

import pytest

from abreast.git import merging, trees
from support.repos import commit, git, make_repo

LINES = "1\n2\n3\n4\n5\n6\n"


def merged(repo, on_base, ours, theirs):
    base = commit(repo, on_base)
    our_commit = commit(repo, ours)
    git(repo, "checkout", "-q", "--detach", base)
    their_commit = commit(repo, theirs)
    # The checkout's own attributes must have no say.
    (repo / ".gitattributes").write_text("* -merge\n")
    return merging.merge(repo, base, our_commit, their_commit)


@pytest.fixture
def repo(tmp_path):
    repo = make_repo(tmp_path / "repo")
    git(repo, "config", "color.grep", "always")
    return repo


def test_edits_to_different_lines_merge(repo):
    tree, conflicts = merged(repo, {"list": LINES}, {"list": f"0\n{LINES}"}, {"list": f"{LINES}7\n"})
    assert (git(repo, "show", f"{tree}:list").split(), conflicts) == (list("01234567"), [])


def test_a_file_that_must_not_be_merged_conflicts_though_its_lines_do_not(repo):
    on_base = {"a/list": LINES, "a/.gitattributes": "list -merge\n"}
    assert merged(repo, on_base, {"a/list": f"0\n{LINES}"}, {"a/list": f"{LINES}7\n"}).conflicts == ["a/list"]


def test_a_union_merge_settles_what_would_conflict(repo):
    on_base = {"list": "", "other": "", ".gitattributes": "list merge=union\n"}
    tree, conflicts = merged(repo, on_base, {"list": "a\n", "other": "a\n"}, {"list": "b\n", "other": "b\n"})
    assert (git(repo, "show", f"{tree}:list").split(), conflicts) == (["a", "b"], ["other"])


def test_a_change_is_merged_though_the_same_one_was_merged_and_undone_before(repo):
    base = commit(repo, {"list": "old\n"})
    tree = trees.tree_of(repo, commit(repo, {"list": "new\n"}))
    first, second = (trees.commit(repo, tree, [base], label) for label in ("first", "second"))
    undone = trees.commit(repo, trees.tree_of(repo, base), [first], "undo")
    assert merging.merge(repo, base, undone, second) == (tree, [])


def test_changes_between_branches_follow_the_branches(repo):
    git(repo, "branch", "before")
    for name in ("a", "b"):
        commit(repo, {name: ""})
        assert trees.changes(repo, "before", "main")[-1].path == name
