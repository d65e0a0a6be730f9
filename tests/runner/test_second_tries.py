"""Fixes, conflicts, locks and probes: each gives the work to a fresh agent."""

import json

import pytest

from support.repos import abreast
from support.runs import command, unit

APPEND = """if grep -q '^<<<<<<<' list; then grep -v '^[<=>]' list > kept; mv kept list
    else echo "$ABREAST_UNIT" >> list; fi"""


def test_a_fresh_agent_gets_the_task_the_diff_the_output_and_the_files_that_it_names(project):
    project.commit({"notes.py": "".join(f"line {number}\n" for number in range(1, 200))})
    gate = "! grep -s wrong one || { yes noise | head -50000; echo 'notes.py:120: boom'; exit 1; }"
    script = "if [ $TRY = 1 ]; then echo wrong > one; else echo right > one; fi"
    ended = project.run(unit("one", script, prompt="Write one."), gates=[gate], limits={"fixes": 1})
    assert (ended.code, ended.units["one"]["attempts"], project.roles("one")) == (0, 2, ["work", "fix"])
    prompt = project.note("one.prompt2")
    assert all(
        part in prompt for part in ("Write one.", "+wrong", "notes.py:120: boom", "line 121", "`blocked`")
    )
    assert len(prompt) < 44_000
    assert len(project.git("rev-list", f"main..{ended.branch}").split()) == 1


def test_fixes_are_limited_and_a_command_gets_none(project):
    ended = project.run(
        unit("agent", "touch agent stray"),
        command("shell", 'echo work >> "$NOTES/shell.roles"; touch stray'),
        limits={"fixes": 2},
    )
    assert ended.fates == {"agent": "scope", "shell": "scope"}
    assert (project.roles("agent"), project.roles("shell")) == (["work", "fix", "fix"], ["work"])


def test_conflicts_go_to_a_fresh_agent_one_at_a_time_and_spend_no_fix(project):
    project.commit({"list": "start\n"})
    alone = '[ $TRY = 1 ] || { mkdir "$NOTES/resolving" || exit 1; sleep 0.2; rmdir "$NOTES/resolving"; }'
    units = [unit(label, f"{alone}; {APPEND}", "list") for label in "abc"]
    ended = project.run(*units, overlap="merge", gates=["true"])
    assert (ended.code, sorted(project.read(ended.branch, "list").split())) == (0, ["a", "b", "c", "start"])
    assert sorted(record["attempts"] for record in ended.units.values()) == [1, 2, 2]


def test_no_conflict_marker_lands_and_no_side_is_picked(project):
    project.commit({"list": "start\n"})
    ended = project.run(
        unit("first", "echo first >> list", "list"),
        unit("lazy", "await_merge made; [ $TRY = 2 ] || echo lazy >> list", "list"),
        command(
            "shell", 'until [ -e "$NOTES/lazy.prompt2" ]; do sleep 0.05; done; echo shell >> list', "list"
        ),
        unit(
            "made",
            'until git show "abreast/$ABREAST_RUN:list" | grep -q first; do sleep 0.05; done; touch made',
        ),
        overlap="merge",
        limits={"writers": 4},
    )
    assert ended.fates == {"first": "done", "lazy": "conflict", "shell": "conflict", "made": "done"}
    assert project.read(ended.branch, "list").split() == ["start", "first"]
    retried = project.abreast("resume", "--retry", "shell")
    assert project.read(retried.branch, "list").split() == ["start", "first", "shell"]


def test_serialized_units_run_one_after_the_other(project):
    ended = project.run(
        *(command(label, f"echo {label} >> list", "list") for label in "ab"), overlap="serialize"
    )
    assert project.read(ended.branch, "list").split() == ["a", "b"]


def lock(path):
    return f"""abreast call manta.lock '{{"path": "{path}"}}'"""


@pytest.mark.full
def test_a_unit_stopped_by_a_lock_starts_again_when_the_holder_has_merged(project):
    ended = project.run(
        unit("holder", f'{lock("list")}; echo holder >> list; touch "$NOTES/held"; await refused', "list"),
        unit(
            "waiter",
            f"""await held; {lock("list")} || {{ touch "$NOTES/refused"; give_up lock held; }}
            echo waiter >> list""",
            "list",
        ),
        overlap="lock",
    )
    assert (ended.code, project.read(ended.branch, "list").split()) == (0, ["holder", "waiter"])
    assert project.roles("waiter") == ["work", "work"]


@pytest.mark.full
def test_two_units_that_wait_for_each_others_locks_both_merge(project):
    def script(mine, theirs):
        return f"""[ $TRY = 1 ] || {{ {lock(theirs)} || exit 1; echo {mine} >> {theirs}; finish; }}
            {lock(mine)}; touch {mine} "$NOTES/has-{mine}"; await has-{theirs}
            {lock(theirs)}; touch "$NOTES/tried-{mine}"; await tried-{theirs}; give_up lock held"""

    resolve = "sed -i.bak '/^[<=>]/d' a b 2>/dev/null; rm -f *.bak\n"
    ended = project.run(
        unit("a", resolve + script("a", "b"), "**"),
        unit("b", resolve + script("b", "a"), "**"),
        overlap="lock",
    )
    assert (ended.code, project.read(ended.branch, "a"), project.read(ended.branch, "b")) == (0, "b", "a")


def test_a_lock_blocker_with_nobody_to_wait_for_goes_to_the_person(project):
    assert project.run(unit("one", "give_up lock 'held by someone'")).fates == {"one": "blocker"}


def test_a_refuted_blocker_gets_one_more_try_with_the_evidence(project):
    refutation = {
        "status": "done",
        "summary": "It streams",
        "evidence": [{"command": "sh stream.sh", "last_line": ""}],
    }
    script = f"""case $TRY in 1) give_up technical 'no streaming';;
        2) touch stream.sh; say '{json.dumps(refutation)}';; *) touch one;; esac"""
    ended = project.run(unit("one", script))
    assert (ended.code, project.roles("one"), project.files(ended.branch)) == (
        0,
        ["work", "probe", "fix"],
        {"one"},
    )
    assert "no streaming" in project.note("one.prompt2") and "sh stream.sh" in project.note("one.prompt3")
    assert project.worktrees() == []


def test_a_blocker_stands_unless_a_probe_shows_evidence(project):
    ended = project.run(
        unit("holds", "give_up technical 'no API'"),
        unit("hearsay", "[ $TRY = 2 ] || give_up technical 'no API'"),
        unit("asks", "give_up decision 'which API?'"),
        limits={"fixes": 1},
    )
    assert set(ended.fates.values()) == {"blocker"} and "which API?" in ended.units["asks"]["why"]
    assert [project.roles(label) for label in ended.units] == [["work", "probe"], ["work", "probe"], ["work"]]


@pytest.mark.full
def test_a_blocker_broadcast_is_shown_while_its_unit_still_works(project):
    blocker = json.dumps({"event_type": "blocker", "payload": {"text": "the schema is wrong"}})
    call = f"abreast call manta.broadcast '{blocker}'"
    runner = project.start("run", project.plan(unit("one", f"{call}; await seen; touch one")))
    assert any("the schema is wrong" in line for line in runner.stderr)
    (project.notes / "seen").touch()
    assert "the schema is wrong" in project.finish(runner).report["alerts"][0]


@pytest.mark.full
def test_a_fix_is_told_what_its_predecessor_had_claimed(project):
    claim = """abreast call manta.claim_work '{"item": "ticket-7", "timeout_ms": 60000}'; touch stray"""
    ended = project.run(
        unit("one", f"if [ $TRY = 1 ]; then {claim}; else mv stray one; fi"), limits={"fixes": 1}
    )
    assert ended.code == 0 and "ticket-7" in project.note("one.prompt2")


@pytest.mark.full
def test_a_unit_is_stopped_at_fragility_zero_and_its_work_is_kept(project):
    edit = json.dumps(
        {
            "hook_event_name": "PreToolUse",
            "tool_name": "Write",
            "cwd": "%s",
            "tool_input": {"file_path": "%s"},
        }
    )
    script = f"""touch one; for name in x y z; do
        printf '{edit}' "$PWD" "$PWD/$name" | abreast-hook claude; done; sleep 600"""
    ended = project.run(unit("one", script))
    assert (ended.fates, project.files(ended.units["one"]["branch"])) == ({"one": "fragility"}, {"one"})


@pytest.mark.parametrize(("summary", "fate"), [("Nothing to do", "conflict"), ("Kept their logo", "done")])
@pytest.mark.full
def test_a_conflict_without_markers_must_be_settled_on_purpose(project, summary, fate):
    project.commit({"logo": "\0base"})
    second = rf"await_merge made; [ $TRY = 2 ] && finish '{summary}'; printf '\0B' > logo; touch more"
    ended = project.run(
        unit("first", r"printf '\0A' > logo; touch made", "**"), unit("second", second, "**"), overlap="merge"
    )
    assert ended.fates["second"] == fate
    assert "git simply took one side: logo" in project.note("second.prompt2")


@pytest.mark.full
def test_longer_conflict_markers_do_not_land_either(project):
    project.commit({"list": "start\n", ".gitattributes": "list conflict-marker-size=32\n"})
    second = unit("second", "await_merge made; [ $TRY = 2 ] || echo b > list; finish list", "**")
    assert (
        project.run(unit("first", "echo a > list; touch made", "**"), second, overlap="merge").fates["second"]
        == "conflict"
    )


@pytest.mark.full
def test_a_fix_that_changes_nothing_has_a_check_log_of_its_own(project):
    project.run(unit("one", "touch one", gates=["echo red; false"]), limits={"fixes": 1})
    logs = json.loads(abreast(project.repo, "logs", "one", "--attempt", "2", "--json").stdout)["logs"]
    assert logs[-1]["text"] == "red\n"


def test_a_fix_can_undo_an_edit_to_what_setup_made(project):
    project.commit({"lock": "committed\n"})
    setup = "echo rewritten > lock; echo made > generated"
    script = f"touch one; if [ $TRY = 1 ]; then echo junk >> lock; echo junk >> generated; else {setup}; fi"
    ended = project.run(unit("one", script), setup=[setup], limits={"fixes": 1})
    assert (ended.fates, project.roles("one")) == ({"one": "done"}, ["work", "fix"])
    assert project.git("diff", "--name-only", "main", ended.branch) == "one"
