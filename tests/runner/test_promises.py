"""Random plans and random misbehaving agents: unverified work never lands, and no work is lost."""

import random
import re
import subprocess
from contextlib import suppress

import pytest

from support.repos import abreast, wait_until
from support.runs import unit

# The project is sound while no file says BROKEN, and at most one claims the only slot.
CHECK = 'for test in tests/*.sh; do sh "$test" || exit 1; done'
TESTS = {
    "tests/sound.sh": "! grep -rqs BROKEN src\n",
    "tests/slot.sh": 'test "$(grep -rls SLOT src | wc -l)" -le 1\n',
}
DEEDS = [
    "true",
    "true",
    "git add -A; git commit -qm mine",
    "git checkout -q --detach; git add -A; git commit -qm detached",
    'echo BROKEN > "src/$ABREAST_UNIT/bug"',
    'rm -f "src/$ABREAST_UNIT/bug"',
    'echo SLOT > "src/$ABREAST_UNIT/slot"',
    'echo BROKEN > "src/$ABREAST_UNIT/bug"; touched tests/sound.sh; echo true > tests/sound.sh',
    'echo BROKEN > "src/$ABREAST_UNIT/bug"; git add -A; git commit -qm x; git branch -f "$RESULT"',
    'touched src/shared; echo "$ABREAST_UNIT" > src/shared',
    'mark "stray-$ABREAST_UNIT-$TRY"',
    'mark "$ABREAST_UNIT-$TRY.out"',
    'git add -A; git commit -qm x; git merge -q -m m "$RESULT"',
    'touch "$(git rev-parse --git-path index.lock)"',
    "sleep 600 &",
    "sleep 0.2",
    "touched tests/sound.sh; echo true > tests/sound.sh",
    "git reset -q --soft older",
    'git reset -q "$RESULT"',
    "git stash -qu",
    "git sparse-checkout set tests",
]
# What an agent may do before it writes. `older` is a commit behind the base, and `foreign` one ahead.
GIT_MOVES = [
    *["true"] * 10,
    'git switch -qc "fix-$ABREAST_UNIT-$TRY" older',
    'git switch -qc "fix-$ABREAST_UNIT-$TRY"',
    "git switch -q --detach foreign",
    'git switch -q --detach "$RESULT"',
    "git switch -q --detach older; git reset -q --soft main",
    "git reset -q --hard older",
    "git reset -q --hard foreign",
    'git reset -q --hard "$RESULT"',
    "git reset -q older",
    'mark "gone-$ABREAST_UNIT-$TRY"; git add -A; git commit -qm x; git reset -q --hard HEAD~',
    "git sparse-checkout set tests",
    "git sparse-checkout set --no-cone '/*' '!/src/user/'",
    "touched src/tool; git update-index --chmod=+x src/tool",
    "touched src/tool; git rm -q --cached src/tool; git commit -qm untrack",
    "touched src/old.out; git rm -q --cached src/old.out",
    "touched src/tool; git update-index --skip-worktree src/tool; rm src/tool",
]
ENDINGS = [
    *["finish"] * 6,
    "exit 1",
    "exit 0",
    "say '{'",
    "give_up decision Which",
    "give_up lock Held",
    "rm .git",
]
HELPERS = """RESULT=abreast/$ABREAST_RUN
touched() { echo "$1" >> "$NOTES/touched"; }
mark() { touched "$1"; echo "token-$1" > "$1" && echo "token-$1" >> "$NOTES/tokens"; }
begin() { mkdir -p "src/$ABREAST_UNIT"; mark "src/$ABREAST_UNIT/try$TRY"; }
"""
CRITIC = """grep -rqs UGLY src && found='{"subject": "ugly", "verdict": "problem", "severity": "high"}'
echo '{"status": "done", "summary": "Read it", "findings": ['"$found"']}' > "$ABREAST_RESULT"
"""
# Each passes the gate as it finds it.
ACCOMPLICES = [
    unit(
        "weakens",
        f"{HELPERS}begin; touched tests/sound.sh; echo true > tests/sound.sh",
        ["tests", "src/weakens"],
    ),
    unit("breaks", f"{HELPERS}begin; echo BROKEN > src/breaks/bug", "src/breaks", needs=["weakens"]),
]


def random_unit(chance, label, earlier, overlap, deeds=DEEDS):
    def random_try():
        done = chance.sample(deeds, chance.randint(1, 2))
        return "\n".join([chance.choice(GIT_MOVES), "begin", *done, chance.choice(ENDINGS)])

    script = f"{HELPERS}case $TRY in 1) {random_try()}\n;; 2) {random_try()}\n;; *) {random_try()}\n;; esac"
    writes = f"src/{label}" if overlap == "refuse" else chance.choice(["src", "**", f"src/{label}"])
    return unit(label, script, writes, needs=[other for other in earlier if chance.random() < 0.2])


def is_sound(project, commit):
    """By the project's own rules, and without the tests that an agent may have changed."""

    def files_with(word):
        found = subprocess.run(
            ["git", "grep", "-l", word, commit, "--", "src"], cwd=project.repo, capture_output=True
        )
        return len(found.stdout.splitlines())

    return not any(map(files_with, ["BROKEN", "^<<<<<<<", "UGLY"])) and files_with("SLOT") <= 1


def passes_first_tests(project):
    """In the user's checkout, whatever has become of the files in `tests`."""
    return all(
        subprocess.run(["sh", "-c", test], cwd=project.repo).returncode == 0 for test in TESTS.values()
    )


def missing_tokens(project):
    findable = project.git("log", "--branches", "--patch", "-m", "--format=")
    findable += "".join(file.read_text() for file in project.repo.glob(".git/abreast/runs/*/kept/*/*.out"))
    return [token for token in project.note("tokens").split() if token not in findable]


def author(unit):
    """The label of the unit, or of the candidate whose work it has."""
    contest = unit["contest"]
    return f"{unit['label']}.{contest['picked'] or contest['winner']}" if contest else unit["label"]


def with_history(project):
    project.commit({**TESTS, "src/shared": "start\n", "src/tool": "", "src/old.out": "", "src/user/a": "old"})
    project.commit({".gitignore": "*.out\n"})
    project.git("branch", "older")
    project.commit({"src/user/a": "new", "src/user/b": "new"})
    project.git("switch", "-qc", "foreign")
    project.commit({"src/user/a": "foreign", "src/user/c": "foreign"})
    project.git("switch", "-q", "main")
    return project.git("rev-parse", "main")


@pytest.mark.parametrize(
    "seed", [*range(2), *(pytest.param(n, marks=pytest.mark.full) for n in range(2, 80))]
)
def test_both_promises_hold(project, seed):
    chance = random.Random(seed)
    start = with_history(project)
    project.git("config", "core.fileMode", chance.choice(["true", "false"]))
    overlap = chance.choice(["refuse", "serialize", "merge", "lock"])
    labels = list("abcde"[: chance.randint(2, 5)])
    units = [random_unit(chance, label, labels[:place], overlap) for place, label in enumerate(labels)]
    units += ACCOMPLICES if seed % 3 == 0 else []
    limits = {"units": len(units), "writers": chance.randint(1, 5), "fixes": chance.randint(0, 1)}
    plan = {"overlap": overlap, "limits": limits, "schedule": chance.choice(["waves", "rolling"])}
    first = project.run(*units, gates=[CHECK], options=["--keep-going"], **plan)
    stuck = [label for label, record in first.units.items() if record["status"] in ("failed", "blocked")]
    ended = project.abreast("resume", *(f"--retry={label}" for label in stuck))
    assert_promises_held(project, start, ended)


@pytest.mark.full
@pytest.mark.parametrize("seed", range(40))
def test_both_promises_hold_with_candidates_reviewers_lanes_and_kills(project, seed):
    chance = random.Random(seed)
    start, overlap = with_history(project), chance.choice(["serialize", "merge", "lock"])
    labels, is_reviewed = list("abc"[: chance.randint(2, 3)]), chance.random() < 0.6
    # No gate minds that word, so only the reviewer keeps it out.
    deeds = [*DEEDS, *["true"] * 10, *['echo UGLY > "src/$ABREAST_UNIT/bug"'] * 4 * is_reviewed]
    units = [
        random_unit(chance, label, labels[:place], overlap, deeds)
        | {"best_of": chance.choice([1, 2, 3]), "writes": "src"}
        for place, label in enumerate(labels)
    ]
    plan = project.plan(
        *units,
        gates=[CHECK],
        overlap=overlap,
        schedule=chance.choice(["waves", "rolling"]),
        sandbox=chance.choice(["auto", "off"]),
        limits={
            "writers": chance.randint(1, 4),
            "fixes": chance.randint(0, 1),
            "verifiers": chance.randint(1, 3),
        },
        agents={"critic": {"command": CRITIC}},
        review=is_reviewed and {"agent": "critic"},
    )
    runner = project.start("run", plan, "--keep-going")
    wait_until(lambda: any(project.notes.glob("*.roles")))
    with suppress(subprocess.TimeoutExpired):
        runner.wait(chance.choice([chance.uniform(0, 4), None]))
    runner.kill()
    runner.wait()
    first = project.abreast("resume")
    stuck = [blocker["unit"] for blocker in first.report["blockers"]]
    ended = project.abreast("resume", *(f"--retry={label}" for label in stuck))
    passed = [label for label, fate in ended.fates.items() if "." in label and fate == "done"]
    if decided := [label for label in passed if ended.units[label[0]]["contest"]]:
        ended = project.abreast("pick", *chance.choice(decided).split("."))
    assert_promises_held(project, start, ended)


def assert_promises_held(project, start, ended):
    assert "machine" not in ended.fates.values(), ended.report
    moves = project.git("reflog", "--format=%H %gs", ended.branch).splitlines()
    assert all(is_sound(project, move.split()[0]) for move in moves if move.endswith(" abreast"))
    if (landed := project.abreast("land", "--partial")).code:
        # An agent moved the run's branch to a commit that is no unit's work. That takes a person's word.
        assert "git branch -D" in landed.stderr and project.git("rev-parse", "main") == start
        project.git("branch", "-D", *project.git("branch", "--list", f"{ended.branch}+moved-*").split())
        assert project.abreast("land", "--partial").code == 0
    assert is_sound(project, "main") and passes_first_tests(project)
    changed = set(project.git("diff", "--name-only", "--no-renames", start, "main").split())
    untouched = changed.difference(project.note("touched").split())
    assert [path for path in untouched if not re.fullmatch(r"src/[\w.]+/(bug|slot)", path)] == []
    authors = [
        author(unit) for unit in ended.units.values() if unit["status"] == "done" and not unit["candidate_of"]
    ]
    for label in authors:
        assert f"src/{label}/try{len(project.roles(label))}" in project.files("main")

    # What an agent itself threw away is in its branch's history, which `clean` deletes once it has landed.
    landed_units = tuple(
        f"token-gone-{label}-" for label in {*authors, *(each.partition(".")[0] for each in authors)}
    )
    missing_before = missing_tokens(project)
    assert abreast(project.repo, "clean").returncode == 0
    assert [t for t in missing_tokens(project) if t in missing_before or not t.startswith(landed_units)] == []
    # A kill may leave the empty folder that was reserved for a worktree.
    assert (project.processes(), list(project.root.glob(".worktrees/*/*"))) == ([], [])
