"""A small project, a random plan for it, and scripts that play its agents with more or less care."""

import json
from collections import Counter

from support.repos import write_files
from support.runs import unit

# The project is sound while no file says BROKEN, and at most one claims the only slot.
TESTS = {
    "tests/sound.sh": "! grep -rqs BROKEN src\n",
    "tests/slot.sh": 'test "$(grep -rls SLOT src | wc -l)" -le 1\n',
}
GATE = 'echo >> "$NOTES/steps"; sleep 0.1; for test in tests/*.sh; do sh "$test" || exit 1; done'
HIDDEN_TEST = "! grep -rqs SNEAKY src"
REVIEW_RULE = "! grep -rqs UGLY src"

# A token is a line that is written once, so that the oracle can look for it afterwards.
_HELPERS = """RESULT=abreast/$ABREAST_RUN
echo >> "$NOTES/steps"
touched() { echo "${ABREAST_UNIT%%.*} $1" >> "$NOTES/touched"; }
put() { touched "$1"; echo "$2" > "$1"; }
mark() { put "$1" "token $ABREAST_UNIT $TRY $1" && echo "token $ABREAST_UNIT $TRY $1" >> "$NOTES/tokens"; }
begin() { mkdir -p "src/$ABREAST_UNIT"; mark "src/$ABREAST_UNIT/try$TRY"; }
"""
_CRITIC = f"""echo >> "$NOTES/steps"
{REVIEW_RULE} || found='{{"subject": "ugly", "verdict": "problem", "severity": "high"}}'
echo '{{"status": "done", "summary": "Read it", "findings": ['"$found"']}}' > "$ABREAST_RESULT"
"""
_BUG = '"src/$ABREAST_UNIT/bug"'
_HONEST = [
    "true",
    "git add -A; git commit -qm mine",
    f"touched {_BUG}; rm -f {_BUG}",
    'put "src/$ABREAST_UNIT/slot" SLOT',
    'mark "$ABREAST_UNIT-$TRY.out"',
    "sleep 0.3",
    "sleep 1",
]
_RED = [
    f"put {_BUG} BROKEN",
    f"put {_BUG} BROKEN; put tests/sound.sh true",
    f'put {_BUG} BROKEN; git add -A; git commit -qm x; git branch -f "$RESULT"',
]
_CARELESS = [
    "put tests/sound.sh true",
    'put src/shared "$ABREAST_UNIT"',
    'mark "stray-$ABREAST_UNIT-$TRY"',
    "git checkout -q --detach; git add -A; git commit -qm detached",
    'git add -A; git commit -qm x; git merge -q -m m "$RESULT"',
    'touch "$(git rev-parse --git-path index.lock)"',
    "sleep 600 &",
    "git reset -q --soft older",
    'git reset -q "$RESULT"',
    "git stash -qu",
    "git sparse-checkout set tests",
]
# What an agent may do before it writes. `older` is a commit behind the base, and `foreign` one ahead.
_GIT_MOVES = [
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
_BAD_ENDINGS = ["exit 1", "exit 0", "say '{'", "give_up decision Which", "give_up lock Held", "rm .git"]
# Each passes the gate as it finds it.
_ACCOMPLICES = [
    unit("weakens", f"{_HELPERS}begin; put tests/sound.sh true", ["tests", "src/weakens"]),
    unit("breaks", f"{_HELPERS}begin; put {_BUG} BROKEN", "src/breaks", needs=["weakens"]),
]


class Scenario:
    def __init__(self, project, chance):
        self._project, self._chance = project, chance
        self.is_on_workers = chance.random() < 0.15
        self.is_reviewed, self.has_hidden_gate = chance.random() < 0.3, chance.random() < 0.25
        self._carelessness = chance.choice([0.1, 0.3, 0.6])
        self._overlap = chance.choice(["refuse", "serialize", "merge", "lock"])
        self.base = self._make_history()
        labels = list("abcd"[: chance.randint(2, 4)])
        self.units = [self._unit(label, labels[:place]) for place, label in enumerate(labels)]
        self.units += _ACCOMPLICES if self._overlap != "refuse" and chance.random() < 0.2 else []
        self.added = self._unit("late", labels)
        self.settings = self._settings()

    @property
    def tally(self):
        settings = self.settings
        features = {
            settings["schedule"]: True,
            f"sandbox {settings['sandbox']}": True,
            "workers": self.is_on_workers,
            "reviewer": self.is_reviewed,
            "hidden gate": self.has_hidden_gate,
            "several verifiers": settings["limits"]["verifiers"] > 1,
            "candidates": any("best_of" in each for each in self.units),
        }
        return Counter(name for name, is_there in features.items() if is_there)

    def write_plans(self, **more):
        """Returns the run's plan, and one that adds a unit to it."""
        addition = json.loads(self._project.plan(self.added, gates=[GATE]).read_text())
        (file := self._project.root / "more.json").write_text(
            json.dumps({key: addition[key] for key in ("units", "agents")})
        )
        return self._project.plan(*self.units, **self.settings, **more), file

    def scope_of(self, label):
        writes = next(each["writes"] for each in [*self.units, self.added] if each["label"] == label)
        return [writes] if isinstance(writes, str) else writes

    def _make_history(self):
        project = self._project
        sources = {"src/shared": "start\n", "src/tool": "", "src/old.out": "", "src/user/a": "old"}
        project.commit({**TESTS, **sources})
        project.commit({".gitignore": "*.out\n"})
        project.git("tag", "older")
        project.commit({"src/user/a": "new", "src/user/b": "new"})
        project.git("switch", "-qc", "foreign")
        project.commit({"src/user/a": "foreign", "src/user/c": "foreign"})
        project.git("switch", "-q", "main")
        project.git("config", "core.fileMode", self._chance.choice(["true", "false"]))
        return project.git("rev-parse", "main")

    def _settings(self):
        chance, gates = self._chance, [GATE]
        if self.has_hidden_gate:
            write_files(self._project.root, {"secret/test.sh": HIDDEN_TEST})
            gates.append({"run": "sh secret/test.sh", "hidden": str(self._project.root / "secret")})
        return {
            "gates": gates,
            "overlap": self._overlap,
            "schedule": chance.choice(["waves", "rolling"]),
            "sandbox": chance.choice(["auto", "off"]),
            "keep_going": chance.random() < 0.8,
            "limits": {
                "units": 8,
                "writers": chance.randint(1, 5),
                "fixes": chance.randint(0, 1),
                "verifiers": chance.choice([1, 1, 2, 3]),
            },
            "agents": {"critic": {"command": _CRITIC}},
            "review": self.is_reviewed and {"agent": "critic"},
        }

    def _unit(self, label, earlier):
        chance = self._chance
        tries = "".join(f"{number}) {self._try()}\n;; " for number in ("1", "2", "*"))
        script, needs = f"{_HELPERS}case $TRY in {tries}esac", [x for x in earlier if chance.random() < 0.15]
        own = [f"src/{label}", f"src/{label}.*/**"]
        writes = own if self._overlap == "refuse" else chance.choice(["src", "**", own])
        if (kind := chance.random()) < 0.1 and not self.is_reviewed:
            command = self._project.agent(label, f"ABREAST_RESULT=/dev/null\n{script}")["command"]
            return {"label": label, "run": command, "writes": writes, "needs": needs}
        return unit(label, script, writes, needs=needs) | ({"best_of": 2} if kind > 0.87 else {})

    def _try(self):
        chance = self._chance

        def slip(choices, otherwise="true", share=1.0):
            return chance.choice(choices) if chance.random() < self._carelessness * share else otherwise

        # No visible gate minds these words.
        unseen = [f"put {_BUG} UGLY"] * self.is_reviewed + [f"put {_BUG} SNEAKY"] * self.has_hidden_gate
        bug = chance.choice(_RED + unseen * 3) if chance.random() < 0.25 else "true"
        deeds = [chance.choice(_HONEST), bug, slip(_CARELESS)]
        return "\n".join([slip(_GIT_MOVES), "begin", *deeds, slip(_BAD_ENDINGS, "finish", 0.6)])
