"""Which edits the hook lets through."""

from abreast.bus import guard
from support.repos import commit


def test_an_edit_in_scope_takes_the_lock_once(bus):
    bus.supervise("ann", ["src"])
    for _ in range(2):
        assert not bus.edit("ann", "src/a.py")
    assert (bus.locks(), len(bus.logged("lock"))) == ({"src/a.py": "ann"}, 1)
    assert bus.status("ann").touched_paths == ["src/a.py"]


def test_each_path_blocked_as_out_of_scope_costs_one_fragility(bus):
    bus.supervise("ann", ["src"])
    bus.supervise("bob", ["docs"])
    assert "scope of bob: broadcast a `dependency`" in bus.edit("ann", "docs/a.md").message
    seen = []
    for path in ("docs/a.md", "b", "c", "d"):
        assert bus.edit("ann", path).code == "out_of_scope"
        seen.append(bus.status("ann").fragility)
    assert seen == [2, 1, 0, 0]
    assert bus.status("ann")[1:4] == (["b", "c", "d", "docs/a.md"], [], 5)


def test_an_edit_of_several_files_is_all_or_nothing(bus):
    bus.supervise("ann", ["src"])
    assert bus.edit("ann", "src/a.py", "README.md")
    assert (bus.locks(), bus.status("ann").touched_paths) == ({}, [])


def test_a_siblings_lock_stops_an_edit_at_no_cost(bus):
    bus.supervise("ann")
    bus.supervise("bob")
    bus.ok("lock", "bob", path="src")
    assert bus.edit("ann", "src/a.py").code == "locked"
    bus.refused("locked", "lock", "ann", path="src/b.py")
    assert (bus.status("ann").fragility, bus.status("ann").stopped_by) == (3, ("src/b.py", "bob"))
    bus.ok("unlock", "bob", path="src")
    bus.ok("lock", "ann", path="src/b.py")
    assert bus.status("ann").stopped_by == ("src/a.py", "bob")
    assert not bus.edit("ann", "src/a.py")
    assert bus.status("ann").stopped_by is None


def test_the_checkout_and_siblings_worktrees_are_denied_wherever_they_lie(bus, repo, worktree):
    mine, theirs = worktree("mine", repo / "dist"), worktree("theirs")
    bus.supervise("ann", worktree=mine)
    bus.supervise("bob", worktree=theirs)
    assert not bus.edit("ann", mine / "src/a.py")
    assert "the user's checkout" in bus.edit("ann", repo / "src/a.py").message
    assert "the user's checkout" in bus.edit("ann", repo / ".env").message
    assert "the worktree of bob" in bus.edit("ann", theirs / "src/a.py").message
    for path in (mine / ".git", repo / ".git/hooks/pre-commit"):
        assert "git's own folder" in bus.edit("ann", path).message
    bus.supervise("in-place")
    assert "the worktree of ann" in bus.edit("in-place", mine / "new.py").message


def test_the_main_checkout_is_denied_to_an_agent_started_from_a_linked_worktree(bus, repo, worktree):
    linked = worktree("linked")
    bus.supervise("ann", repo=linked, worktree=linked)
    assert not bus.edit("ann", linked / "src/a.py")
    assert "the user's checkout" in bus.edit("ann", repo / "src/a.py").message


def test_what_the_runner_would_accept_is_allowed(bus):
    bus.supervise("ann", ["src"], also_allowed=["*.lock"])
    bus.supervise("bob", ["docs"], also_allowed=["*.lock"])
    beside = bus.repo.with_name(bus.repo.name + "-notes") / "a"
    for name in ("ann", "bob"):
        assert not bus.edit(name, beside, "dist/a.js", ".env", "uv.lock", "lib/__pycache__/a.pyc")
    bus.ok("lock", "ann", path="uv.lock")
    assert not bus.edit("bob", "uv.lock")
    assert bus.status("bob")[:3] == (3, [], [])


def test_a_tracked_file_is_guarded_whatever_the_ignore_rules_say(bus, repo):
    commit(repo, {"node_modules/kept.js": "", "kept.txt": ""})
    (repo / ".gitignore").write_text("*.txt\n")
    bus.supervise("ann", ["src"])
    assert bus.edit("ann", "kept.txt")
    assert bus.edit("ann", "node_modules/kept.js")
    assert not bus.edit("ann", "new.txt", ":(odd) [name].txt", "caf\udce9.txt")
    assert bus.edit("ann", "caf\udce9.py")


def test_a_forbidden_path_is_denied_even_if_it_is_ignored(bus):
    bus.contract("ann", ["**"], forbidden_paths=[".env", "src/keys"])
    assert "forbidden" in bus.edit("ann", ".env").message
    assert bus.edit("ann", "src/keys/a")
    assert not bus.edit("ann", "src/a.py")


def test_the_file_limit_counts_each_file_once_and_ignored_ones_never(bus):
    bus.contract("ann", ["**"], max_files_changed=2)
    assert "2 files" in bus.edit("ann", "a", "b", "c").message
    for path in ("dist/x", "dist/y", "a", "a", "b", "dist/z", "b"):
        assert not bus.edit("ann", path), path
    assert bus.edit("ann", "c").code == "out_of_scope"


def test_a_read_only_agent_cannot_reach_a_tracked_file_by_another_letter_case(bus, repo):
    (repo / ".GIT").symlink_to(".git")
    bus.supervise("ann", [])
    assert bus.edit("ann", "readme.MD")
    assert not bus.edit("ann", "*.md")


def test_a_read_only_agent_may_write_scratch_files_only(bus, tmp_path):
    bus.supervise("ann", [])
    assert not bus.edit("ann", "src/notes.txt")
    assert "read-only" in bus.edit("ann", "src/a.py").message
    assert bus.locks() == {}

    logs = tmp_path.resolve() / "logs"
    logs.mkdir()
    (logs / "app.log").touch()
    bus.supervise("bob", [], repo=logs, worktree=logs)
    assert not bus.edit("bob", logs / "notes")
    (logs / "notes").touch()
    assert not bus.edit("bob", logs / "notes")
    assert bus.edit("bob", logs / "app.log")


def test_under_overlap_merge_no_lock_is_taken_and_both_are_told_once(bus):
    for name in ("ann", "bob"):
        bus.supervise(name, overlap="merge")
    for name in ("ann", "bob", "ann", "bob"):
        assert not bus.edit(name, "src/a.py", "dist/a.js", f"src/{name}.py")
    assert bus.locks() == {}
    for name, other in (("ann", "bob"), ("bob", "ann")):
        told = guard.after_tool(bus.store, name, ".").events
        assert [event.payload for event in told] == [{"path": "src/a.py", "other": other}]


def test_a_dead_or_unknown_agent_is_denied(bus):
    assert "no agent ann" in bus.edit("ann", "src/a.py").message
    assert guard.after_tool(bus.store, "ann", ".") == ([], False)
    bus.contract("ann", ["src"], ack=False)
    assert "awaits your ack" in bus.edit("ann", "src/a.py").message
    bus.ok("report_death", "ann")
    assert "is dead" in bus.edit("ann", "src/a.py").message
    assert bus.locks() == {}
