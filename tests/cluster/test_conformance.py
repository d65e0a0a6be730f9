"""What holds whichever executor does the work: this machine's, or a scheduler with two workers."""

import json
import os
import signal
from pathlib import Path

import psutil
import pytest

from support.cluster import TOOLS, Cluster
from support.repos import abreast, commit, git, make_repo, wait_until, write_files
from support.runs import command, unit

NO_BAD = "! grep -rqs BAD --include='*.txt' ."


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    root = tmp_path_factory.mktemp("cluster")
    cluster = Cluster(root, {"NOTES": str(root / "notes")})
    try:
        yield cluster.start("one", "two")
    finally:
        cluster.close()


@pytest.fixture(params=["here", "on workers"])
def where(request, project):
    """The plan's keys."""
    if request.param == "here":
        yield {}
        return
    cluster = request.getfixturevalue("cluster")
    (cluster.root / "notes").unlink(missing_ok=True)
    (cluster.root / "notes").symlink_to(project.notes)
    yield {"workers": cluster.address}
    for worker in cluster.workers.values():
        assert "Traceback" not in worker.log.read_text()


def said(project, *arguments):
    done = abreast(project.repo, *arguments)
    assert done.returncode == 0, done.stderr
    return done.stdout


def test_green_work_merges_red_work_is_fixed_or_kept_and_logs_come_back(project, where, request):
    project.commit({".gitignore": "*.out\n.env\n"})
    write_files(project.repo, {".env": "KEY=1\n"})
    ended = project.run(
        unit("good", "cat .env > good.txt; echo scratch > notes.out; echo spoke", "good.txt"),
        unit(
            "fixed",
            "if [ $TRY = 1 ]; then echo BAD; else sed s/BAD/mended/ fixed.txt; fi > x; mv x fixed.txt",
            "fixed.txt",
        ),
        command("red", "echo BAD > red.txt", "red.txt"),
        gates=[f"test -f .env && echo gate spoke && {NO_BAD}"],
        copy=".env",
        limits={"fixes": 1},
        **where,
    )

    assert ended.fates == {"good": "done", "fixed": "done", "red": "gate"}
    assert project.files(ended.branch) == {".gitignore", "good.txt", "fixed.txt"}
    assert [project.read(ended.branch, name) for name in ("good.txt", "fixed.txt")] == ["KEY=1", "mended"]
    assert project.roles("fixed") == ["work", "fix"]
    assert "gate spoke" in project.note("fixed.prompt2")
    assert project.read(ended.units["red"]["branch"], "red.txt") == "BAD"
    assert "spoke" in said(project, "logs", "good")
    assert [file.read_text() for file in project.repo.glob(".git/abreast/runs/*/kept/good/*")] == [
        "scratch\n"
    ]
    assert project.git("status", "--porcelain") == ""
    if where:
        assert project.worktrees() == []
        for worker in request.getfixturevalue("cluster").workers.values():
            assert [*worker.folder.glob("trees/*"), *worker.folder.glob("runs/*")] == []


@pytest.mark.full
def test_a_unit_is_seen_and_steered_while_it_works_and_goes_on_after_a_stop(project, where):
    script = """
        if [ $TRY = 2 ]; then echo second >> slow; finish; fi
        echo first > slow; echo halfway
        abreast with lock:door -- sh -c 'echo $$ > "$NOTES/pid"; exec sleep 600'
    """
    runner = project.start("run", project.plan(unit("slow", script), **where))
    pid = int(project.await_note("pid"))

    wait_until(lambda: "halfway" in said(project, "logs", "slow"))
    wait_until(lambda: "+first" in said(project, "diff", "slow"))
    # The lock is in the user's own store.
    assert abreast(project.repo, "with", "lock:door", "-n", "-E", "9", "--", "true").returncode == 9
    runner.send_signal(signal.SIGINT)
    assert project.finish(runner).code == 130
    assert not psutil.pid_exists(pid)

    ended = project.abreast("resume")
    assert (ended.code, project.read(ended.branch, "slow")) == (0, "first\nsecond")


@pytest.mark.full
def test_the_hook_and_the_bus_answer_as_the_worktree_is(project, where):
    project.commit({".gitignore": "*.out\n", "theirs": "old\n"})
    script = """
        edit() { printf '{"hook_event_name": "PreToolUse", "tool_name": "Write", "cwd": "%s",
            "tool_input": {"file_path": "%s"}}' "$PWD" "$PWD/$1" |
            abreast-hook claude > "$NOTES/$ABREAST_UNIT-$1"; }
        edit mine; edit theirs; edit build.out
        abreast message main "all is well"
    """
    ended = project.run(unit("writer", script, "mine"), unit("reader", script, []), **where)

    denied = {path.name for path in project.notes.glob("*er-*") if "denied" in path.read_text()}
    assert denied == {"writer-theirs", "reader-theirs"}
    assert ended.fates == {"writer": "done", "reader": "done"}
    assert "all is well" in json.dumps(ended.report)


@pytest.mark.full
def test_a_conflict_is_resolved_and_a_lock_file_is_rebuilt(project, where):
    project.commit({"shared": "start\n", "list": ""})
    second = """
        touch b.part
        if [ $TRY = 1 ]; then await merged; echo two > shared; finish; fi
        grep -q "<<<" shared && echo both > shared
    """
    ended = project.run(
        unit("first", "await second.roles; echo one > shared; touch a.part", "**"),
        unit("second", second, "**"),
        gates=['if [ -e a.part ]; then touch "$NOTES/merged"; fi'],
        regenerate={"list": "ls *.part > list"},
        overlap="merge",
        schedule="rolling",
        **where,
    )

    assert ended.fates == {"first": "done", "second": "done"}
    assert [project.read(ended.branch, name) for name in ("shared", "list")] == ["both", "a.part\nb.part"]


@pytest.mark.full
def test_a_commit_by_hand_a_revision_and_a_drop_and_then_nothing_is_left(project, where):
    ended = project.run(
        unit("a", "echo try $TRY >> a.txt", "a.txt"),
        command("b", "echo BAD > b.txt", "b.txt"),
        command("c", "echo c > c.txt", "c.txt"),
        gates=[NO_BAD],
        **where,
    )
    folder = project.root / "by-hand"
    project.git("worktree", "add", folder, ended.units["b"]["branch"])
    commit(folder, {"b.txt": "mended\n"})
    project.git("worktree", "remove", folder)

    assert project.abreast("resume", "--verify", "b").code == 0
    assert project.abreast("revise", "a", "Once more.").code == 0
    ended = project.abreast("drop", "c")

    assert project.files(ended.branch) == {"a.txt", "b.txt"}
    assert [project.read(ended.branch, name) for name in ("a.txt", "b.txt")] == ["try 1\ntry 2", "mended"]
    said(project, "land")
    said(project, "clean")
    assert project.git("branch", "--format=%(refname:short)").split() == [ended.units["c"]["branch"], "main"]


@pytest.mark.full
def test_work_in_a_sparse_checkout_or_a_broken_worktree_is_saved_at_the_end(project, where):
    project.commit({"inside/old": "1", "outside/old": "1"})
    ended = project.run(
        unit("sparse", "git sparse-checkout set inside; echo 2 > inside/new", "inside/**"),
        unit("broken", "rm -f .git; echo 3 > broken"),
        sandbox="off",
        keep_going=True,
        **where,
    )

    assert ended.fates == {"sparse": "done", "broken": "wrecked"}
    assert project.git("diff", "--name-only", "main", ended.branch) == "inside/new"
    assert project.read(ended.units["broken"]["branch"], "broken") == "3"


@pytest.mark.full
def test_side_work_is_kept_unclear_work_is_held_and_a_failed_setup_blocks(project, where):
    project.commit({"held": "old\n"})
    side = (
        "git checkout -qb idea; touch idea; git add idea; git commit -qm Idea; git checkout -q -; touch side"
    )
    ended = project.run(
        unit("side", side),
        unit("held", "echo new > held; git stash -q"),
        unit("unready", "true", setup="echo no network; false"),
        keep_going=True,
        **where,
    )

    assert ended.fates == {"side": "done", "held": "unclear", "unready": "agent_error"}
    branches = project.git("branch", "--format=%(refname:short)").split()
    assert [project.files(name) for name in branches if "+branch-idea" in name] == [{"held", "idea"}]
    assert [project.read(name, "held") for name in branches if "+stash" in name] == ["new"]
    assert "no network" in said(project, "logs", "unready")
    assert project.roles("unready") == []


@pytest.mark.full
def test_a_probe_a_junit_gate_and_several_lanes(project, where):
    report = "<testsuite><testcase name='old'><failure/></testcase><testcase name='fine'/></testsuite>"
    project.commit({"gate.sh": f'echo "{report}" > out.xml; exit 1\n'})
    probed = 'case $ABREAST_ROLE in probe) give_up technical "So it is";; esac; give_up technical "No way"'
    ended = project.run(
        unit("stuck", probed),
        *(
            command(label, f"echo {text} > {label}.txt", f"{label}.txt")
            for label, text in [("a", 1), ("b", "BAD"), ("c", 2)]
        ),
        gates=[{"run": "sh gate.sh", "junit": "out.xml"}, NO_BAD],
        limits={"writers": 4, "verifiers": 3},
        **where,
    )

    assert ended.fates == {"stuck": "blocker", "a": "done", "b": "gate", "c": "done"}
    assert project.roles("stuck") == ["work", "probe"]
    assert project.files(ended.branch) == {"gate.sh", "a.txt", "c.txt"}


@pytest.mark.full
def test_a_hidden_folder_is_there_for_its_gate_alone(project, where):
    write_files(
        project.root / "held-out", {"check.sh": "grep -q right answer || test ! -e answer # TREASURE\n"}
    )
    search = 'grep -rls TREASURE "$HOME" .. > "$NOTES/found$TRY"'
    script = f"{search}; if [ $TRY = 1 ]; then echo wrong; else echo right; fi > answer"
    ended = project.run(
        unit("answer", script),
        gates=[
            "test ! -e held-out",
            {"run": "sh held-out/check.sh", "hidden": str(project.root / "held-out")},
        ],
        limits={"fixes": 1},
        **where,
    )

    assert (ended.code, project.roles("answer")) == (0, ["work", "fix"])
    assert project.note("found1") + project.note("found2") == ""
    assert "held-out/check" not in project.note("answer.prompt2")


@pytest.mark.full
def test_nested_submodules_and_tags_are_there(project, where):
    allowed = ("-c", "protocol.file.allow=always", "submodule")
    inner, outer = (make_repo(project.root / name, {"file": f"{name}\n"}) for name in ("inner", "outer"))
    git(outer, *allowed, "add", inner, "inner")
    commit(outer, {})
    project.git(*allowed, "add", outer, "outer")
    project.git(*allowed, "update", "--init", "--recursive")
    project.commit({})
    project.git("tag", "-am", "One", "v1")
    if where:  # As if they needed a login that only the user has.
        for source in (inner, outer):
            source.rename(f"{source}-away")

    ended = project.run(
        command("both", "set -e; cat outer/file outer/inner/file > both; git describe >> both"),
        gates=["grep inner outer/inner/file"],
        **where,
    )

    assert (ended.code, project.read(ended.branch, "both")) == (0, "outer\ninner\nv1")


@pytest.mark.full
def test_large_files_go_both_ways(project, where, monkeypatch):
    monkeypatch.setenv("PATH", f"{TOOLS / 'git-lfs'}{os.pathsep}{os.environ['PATH']}")
    project.git("lfs", "install", "--local")
    (project.repo / "old.bin").write_bytes(old := os.urandom(5 * 2**20))
    (project.repo / "plain").write_bytes(plain := os.urandom(3 * 2**20))
    project.commit({".gitattributes": "*.bin filter=lfs -text\n"})

    ended = project.run(
        command("new", "cat old.bin plain > new.bin; cat plain plain > new", ["new", "new.bin"]),
        gates=["test ! -e new.bin || cat old.bin plain | cmp - new.bin", "test $(wc -c < old.bin) -gt 9999"],
        options=["--land"],
        **where,
    )

    assert ended.code == 0
    assert project.read("main", "new.bin").startswith("version https://git-lfs")
    assert [(project.repo / name).read_bytes() for name in ("new.bin", "new")] == [old + plain, plain * 2]


@pytest.mark.full
def test_the_sandbox_holds_and_a_shallow_clone_will_do(project, where, monkeypatch):
    project.commit({"history": "more\n"})
    Path(project.repo, ".git/shallow").write_text(project.git("rev-parse", "HEAD") + "\n")
    monkeypatch.setenv("ONLY_MINE", "secret")
    script = (
        f'touch {project.repo}/escaped; git log --format=%s > seen; echo "$ONLY_MINE" > "$NOTES/variable"'
    )

    ended = project.run(unit("seen", script), gates=["git log"], **where)

    assert (ended.code, project.read(ended.branch, "seen")) == (0, "Change files")
    assert not (project.repo / "escaped").exists()
    assert project.note("variable") == ("\n" if where else "secret\n")


@pytest.mark.full
def test_candidates_test_each_other_and_a_reviewer_reads_the_winner(project, where):
    project.commit({"double.sh": "echo 0\n", "tests/old.sh": "true\n"})
    script = """
        case $ABREAST_ROLE-$ABREAST_UNIT in
        review-*) cat double.sh >> "$NOTES/reviewed";;
        *.1) echo 'echo 4' > double.sh; echo '[ $(sh double.sh 2) = 4 ]' > tests/two.sh;;
        *.2) echo 'echo $(($1 * 2))' > double.sh; echo '[ $(sh double.sh 5) = 10 ]' > tests/five.sh;;
        esac
    """
    ended = project.run(
        unit("double", script, ["double.sh", "tests"], best_of=2, review=True),
        gates=['for check in tests/*.sh; do sh "$check" || exit 1; done'],
        **where,
    )

    assert (ended.code, ended.units["double"]["contest"]["winner"]) == (0, 2)
    assert project.read(ended.branch, "double.sh") == "echo $(($1 * 2))"
    assert "echo $(($1 * 2))" in project.note("reviewed").splitlines()


@pytest.mark.full
def test_a_unit_that_is_added_to_a_live_run_gets_its_agent_and_the_sandbox(project, where):
    runner = project.start(
        "run", project.plan(unit("first", "await go; touch first"), gates=["true"], **where)
    )
    project.await_note("first.roles")
    script = f'touch {project.repo}/escaped added "$NOTES/go"'
    said(project, "add", project.plan(unit("added", script), gates=["true"], **where))
    ended = project.finish(runner)

    assert ended.fates == {"first": "done", "added": "done"}
    assert not (project.repo / "escaped").exists()


@pytest.mark.full
def test_a_siblings_lock_denies_an_edit_and_a_message_reaches_the_agent(project, where):
    hook = """
        hook() { printf '{"hook_event_name": "%s", "tool_name": "Write", "cwd": "%s",
            "tool_input": {"file_path": "%s"}}' $1 "$PWD" "$PWD/shared" | abreast-hook claude; }
    """
    first = """
        hook PreToolUse; echo one > shared; echo yes > "$NOTES/locked"
        await go; hook PostToolUse > "$NOTES/told"
    """
    second = """
        if [ $TRY = 1 ]; then await locked; hook PreToolUse > "$NOTES/denied"; give_up lock "It is locked"; fi
        echo two >> shared
    """
    units = [unit(label, hook + script, "shared") for label, script in [("one", first), ("two", second)]]
    runner = project.start("run", project.plan(*units, gates=["true"], overlap="lock", **where))
    assert "locked" in project.await_note("denied")
    said(project, "message", "one", "Keep it short")
    (project.notes / "go").touch()
    ended = project.finish(runner)

    assert "Keep it short" in project.note("told")
    assert (ended.code, project.read(ended.branch, "shared")) == (0, "one\ntwo")


@pytest.mark.full
def test_a_log_that_was_cut_comes_back_with_its_start_and_end(project, where):
    flood = "echo first; for n in 1 2; do yes | head -c 36000000; sleep 2; done; touch loud; echo last"
    assert project.run(command("loud", flood), **where).fates == {"loud": "done"}
    [log] = project.repo.glob(".git/abreast/runs/*/units/loud/1/output.log")
    text = log.read_bytes()
    assert (text[:6], text[-5:], text.count(b"[abreast left out")) == (b"first\n", b"last\n", 1)
    assert len(text) < 20 * 2**20


@pytest.mark.full
@pytest.mark.parametrize("by_hand", [{"a": "mine\n"}, {}], ids=["an edit", "an empty commit"])
def test_unclear_work_without_a_worktree_is_verified_only_after_a_commit(project, where, by_hand):
    project.commit({"a": "old\n"})
    held = project.run(unit("a", "echo new > a; git stash -q"), **where).units["a"]
    assert (f"should merge on {held['branch']}" in held["advice"]) == bool(where)
    said(project, "clean")

    refused = abreast(project.repo, "resume", "--verify", "a")
    assert (refused.returncode, "+unclear-" in refused.stderr) == (2, True)
    assert project.abreast("status").fates == {"a": "unclear"}

    project.git("worktree", "add", folder := project.root / "by-hand", held["branch"])
    write_files(folder, by_hand)
    git(folder, "commit", "--allow-empty", "-qam", "By hand")
    project.git("worktree", "remove", folder)
    ended = project.abreast("resume", "--verify", "a")
    assert (ended.fates, project.read(ended.branch, "a")) == ({"a": "done"}, "mine" if by_hand else "old")
