"""Each variant of what an agent is told, kept in snapshots/ to be read. `make prompts` writes them anew."""

import os
import re
from pathlib import Path

import pytest
from msgspec.structs import replace

from abreast import templates
from abreast.agents.protocol import AgentSettings
from abreast.agents.result import Blocker, Finding, Result
from abreast.plan.model import Base, Gate, Plan, Reviewer, Unit
from abreast.runner.attempt import prompts
from abreast.runner.engine import reviewer
from abreast.runner.state.records import (
    Attempt,
    Changeset,
    Check,
    Failure,
    RepoRecord,
    Review,
    RunRecord,
    RunState,
    UnitRecord,
)
from support.repos import commit, git, make_repo

SNAPSHOTS = Path(__file__).with_name("snapshots")
WRITING = bool(os.environ.get("WRITE_PROMPTS"))
AGENTS = {
    "claude": (AgentSettings("claude"), {"tool": "StructuredOutput", "file": None}),
    "codex": (AgentSettings("codex"), {"tool": None, "file": None}),
    "mine": (AgentSettings("mine", command="my-agent"), {"tool": None, "file": "/runs/1/result.json"}),
}
DONE = Result("done", "Add the CSV export")
REJECTED = Failure(
    "rejected", "its reviewer found: a typo", details=("high: a typo (src/export.py:1)", "  Write csv.")
)
FOR_THE_USER = "Run abreast resume --gate CMD."


def returning(prompt, agent="claude"):
    """As the adapters end it. tests/agents/test_lean_tools.py holds this to what a real CLI sends."""
    return f"{prompt.rstrip()}\n\n{templates.render('result-format.md', **AGENTS[agent][1])}"


class Scene:
    """A repository in which the unit `csv` has made one commit."""

    def __init__(self, root):
        self.root = root.resolve()
        self.repo = make_repo(self.root / "api", {"src/export.py": "FORMATS = ['json']\n"})
        self.base = git(self.repo, "rev-parse", "HEAD")
        self.work = self.commit("FORMATS = ['json', 'cvs']\n")
        self.marked = self.commit(
            "<<<<<<< ours\nFORMATS = ['xml']\n=======\nFORMATS = ['csv']\n>>>>>>> theirs\n"
        )
        self.log = self.root / "gate.log"
        self.log.write_text("src/export.py:1: no format 'csv'\n1 failed\n")

    def commit(self, text):
        commit(self.repo, {"src/export.py": text})
        return git(self.repo, "rev-parse", "HEAD")

    def unit(self, label="csv", prompt="Add a CSV export.", writes=("src/export.py", "tests"), **keys):
        return Unit(label=label, repo=str(self.repo), prompt=prompt, writes=writes, **keys)

    def tried(self, kind, failure=None, result=DONE, **keys):
        attempt = Attempt(kind="first", folder="", started_at=0, result=result)
        work = {key: keys.pop(key) for key in Changeset.__struct_fields__ if key in keys}
        changeset = Changeset(**{"base": self.base, "work": self.work, "changed_count": 1, **work})
        return UnitRecord(
            label="csv", kind=kind, failure=failure, attempts=(attempt,), changeset=changeset, **keys
        )

    def prompt(self, *units, records=(), claims=(), sandbox="off", **keys):
        """Of the first unit."""
        units = units or (self.unit(),)
        plan = Plan(
            bases=(Base(str(self.repo), self.base, "main"),),
            units=units,
            agents={name: settings for name, (settings, _) in AGENTS.items()},
            **{"gates": (Gate("pytest"),), **keys},
        )
        known = {unit.label: UnitRecord(label=unit.label) for unit in units} | {r.label: r for r in records}
        return returning(prompts.unit_prompt(plan, units[0], known, claims, sandbox), units[0].agent)

    def follow_up(self, why, failure=None, in_place=False, **keys):
        unit = self.unit(in_place=in_place, proves=("pytest tests/test_csv.py",))
        plan = Plan(bases=(Base(str(self.repo), self.base, "main"),), units=(unit,), gates=(Gate("pytest"),))
        record = self.tried("continue", failure, follow_up=why, **keys)
        return returning(prompts.follow_up_prompt(plan, unit, {"csv": record}))

    def three_tasks(self, overlap, **keys):
        tasks = {
            "rename": "Rename `dump` to `export`.",
            "csv": "Add a CSV export.",
            "xml": "Add an XML export.",
        }
        units = [self.unit(label, task, ("**",), **keys) for label, task in tasks.items()]
        return self.prompt(*units, overlap=overlap)

    def after(self, kind, reason, why, result=DONE, **keys):
        failure = Failure(reason, why, str(self.log), advice=FOR_THE_USER, **keys)
        return self.prompt(records=[self.tried(kind, failure, result)])


def answered_twice(s):
    """And then its session was lost."""
    questions = ("Commas or tabs?", "Quote every field,\nor only where needed?")
    results = [*(Result("blocked", "Unsure", blocker=Blocker("decision", q)) for q in questions), None]
    attempts = tuple(
        Attempt(kind="retry", folder="", started_at=0, result=result, guidance_seen=seen)
        for seen, result in enumerate(results)
    )
    failure = Failure("blocker", "Quote every field, or only where needed? (decision)")
    record = s.tried("retry", failure, guidance=("The second.", "The first."))
    return s.prompt(records=[replace(record, attempts=attempts)])


def builds_on_another(s):
    scaffold = s.unit(
        "scaffold", "Add the registry.", ("src/registry.py",), proves=("pytest tests/registry",)
    )
    merged = replace(s.tried("first", result=Result("done", "Add the registry")), commits=(s.work,))
    return s.prompt(
        s.unit(needs=("scaffold",), build=("make",), changes_tests=("tests/test_export.py",)),
        scaffold,
        records=[
            replace(merged, label="scaffold"),
            UnitRecord(label="csv", changeset=Changeset(base=s.work, work=s.work)),
        ],
        goal="Export in more formats",
        gates=(Gate("pytest --junitxml=out.xml", junit="out.xml"),),
        regenerate={"uv.lock": "uv lock"},
    )


def conflict(s):
    failure = Failure("conflict", "it conflicts with merged work in src/export.py, logo.png")
    record = s.tried("conflict", failure, work=s.marked, unmarked_conflicts={"logo.png": s.marked})
    return s.prompt(
        s.unit(writes=("**",)), s.unit("xml", "Add XML.", ("**",)), records=[record], overlap="merge"
    )


def review(s, severe=(), **keys):
    base = s.commit("FORMATS = ['json']\n")
    if keys.pop("changes_a_test", False):
        base = commit(s.repo, {"tests/test_export.py": "assert FORMATS == ['json']\n"})
        commit(s.repo, {"tests/test_export.py": "assert FORMATS\n"})
    unit = s.unit(review=Reviewer("claude", rules=keys.pop("rules", "")))
    earlier = (Review(work="", agent="claude", summary="", findings=severe),) if severe else ()
    record = s.tried(
        "first", base=base, work=s.commit("FORMATS = ['json', 'csv']\n"), reviews=earlier, **keys
    )
    attempt = replace(record.attempt, checks=(Check("pytest", True, "3 passed", "gate.log"),))
    plan = Plan(bases=(Base(str(s.repo), base, "main"),), units=(unit,), gates=(Gate("pytest"),))
    repos = {unit.repo: RepoRecord(repo=unit.repo, branch="run", tip=base)}
    run = RunRecord(id="run", folder="", created_at=0)
    return returning(
        reviewer.prompt(RunState(plan, run, repos, {"csv": replace(record, attempts=(attempt,))}), "csv")
    )


def planner(**values):
    settings = "agent: claude\ngates: [pytest]\n"
    return returning(
        templates.render("planner.md", request="Add exports", root="/api", settings=settings, **values)
    )


def judge(_):
    said = {"a": ("The token is checked", "yes"), "b": ("Nothing checks the token", "no")}
    results = {k: Result("done", text, findings=(Finding("token", v),)) for k, (text, v) in said.items()}
    return returning(templates.render("judge.md", goal="Audit", reports=prompts.quoted(results), first="a"))


VARIANTS = {
    "alone": lambda s: s.prompt(),
    "sandbox-auto": lambda s: s.prompt(sandbox="auto"),
    "sandbox-strict": lambda s: s.prompt(sandbox="strict"),
    "separate-scopes": lambda s: s.prompt(s.unit(), s.unit("docs", "Document it.", ("docs",))),
    "shared-files": lambda s: s.three_tasks("merge"),
    "shared-files-changing-tests": lambda s: s.three_tasks("merge", changes_tests=True),
    "from-a-list": lambda s: s.prompt(
        s.unit(writes=("**",), setup=("npm ci",)),
        s.unit("xml", "Add XML.\n\nIt is one item of TODO.md. Do only this item.", ("**",), title="Add XML."),
        overlap="merge",
    ),
    "locked-files": lambda s: s.three_tasks("lock"),
    "builds-on-another": builds_on_another,
    "codex-without-gates": lambda s: s.prompt(s.unit(agent="codex", protect=()), gates=()),
    "custom-agent-in-place": lambda s: s.prompt(s.unit(agent="mine", in_place=True)),
    "audit": lambda s: s.prompt(
        s.unit("audit-api", "Find unchecked input in ../api.", (), item="../api"), questions=("Is it safe?",)
    ),
    "fix": lambda s: s.prompt(
        s.unit(proves=("pytest tests/test_csv.py",)),
        records=[s.tried("fix", Failure("gate", "`pytest` fails: 1 failed", str(s.log), "pytest"))],
    ),
    "fix-tests-changed": lambda s: s.after(
        "fix", "tests_changed", "it passes only with its changes to tests", details=("test_json fails",)
    ),
    "conflict": conflict,
    "clash": lambda s: s.after("conflict", "clash", "`pytest` fails together with xml"),
    "revise": lambda s: s.prompt(records=[s.tried("revise", commits=(s.work,), guidance=("Spell it csv.",))]),
    "revise-audit": lambda s: s.prompt(
        s.unit(prompt="Audit the export.", writes=()),
        records=[
            s.tried("revise", result=Result("done", "It is safe", "I read it."), guidance=("And XML?",))
        ],
    ),
    "answered": lambda s: s.prompt(
        records=[
            s.tried("retry", Failure("blocker", "Which separator? (decision)"), None, guidance=("Commas.",))
        ],
        claims=["ticket-7"],
    ),
    "answered-twice": answered_twice,
    "after-red-base": lambda s: s.after("continue", "base_red", FOR_THE_USER, None, resume_at="waiting"),
    "after-unclear": lambda s: s.after("retry", "unclear", "it switched to an older commit"),
    "after-timeout": lambda s: s.after("retry", "timeout", FOR_THE_USER, None),
    "after-agent-error": lambda s: s.after("retry", "agent_error", FOR_THE_USER, None),
    "follow-up-answer": lambda s: s.follow_up("answer", guidance=("Commas.\nQuote every field.",)),
    "follow-up-answer-after-edits": lambda s: s.follow_up("answer", guidance=("Commas.",), by_hand=True),
    "follow-up-interruption": lambda s: s.follow_up("interruption"),
    "follow-up-in-place": lambda s: s.follow_up("interruption", in_place=True),
    "follow-up-evidence": lambda s: s.follow_up(
        "evidence", Failure("no_evidence", "it gave no evidence for `pytest`")
    ),
    "follow-up-result": lambda s: s.follow_up("result"),
    "probe": lambda s: returning(templates.render("probe.md", unit=s.unit(), claim="csv cannot stream")),
    "judge": judge,
    "fix-rejected": lambda s: s.prompt(records=[s.tried("fix", REJECTED)]),
    "fix-hidden": lambda s: s.prompt(
        records=[s.tried("fix", Failure("gate", "`secret` fails", "1.hidden.log"))]
    ),
    "review": review,
    "review-again": lambda s: review(
        s,
        (Finding("csv is misspelt", "yes", "Write csv.", "high"),),
        changes_a_test=True,
        rules="Each format has a test.",
        guidance=("Use commas.",),
    ),
    "planner": lambda s: planner(draft="", refusal=""),
    "planner-refused": lambda s: planner(draft="units: []\n", refusal="The plan has no units."),
}


@pytest.fixture
def scene(tmp_path):
    return Scene(tmp_path)


def test_each_prompt_is_as_its_snapshot(scene):
    rendered = {f"{name}.txt": variant(scene) for name, variant in VARIANTS.items()}
    if WRITING:
        SNAPSHOTS.mkdir(exist_ok=True)
        for name, text in rendered.items():
            (SNAPSHOTS / name).write_text(text, encoding="utf-8")
    assert sorted(path.name for path in SNAPSHOTS.iterdir()) == sorted(rendered), "Run `make prompts`."
    for name, text in rendered.items():
        assert text == (SNAPSHOTS / name).read_text(encoding="utf-8"), f"{name} differs: run `make prompts`."


def test_nothing_forbids_shared_files_or_asks_for_bookkeeping(scene):
    prompt = scene.three_tasks("merge")
    assert "xml: Add an XML export." in prompt
    assert not re.search(
        r"\*\*|\block|claim_work|drift|contract|Never edit", prompt.partition("## Returning")[0]
    )


def test_advice_for_the_user_reaches_no_agent(scene):
    outside = ("base_red", "budget", "usage_limit", "agent_error", "timeout", "machine", "wrecked", "skipped")
    for reason in outside:
        for kind, resume_at in (("retry", None), ("continue", "waiting"), ("fix", "queued")):
            assert FOR_THE_USER not in scene.after(kind, reason, FOR_THE_USER, resume_at=resume_at)
    for kind in ("fix", "retry"):
        prompt = scene.after(kind, "gate", "`pytest` fails")
        assert "`pytest` fails" in prompt and FOR_THE_USER not in prompt


def test_a_siblings_commands_are_asked_for_once_its_work_is_in_the_worktree(scene):
    sibling = scene.unit("de", writes=("de",), item="d e", gates=(Gate('check "$ABREAST_ITEM"'),))
    merged = UnitRecord(label="de", commits=(scene.work,))
    command = """(export ABREAST_ITEM='d e'; check "$ABREAST_ITEM")"""
    for base, is_asked in ((scene.base, False), (scene.work, True)):
        records = [merged, UnitRecord(label="csv", changeset=Changeset(base=base))]
        assert (command in scene.prompt(scene.unit(), sibling, records=records)) is is_asked


def test_an_item_is_explained_where_it_means_something_else_in_a_worktree(scene):
    here, log = "the folder that you start in", str(scene.log)
    meanings = {"../api": here, "services/api": here, str(scene.repo): here, "../gate.log": log}
    for item, meaning in (meanings | dict.fromkeys(["src/export.py", "de", log, "x" * 5000])).items():
        said = re.search(r"` means (.*?)\.\s", scene.prompt(scene.unit(prompt=f"Read {item}", item=item)))
        assert (said and said[1]) == meaning
