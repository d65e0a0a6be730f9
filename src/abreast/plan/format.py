"""Every key of a plan, declared once. The loader and the JSON Schema both come from here."""

import json
from typing import get_args

from abreast.agents.protocol import Tier
from abreast.globs.scope import MAX_LENGTH
from abreast.plan.model import Overlap, Sandbox, Schedule
from abreast.plan.shapes import FlagOr, Key, Many, Named, NumberOr, Record
from abreast.plan.values import Choice, Dollars, Duration, Flag, Integer, Text

# Linux allows one argument 128 KiB, and a character takes up to four bytes.
MAX_COMMAND = 30_000

_PROSE = Text()
_NAME = Text(MAX_LENGTH)
_NAMES = Many(_NAME)
_COMMAND = Text(MAX_COMMAND)
_COMMANDS = Many(_COMMAND)

GATE = Record(
    {
        "run": Key(_COMMAND, "The command.", required=True, mistaken_for="command cmd"),
        "junit": Key(
            _NAME,
            "The JUnit XML that it writes: a file, a folder or a pattern."
            " The gate is then judged test by test.",
        ),
        "flaky": Key(Flag(), "Whether a pass on the second try counts."),
        "hidden": Key(
            FlagOr(_NAME),
            "Whether agents are kept from it. A folder outside the repository is also placed in the tree,"
            " under its own name, while this gate runs.",
            mistaken_for="secret private held_out",
        ),
    },
    "{run: pytest --junitxml=out.xml, junit: out.xml}",
    short="run",
)

AGENT = Record(
    {
        "command": Key(_COMMAND, "A shell command, with the prompt on stdin.", mistaken_for="run cmd"),
        "args": Key(Many(Text(MAX_COMMAND, may_be_empty=True)), "More arguments for a built-in agent."),
        "tiers": Key(
            Record(
                {tier: Key(_NAME, f"The model for `tier: {tier}`.") for tier in get_args(Tier)},
                "{write: opus}",
            ),
            "The model for each tier.",
            mistaken_for="model",
        ),
    },
    "{command: ./my-agent --yes}",
)

LIMITS = Record(
    {
        "units": Key(Integer(1), "The most units that the plan may have. Default: 5."),
        "writers": Key(
            Integer(1),
            "The most writing units at once, from their start until they merge. Default: 3.",
            mistaken_for="parallel jobs",
        ),
        "verifiers": Key(
            Integer(1), "The most trees of one repository that are verified at once. Default: 1."
        ),
        "fixes": Key(Integer(0), "More tries after a failed check. Default: 1.", mistaken_for="retries"),
        "timeout": Key(Duration(), "The time for one try of a unit. Default: 30m."),
        "wait": Key(
            Duration(), "How long a unit may sleep through usage limits and overloads. Default: none."
        ),
        "usd": Key(Dollars(), "The most that the whole run may cost.", mistaken_for="budget cost"),
    },
    "{units: 10, timeout: 1h}",
)

COMMIT = Record(
    {
        "message": Key(
            _COMMAND,
            "The message of a unit's commit, with `{label}`, `{summary}` and `{body}`.",
            mistaken_for="template format subject",
        )
    },
    '{message: "feat({label}): {summary}"}',
)

REVIEW = FlagOr(
    Record(
        {
            "agent": Key(_NAME, "The reviewer. Default: the plan's agent."),
            "model": Key(_NAME, "Its model. Default: that of `tier: critic`."),
            "rules": Key(
                _NAME, "A file that says what to look for.", mistaken_for="file prompt instructions"
            ),
        },
        "{agent: codex, rules: REVIEW.md}",
    )
)

UNIT = Record(
    {
        "label": Key(
            _NAME, "A short name, for its branch and worktree.", required=True, mistaken_for="name id"
        ),
        "prompt": Key(
            _PROSE, "The agent's task, and what counts as success.", mistaken_for="task description"
        ),
        "run": Key(_COMMAND, "A shell command, in place of an agent.", mistaken_for="command cmd script"),
        "branch": Key(
            _NAME, "A branch or commit that was made elsewhere, in place of an agent.", mistaken_for="ref"
        ),
        "writes": Key(
            _NAMES, "The paths it may change. With none it is read-only.", mistaken_for="scope files paths"
        ),
        "needs": Key(
            _NAMES, "Units that must merge before it starts.", mistaken_for="depends_on after requires"
        ),
        "gates": Key(
            Many(GATE), "Commands that must pass, beside the plan's.", mistaken_for="tests checks verify"
        ),
        "proves": Key(_COMMANDS, "Commands that fail before this unit and pass after it."),
        "changes_tests": Key(
            FlagOr(_NAMES),
            "The protected paths that it may change. `true` means any test or snapshot.",
            mistaken_for="allow_test_changes",
        ),
        "each": Key(
            _NAMES, "Makes a unit for each item, with `{item}` replaced.", mistaken_for="items matrix"
        ),
        "tier": Key(Choice(*get_args(Tier)), "The class of model. Default: write."),
        "model": Key(_NAME, "A model by name, in place of the tier's."),
        "agent": Key(_NAME, "Its agent, in place of the plan's."),
        "repo": Key(_NAME, "Its repository, in place of the plan's."),
        "setup": Key(_COMMANDS, "Its setup, in place of the plan's."),
        "build": Key(_COMMANDS, "Its build, in place of the plan's."),
        "protect": Key(_NAMES, "Its protected paths, in place of the plan's."),
        "timeout": Key(Duration(), "Its time for one try, in place of `limits.timeout`."),
        "review": Key(REVIEW, "Its reviewer, in place of the plan's.", mistaken_for="reviewer"),
        "best_of": Key(
            NumberOr(_NAMES),
            "How many candidates try the task, or the agent of each. The best one merges.",
            mistaken_for="attempts candidates tries",
        ),
        "in_place": Key(Flag(), "Work in the folder itself. Nothing is committed or can be held back."),
        "push": Key(Flag(), "Its agent may push to your remotes. A `run` command always may."),
    },
    "{label: docs, prompt: Document the API., writes: docs}",
    rules={"oneOf": [{"required": ["prompt"]}, {"required": ["run"]}, {"required": ["branch"]}]},
)

PLAN = Record(
    {
        "$schema": Key(_NAME, "Where an editor finds the schema of a JSON plan."),
        "goal": Key(
            Text(may_be_empty=True), "What the run is for. Every agent sees it.", mistaken_for="name title"
        ),
        "repo": Key(
            _NAME, "A path from the plan's folder. Default: the repository around the current folder."
        ),
        "base": Key(_NAME, "The branch, tag or commit to start from. Default: HEAD.", mistaken_for="branch"),
        "agent": Key(_NAME, "claude (the default), codex, gemini, opencode, or a name under `agents`."),
        "agents": Key(
            Named(AGENT, "{mine: {command: ./my-agent}}"),
            "Your own agents, and settings for the built-in ones.",
        ),
        "copy": Key(_NAMES, "Ignored files to copy into each worktree, beside those in .worktreeinclude."),
        "setup": Key(
            _COMMANDS, "Commands for each new worktree and each verification.", mistaken_for="install"
        ),
        "build": Key(_COMMANDS, "Commands for each verification, after setup and before the gates."),
        "gates": Key(
            Many(GATE), "Commands that pass on the base, and must go on passing.", mistaken_for="tests"
        ),
        "cache": Key(_NAMES, "The ignored paths that survive from one verification to the next."),
        "regenerate": Key(
            Named(_COMMAND, "{package-lock.json: npm install --package-lock-only}"),
            "Files that any unit may change, each with the command that rebuilds it at the merge.",
        ),
        "protect": Key(_NAMES, "The tests and their configuration. Replaces the default list."),
        "overlap": Key(Choice(*get_args(Overlap)), "What to do when two scopes overlap. Default: refuse."),
        "schedule": Key(
            Choice(*get_args(Schedule)),
            "With `waves` (the default), each wave merges in full before the next starts. With `rolling`, a"
            " unit starts as soon as what it needs has merged and `limits.writers` allows.",
            mistaken_for="scheduler strategy",
        ),
        "keep_going": Key(
            Flag(),
            "After a unit fails or is blocked, still start those that do not need it. Default: false.",
            mistaken_for="continue_on_error",
        ),
        "sandbox": Key(
            Choice(*get_args(Sandbox)),
            "With `auto` (the default), agents and gates can't write your checkout, where there is a sandbox."
            " With `strict`, they can write little but their worktree.",
            mistaken_for="isolation",
        ),
        "writable": Key(
            _NAMES,
            "More paths that can be written in the sandbox: absolute, or from `~` or the repository.",
            mistaken_for="writeable allow_write",
        ),
        "commit": Key(
            COMMIT, "How commits are written. With it, what lands is signed and passes your commit-msg hook."
        ),
        "workers": Key(
            _NAME,
            "A Dask scheduler, as `tls://HOST:PORT`, whose workers do the work. Not in abreast.yaml.",
            mistaken_for="cluster dask",
        ),
        "limits": Key(LIMITS, "Bounds on the run."),
        "notify": Key(
            _COMMAND,
            "A command that gets one JSON object on stdin when you are needed, and when the run ends.",
            mistaken_for="notification webhook",
        ),
        "questions": Key(Many(_PROSE), "Subjects on which every unit must give a verdict."),
        "review": Key(
            REVIEW, "A fresh agent reviews each unit's work before it merges.", mistaken_for="reviewer"
        ),
        "judge": Key(Flag(), "Whether a critic looks for contradictions in free text."),
        "units": Key(Many(UNIT), "The pieces of work.", required=True, mistaken_for="tasks jobs steps"),
    },
    "units: [{label: docs, prompt: Document the API., writes: docs}]",
)

SETTINGS = Record(
    {name: key for name, key in PLAN.keys.items() if name != "units"}, "gates: [make test]", title="The file"
)


def schema_text(*, of_settings: bool = False) -> str:
    title, record = ("abreast settings", SETTINGS) if of_settings else ("abreast plan", PLAN)
    head = {"$schema": "http://json-schema.org/draft-07/schema#", "title": title}
    return json.dumps(head | record.schema(), indent=2) + "\n"
