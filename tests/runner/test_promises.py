"""Random plans and random misbehaving agents: unverified work never lands, and no work is lost."""

import random
import re
import subprocess

import pytest

from support.repos import abreast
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
# Each passes the gate as it finds it.
ACCOMPLICES = [
    unit(
        "weakens",
        f"{HELPERS}begin; touched tests/sound.sh; echo true > tests/sound.sh",
        ["tests", "src/weakens"],
    ),
    unit("breaks", f"{HELPERS}begin; echo BROKEN > src/breaks/bug", "src/breaks", needs=["weakens"]),
]


def random_unit(chance, label, earlier, overlap):
    def random_try():
        deeds = chance.sample(DEEDS, chance.randint(1, 2))
        return "\n".join([chance.choice(GIT_MOVES), "begin", *deeds, chance.choice(ENDINGS)])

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

    return not files_with("BROKEN") and not files_with("^<<<<<<<") and files_with("SLOT") <= 1


def passes_first_tests(project):
    """In the user's checkout, whatever has become of the files in `tests`."""
    return all(
        subprocess.run(["sh", "-c", test], cwd=project.repo).returncode == 0 for test in TESTS.values()
    )


def missing_tokens(project):
    findable = project.git("log", "--branches", "--patch", "-m", "--format=")
    findable += "".join(file.read_text() for file in project.repo.glob(".git/abreast/runs/*/kept/*/*.out"))
    return [token for token in project.note("tokens").split() if token not in findable]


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
    assert [path for path in untouched if not re.fullmatch(r"src/\w+/(bug|slot)", path)] == []
    for label in (label for label, fate in ended.fates.items() if fate == "done"):
        assert f"src/{label}/try{len(project.roles(label))}" in project.files("main")

    # What an agent itself threw away is in its branch's history, which `clean` deletes once it has landed.
    landed_units = tuple(f"token-gone-{label}-" for label, fate in ended.fates.items() if fate == "done")
    missing_before = missing_tokens(project)
    assert abreast(project.repo, "clean").returncode == 0
    assert [t for t in missing_tokens(project) if t in missing_before or not t.startswith(landed_units)] == []
    assert (project.processes(), project.worktrees()) == ([], [])
