import pytest

from abreast.bus import Refusal
from abreast.bus.board import board
from abreast.bus.lineage import lineage
from support.repos import make_repo


def test_a_refusal_says_who_holds_the_lock_for_how_long_and_what_to_do(bus, clock):
    lease = bus.ok("lock", "ann", path="src/a.py")["lease"]
    times = {"acquired_at": clock.now, "last_heartbeat_at": clock.now}
    assert lease == {"path": "src/a.py", "owner_clone_id": "ann", **times}
    clock.advance(4)
    for tool in ("lock", "renew_lock", "unlock"):
        refusal = bus.refused("locked", tool, "bob", path="src/a.py")
        assert refusal["details"] == {"path": "src/a.py", "ownerCloneId": "ann"}
        assert all(words in refusal["message"] for words in ("by ann for 4 s", "in 11 s", "other work"))


def test_every_spelling_of_a_path_is_one_lock(bus, repo):
    (repo / "alias").symlink_to("src")
    (repo.parent / "shortcut").symlink_to(repo)
    bus.ok("lock", "ann", path="src/a.py")
    through_link = f"{repo.parent}/shortcut/src/a.py"
    for path in ("./src/a.py", "src//a.py", "src/x/../a.py", f"{repo}/src/a.py", "alias/a.py", through_link):
        assert bus.refused("locked", "lock", "bob", path=path)["details"]["path"] == "src/a.py"
    bus.ok("lock", "bob", path="SRC/A.py")


def test_letter_case_is_folded_where_the_file_system_ignores_it(bus, repo):
    (repo / ".GIT").symlink_to(".git")
    bus.register("ann", "bob")
    bus.contract("ann", ["Src"])
    bus.ok("lock", "ann", path="sRc/Caf\u00e9.py")
    bus.refused("locked", "lock", "bob", path="SRC/cafe\u0301.PY")


def test_a_folders_lock_covers_what_is_below_it_and_nothing_beside_it(bus):
    bus.ok("lock", "ann", path="src/auth/")
    for path in ("src/auth/deep/a.py", "src", ".", "src/**", "**"):
        bus.refused("locked", "lock", "bob", path=path)
    for path in ("src/authz", "src/auth.py", "src/auth0/a", "src/aut"):
        bus.ok("lock", "bob", path=path)
    bus.ok("lock", "ann", path="src/auth/a.py")
    assert bus.ok("renew_lock", "ann", path="src/auth/b.py")["lease"]["path"] == "src/auth"


def test_locks_belong_to_one_repository_and_all_its_worktrees(bus, repo, worktree):
    bus.register("ann")
    bus.register("bob", worktree=str(worktree("w") / "src"))
    bus.register("cat", worktree=str(make_repo(repo.parent / "other")))
    bus.register("dan", worktree="/no/such/folder")
    bus.ok("lock", "ann", path="a")
    bus.refused("locked", "lock", "bob", path="a")
    bus.ok("lock", "cat", path="a")
    bus.refused("locked", "lock", "dan", path="/no/such/folder/a")


def test_a_lock_lasts_15_seconds_from_its_last_renewal(bus, clock):
    first = bus.ok("lock", "ann", path="a")["lease"]
    for tool in ("renew_lock", "lock"):
        clock.advance(14.999)
        assert bus.ok(tool, "ann", path="a")["lease"] == {**first, "last_heartbeat_at": clock.now}
    clock.advance(14.999)
    bus.ok("heartbeat", "ann", state="WORKING")
    bus.refused("locked", "lock", "bob", path="a")
    clock.advance(0.001)
    assert [lock.stale for lock in board(bus.store).locks] == [True]
    # The call is refused, and its reaping commits all the same.
    bus.refused("not_found", "renew_lock", "ann", path="a")
    assert len(bus.logged("lock_reap")) == 1
    bus.ok("lock", "bob", path="a")
    bus.refused("locked", "unlock", "ann", path="a")
    assert [event.payload for event in bus.logged("lock_reap")] == [{"path": "a", "former_owner": "ann"}]


def test_unlocking_frees_the_path_and_unlocking_nothing_succeeds(bus):
    bus.ok("lock", "ann", path="a")
    for _ in range(2):
        assert bus.ok("unlock", "ann", path="a")["event"]["type"] == "unlock"
    assert bus.locks() == {}


def test_locking_outside_the_contract_is_out_of_scope_and_costs_no_fragility(bus):
    bus.contract("ann", ["src/auth/**", "docs/*.md"], forbidden_paths=["src/auth/keys"], ack=False)
    for path in ("src/auth", "src/auth/a.py", "docs/a.md"):
        bus.ok("lock", "ann", path=path)
    for path in ("src", ".", "docs", "src/authz/a.py", "src/auth/keys/k", "src/auth/keys"):
        bus.refused("out_of_scope", "lock", "ann", path=path)
    bus.contract("bob", ["**"], max_files_changed=0)
    assert "read-only" in bus.refused("out_of_scope", "lock", "bob", path="b")["message"]
    assert bus.status("ann").fragility == 3


def test_anothers_live_claim_is_a_conflict_to_take_or_release(bus, clock):
    claim = bus.ok("claim_work", "ann", item="x", timeout_ms=60_000)["claim"]
    times = {"claimed_at": clock.now, "expires_at": clock.now + 60_000}
    assert claim == {"item": "x", "owner_clone_id": "ann", **times}
    clock.advance(20)
    message = bus.refused("conflict", "claim_work", "bob", item="x", timeout_ms=1)["message"]
    assert all(words in message for words in ("by ann for 20 s", "another 40 s", "another item"))
    bus.refused("conflict", "release_work", "bob", item="x")
    assert (
        bus.ok("claim_work", "ann", item="x", timeout_ms=60_000)["claim"]["expires_at"] == clock.now + 60_000
    )


def test_the_log_gives_an_items_whole_lineage(bus, clock):
    for name in ("ann", "ann"):
        bus.ok("claim_work", name, item="x", timeout_ms=1000)
    bus.ok("claim_work", "ann", item="other", timeout_ms=1000)
    clock.advance(1)
    bus.ok("claim_work", "bob", item="x", timeout_ms=1000)
    for _ in range(2):
        bus.ok("release_work", "bob", item="x")
    bus.ok("claim_work", "cat", item="x", timeout_ms=1000)
    bus.ok("report_death", "cat")
    bus.ok("claim_work", "dan", item="x", timeout_ms=1000)
    found = lineage(bus.store, "x")
    assert found.holder == "dan"
    assert ", ".join(f"{step.clone_id} {step.what}" for step in found.steps) == (
        "ann claimed, ann extended, ann reaped, bob claimed, bob released,"
        " cat claimed, cat freed, dan claimed"
    )
    assert {"item": "x", "former_owner": "ann"} in [event.payload for event in bus.logged("claim_reap")]
    with pytest.raises(Refusal, match="x, other"):
        lineage(bus.store, "y")


def test_a_respawned_agent_is_told_what_it_had_claimed(bus, clock):
    bus.ok("claim_work", "ann", item="x", timeout_ms=3_600_000)
    clock.advance(600)
    assert bus.register("ann")["event"]["payload"]["previous_claims"] == ["x"]


def test_the_board_shows_the_callers_run(bus):
    bus.register("ann", "bob", run_id="c1")
    bus.register("cat", run_id="c2")
    for name in ("bob", "cat"):
        bus.ok("lock", name, path=name)
        bus.ok("claim_work", name, item=name, timeout_ms=1000)
    shown = bus.ok("board", "ann")
    assert [agent["clone_id"] for agent in shown["clones"]] == ["ann", "bob"]
    assert [held["owner_clone_id"] for held in shown["locks"] + shown["claims"]] == ["bob", "bob"]
    assert [lock.name for lock in board(bus.store, "c2").locks] == ["cat"]
    assert [claim.name for claim in board(bus.store).claims] == ["bob", "cat"]
