"""Verification that would lie, if it could."""

import json
import subprocess
import sys

import pytest

from support.runs import command, unit


def test_no_evidence_no_merge(project):
    bare = """touch bare; say '{"status": "done", "summary": "Trust me"}'"""
    pasted = json.dumps(
        {
            "status": "done",
            "summary": "CommandResult",
            "evidence": [{"command": "cd . &&  echo  ok", "last_line": "ok"}],
        }
    )
    ended = project.run(unit("bare", bare), unit("loose", f"touch loose; say '{pasted}'"), gates=["echo ok"])
    assert (ended.fates, project.files(ended.branch)) == ({"bare": "no_evidence", "loose": "done"}, {"loose"})


def test_the_second_of_two_that_pass_alone_is_a_clash_that_names_the_first(project):
    one_migration = 'test "$(ls | grep -c ^0002)" -le 1'
    ended = project.run(
        unit("users", "touch 0002_users", "0002_users"),
        unit("orders", "await_merge 0002_users; touch 0002_orders", "0002_orders"),
        gates=[one_migration],
        limits={"fixes": 1},
    )
    assert ended.fates == {"users": "done", "orders": "clash"}
    assert "users" in ended.units["orders"]["why"]
    assert project.files(ended.branch) == {"0002_users"}


@pytest.mark.full
def test_the_fix_of_a_clash_starts_on_top_of_the_sibling(project):
    script = "await_merge 0002_users; if [ -e 0002_users ]; then mv 0002_o 0003_o; else touch 0002_o; fi"
    ended = project.run(
        unit("users", "touch 0002_users", "0002_users"),
        unit("orders", script, "*_o"),
        gates=['test "$(ls | grep -c ^0002)" -le 1'],
        limits={"fixes": 1},
    )
    assert (ended.code, project.files(ended.branch)) == (0, {"0002_users", "0003_o"})


def test_the_gates_of_a_merged_unit_bind_those_after_it(project):
    ended = project.run(
        unit("first", "touch first", gates=["test ! -e second"]),
        unit("second", "touch second", needs="first"),
    )
    assert ended.fates == {"first": "done", "second": "gate"}


@pytest.mark.parametrize(("is_known", "fate"), [(False, "flaky"), (True, "done")])
def test_a_gate_that_passes_at_its_second_run_spends_no_fix(project, is_known, fate):
    gate = 'test ! -e one || test -e "$NOTES/once" || { touch "$NOTES/once"; false; }'
    ended = project.run(
        unit("one", "touch one"), gates=[{"run": gate, "flaky": is_known}], limits={"fixes": 1}
    )
    assert (ended.fates, project.roles("one")) == ({"one": fate}, ["work"])
    if not is_known:
        assert (project.abreast("resume", "--retry", "one").code, project.roles("one")) == (0, ["work"])


def test_a_second_run_cannot_pass_on_what_the_first_left(project):
    gate = {"run": "test ! -e one || test -e left || { touch left; false; }", "flaky": True}
    assert project.run(unit("one", "touch one"), gates=[gate]).fates == {"one": "gate"}


@pytest.mark.full
def test_two_new_dependencies_both_end_up_in_a_regenerated_lock_file(project):
    project.commit({"deps/base": "base\n", "lock": "base\n"})
    units = [
        unit(name, f"echo {name} > deps/{name}; cat deps/* > lock", f"deps/{name}") for name in ("x", "y")
    ]
    ended = project.run(*units, regenerate={"lock": "cat deps/* > lock"}, gates=["cat deps/* | cmp - lock"])
    assert (ended.code, project.read(ended.branch, "lock").split()) == (0, ["base", "x", "y"])


@pytest.mark.parametrize(
    ("script", "lock"),
    [
        ("touch other", ["base", "stale"]),
        pytest.param(
            'test "$TRY" = 1 && touch other red || rm red', ["base", "stale"], marks=pytest.mark.full
        ),
        pytest.param("echo x > deps/x", ["base", "x"], marks=pytest.mark.full),
        pytest.param("touch other; echo junk >> lock", ["base"], marks=pytest.mark.full),
    ],
    ids=["no part", "no part, after a fix", "a new dependency", "an edit by hand"],
)
def test_a_stale_lock_file_is_rebuilt_only_for_work_that_has_a_part_in_it(project, script, lock):
    project.commit({"deps/base": "base\n", "lock": "base\nstale\n"})
    settings = {"regenerate": {"lock": "cat deps/* > lock"}, "gates": ["test ! -e red"]}
    ended = project.run(unit("one", script, "**"), **settings, limits={"fixes": 1})
    assert (ended.code, project.read(ended.branch, "lock").split()) == (0, lock)


@pytest.mark.full
def test_files_that_are_generated_together_are_rebuilt_together(project):
    project.commit({"deps/base": "base\n", "lock": "stale\n", "export": "stale\n"})
    regenerate = {"lock": "cat deps/* > lock", "export": "cp lock export"}
    ended = project.run(unit("one", "cat deps/* > lock", "**"), regenerate=regenerate)
    assert [project.read(ended.branch, name).split() for name in regenerate] == [["base"], ["base"]]


@pytest.mark.full
@pytest.mark.parametrize(("script", "lock"), [("touch one", "mine"), ("cat deps/* > lock", "base")])
def test_landing_rebuilds_the_users_lock_file_only_if_the_run_has_a_part_in_it(project, script, lock):
    project.commit({"deps/base": "base\n", "lock": "stale\n"})
    project.run(unit("one", script, "**"), regenerate={"lock": "cat deps/* > lock"}, gates=["true"])
    project.commit({"lock": "mine\n"})
    assert (project.abreast("land").code, project.read("main", "lock").split()) == (0, [lock])


def test_an_ignored_file_in_the_agents_worktree_helps_no_gate(project):
    project.commit({".gitignore": "*.bin\n"})
    ended = project.run(unit("one", "touch one stale.bin"), gates=["test ! -e one || test -e stale.bin"])
    assert ended.fates == {"one": "gate"}


def test_only_the_cache_survives_between_verifications_and_build_precedes_gates(project):
    project.commit({".gitignore": "kept/\nout/\n"})
    ended = project.run(
        unit("one", "touch one"),
        build=["mkdir -p kept out; echo x >> kept/n; echo x >> out/n"],
        gates=['echo $(cat kept/n | wc -l) $(cat out/n | wc -l) >> "$NOTES/seen"'],
        cache=["kept"],
    )
    assert (ended.code, project.note("seen").splitlines()) == (0, ["1 1", "2 1"])


@pytest.mark.parametrize(
    "gate", ["no-such-program", "sleep 600", "read line"], ids=["missing", "hangs", "stdin"]
)
def test_a_gate_that_cannot_pass_merges_nothing(project, gate):
    ended = project.run(unit("one", "touch one", gates=[gate], timeout="2s"))
    assert (ended.fates, project.files(ended.branch), project.processes()) == ({"one": "gate"}, set(), [])


@pytest.mark.full
def test_the_runner_survives_more_output_than_it_may_have_memory(project, full):
    size, limit_kb = (1_000_000_000, 600_000) if full else (300_000_000, 250_000)
    flood = f'test -e "$NOTES/once" || {{ touch "$NOTES/once"; yes {"y" * 99} | head -c {size}; }}; false'
    plan = project.plan(command("loud", "touch loud", gates=[flood]))
    limited = ["sh", "-c", f'ulimit -d {limit_kb}; exec "$@"', "sh", sys.executable, "-m", "abreast"]
    done = subprocess.run([*limited, "run", plan, "--json"], cwd=project.repo, capture_output=True, text=True)
    log = max(project.repo.glob(".git/abreast/runs/*/checks/*.log"), key=lambda path: path.stat().st_size)
    written = log.stat().st_size
    log.unlink()
    assert json.loads(done.stdout)["units"][0]["reason"] == "gate"
    assert 8 * 2**20 <= written <= 64 * 2**20


def test_a_gate_that_rewrites_files_is_reported_and_helps_no_later_gate(project):
    formatter = "test ! -e one || echo tidy > one"
    ended = project.run(unit("one", "echo messy > one"), gates=[formatter])
    assert project.read(ended.branch, "one") == "messy"
    assert "rewrites tracked files (one)" in ended.warnings
    linter = "! grep -s messy one"
    assert project.run(unit("one", "echo messy > one"), gates=[formatter, linter]).fates == {"one": "gate"}


@pytest.mark.full
def test_each_items_gate_runs_with_its_own_item_and_may_be_pasted_with_that_written_out(project):
    evidence = '[{"command": "grep ok \'$ABREAST_ITEM\'", "last_line": "ok"}]'
    script = f"""EVIDENCE='{evidence}'; [ $ABREAST_ITEM = de ] && echo ok > de || echo no > fr"""
    ended = project.run(unit("t", script, "{item}", each=["de", "fr"], gates=['grep ok "$ABREAST_ITEM"']))
    assert ended.fates == {"t-de": "done", "t-fr": "gate"}


def test_a_last_line_that_says_nothing_comes_with_the_count_of_failures(project):
    gate = "echo '# fail 2'; echo '# skipped 0'; echo '# duration_ms 4'; false"
    why = project.run(command("one", "touch one", gates=[gate])).units["one"]["why"]
    assert why.endswith('ends "# duration_ms 4", after "# fail 2"')


@pytest.mark.full
def test_a_rewrite_counts_when_it_is_staged_and_is_reported_of_a_build(project):
    project.commit({"one": "good\n"})
    spoils, lint = command("one", "echo bad > one"), "grep -q good one"
    assert project.run(spoils, gates=["echo good > one; git add one", lint]).fates == {"one": "gate"}
    assert "Setup or build rewrites" in project.run(spoils, build=["echo good > one"], gates=[lint]).warnings


def test_a_gate_that_needs_what_the_last_made_is_reported_by_its_real_failure(project):
    gates = ["echo '! grep -s bad one' > made", "sh made"]
    assert project.run(command("one", "echo bad > one"), gates=gates).units["one"]["why"].endswith('"bad"')


def test_a_run_without_writers_claims_no_verification(project):
    assert not project.run(unit("reads", "true", []), gates=["false"]).report["results"][0]["verified"]


BUILD_THEN_TEST = ["cat src > built", "test -e built"]


def test_a_second_try_has_the_output_of_the_gates_before_it(project):
    project.commit({"src": ""})
    fails_once = 'test -e built && { test ! -e one || test -e "$NOTES/once" || ! touch "$NOTES/once"; }'
    gates = [BUILD_THEN_TEST[0], {"run": fails_once, "flaky": True}]
    assert project.run(command("one", "touch one"), gates=gates).code == 0


@pytest.mark.full
def test_a_gate_has_the_output_of_one_whose_result_is_remembered(project):
    project.commit({"src": ""})
    build, test = BUILD_THEN_TEST
    project.run(command("one", "touch one"), gates=[build])
    assert project.abreast("resume", "--gate", build, "--gate", test).outcome == "ready"
    assert project.abreast("resume", "--gate", test).outcome == "blocked"


def test_a_proof_is_not_red_for_want_of_the_build(project):
    project.commit({"src": ""})
    build, test = BUILD_THEN_TEST
    ended = project.run(command("one", "touch one", proves=[test]), gates=[build])
    assert ended.fates == {"one": "proves_nothing"}


@pytest.mark.parametrize("change", ["copy", "content"])
@pytest.mark.full
def test_a_remembered_result_depends_on_the_copied_files(project, change):
    project.commit({".gitignore": ".env\n"})
    (project.repo / ".env").write_text("key")
    one, gates = command("one", "touch one"), ["grep -q key .env"]
    assert project.run(one, gates=gates, copy=[".env"]).code == 0
    if change == "copy":
        plan = project.plan(one, gates=gates)
    else:
        (project.repo / ".env").write_text("")
        plan = project.plan(one, gates=[*gates, "true"], copy=[".env"])
    assert project.abreast("resume", "--plan", plan).outcome == "blocked"


def test_a_last_line_that_says_nothing_comes_with_a_failing_test_where_none_are_counted(project):
    gate = "echo '  FAIL  adds'; echo '  FAIL  joins'; echo 'Passed: 6'; echo 'Duration: 4ms'; false"
    why = project.run(command("one", "touch one", gates=[gate])).units["one"]["why"]
    assert why.endswith('ends "Duration: 4ms", after "FAIL adds"')
