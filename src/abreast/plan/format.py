"""Every key of a plan, declared once. The loader, the JSON Schema and the manual come from here."""

import json
from typing import get_args

from abreast.agents.protocol import Tier
from abreast.globs.scope import MAX_LENGTH
from abreast.plan.model import Overlap, Sandbox, Schedule
from abreast.plan.shapes import FlagOr, Key, Many, Named, NumberOr, Record
from abreast.plan.values import Choice, Dollars, Duration, Flag, Integer, Text

# Linux allows one argument 128 KiB, and a character takes up to four bytes.
MAX_COMMAND = 30_000
# Each has a worktree and a thread of its own.
MAX_VERIFIERS = 64

_PROSE = Text()
_NAME = Text(MAX_LENGTH)
_NAMES = Many(_NAME)
_COMMAND = Text(MAX_COMMAND)
_COMMANDS = Many(_COMMAND)

GATE = Record(
    {
        "run": Key(_COMMAND, "The shell command.", required=True, mistaken_for="command cmd"),
        "junit": Key(
            _NAME,
            "The JUnit XML report that the command writes: a file, a folder or a pattern. The gate is then"
            " judged test by test, and a test that failed on the base may keep failing.",
        ),
        "flaky": Key(Flag(), "Count it as passed if it passes on a second try.", default="`false`"),
        "hidden": Key(
            FlagOr(_NAME),
            "`true` keeps the gate secret from agents. A folder outside the repository does that too, and"
            " is placed in the tree under its own name while this gate runs.",
            default="`false`",
            mistaken_for="secret private held_out",
        ),
    },
    "{run: pytest --junitxml=out.xml, junit: out.xml}",
    short="run",
)

AGENT = Record(
    {
        "command": Key(
            _COMMAND,
            "Your own agent: a shell command that runs in the worktree, reads the prompt on stdin, and"
            " writes its result to `$ABREAST_RESULT`.",
            mistaken_for="run cmd",
        ),
        "args": Key(
            Many(Text(MAX_COMMAND, may_be_empty=True)), "Extra command-line arguments for a built-in agent."
        ),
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
        "units": Key(
            Integer(1), "The most units that the plan may have, after `each` is expanded.", default="`5`"
        ),
        "writers": Key(
            Integer(1),
            "The most units that change files at once, from their start until they merge. Read-only units"
            " don't count.",
            default="`3`",
            mistaken_for="parallel jobs",
        ),
        "verifiers": Key(
            Integer(1, MAX_VERIFIERS),
            "How many verifications of one repository may run at once. Raise it only if several copies of"
            " your gates can run side by side.",
            default="`1`",
        ),
        "fixes": Key(
            Integer(0),
            "How many more tries a `prompt` unit gets after it fails a check.",
            default="`1`",
            mistaken_for="retries",
        ),
        "timeout": Key(Duration(), "The time limit for one try of a unit.", default="`30m`"),
        "wait": Key(
            Duration(),
            "How long in total a unit may wait for a model's usage limit or overload to pass.",
            default="no waiting",
        ),
        "usd": Key(
            Dollars(),
            "The most that the whole run may cost, in US dollars.",
            default="no limit",
            mistaken_for="budget cost",
        ),
    },
    "{units: 10, timeout: 1h}",
)

COMMIT = Record(
    {
        "message": Key(
            _COMMAND,
            "A template for each unit's commit message, with `{label}`, `{summary}` and `{body}`.",
            mistaken_for="template format subject",
        )
    },
    '{message: "feat({label}): {summary}"}',
)

REVIEW = FlagOr(
    Record(
        {
            "agent": Key(_NAME, "The agent that reviews.", default="the plan's `agent`"),
            "model": Key(_NAME, "The model that reviews.", default="the one for `tier: critic`"),
            "rules": Key(
                _NAME,
                "A file that says what to look for. It is read when the run starts.",
                mistaken_for="file prompt instructions",
            ),
        },
        "{agent: codex, rules: REVIEW.md}",
    )
)

UNIT = Record(
    {
        "label": Key(
            _NAME,
            "A short name, used for its branch and worktree: ASCII letters, digits, `-`, `_` and `.`."
            " Labels must differ by more than letter case.",
            required=True,
            mistaken_for="name id",
        ),
        "prompt": Key(
            _PROSE, "The task for an agent. Say what counts as success.", mistaken_for="task description"
        ),
        "run": Key(
            _COMMAND, "A shell command to run instead of an agent.", mistaken_for="command cmd script"
        ),
        "branch": Key(
            _NAME,
            "An existing branch, tag or commit to verify and merge, instead of running an agent. It is"
            " pinned when the plan is checked. Without `writes` it may change anything, and git merges it"
            " with the other units. Not with `in_place` or `each`.",
            mistaken_for="ref",
        ),
        "writes": Key(
            _NAMES,
            "The paths that it may change. Work that changes any other path does not merge.",
            default="none, so it is read-only",
            mistaken_for="scope files paths",
        ),
        "needs": Key(
            _NAMES,
            "Units that must merge before it starts. It starts from their work, and its prompt includes"
            " their results.",
            mistaken_for="depends_on after requires",
        ),
        "gates": Key(
            Many(GATE),
            "Commands that must pass for this unit, in addition to the plan's gates.",
            mistaken_for="tests checks verify",
        ),
        "proves": Key(_COMMANDS, "Commands that must fail without this unit's work, and pass with it."),
        "changes_tests": Key(
            FlagOr(_NAMES),
            "The protected paths that it may change, for a task that changes behaviour or renames"
            " something. `true` means any test or snapshot; test configuration and gate scripts must be"
            " named. `writes` must cover them too.",
            default="`false`",
            mistaken_for="allow_test_changes",
        ),
        "each": Key(
            _NAMES,
            "Makes one unit for each item. `{item}` is replaced in `prompt`, `writes`, `changes_tests` and"
            " `repo`. Commands get `$ABREAST_ITEM` instead, so that an item never runs as shell code.",
            mistaken_for="items matrix",
        ),
        "tier": Key(
            Choice(*get_args(Tier)),
            "The class of model. On Claude Code these are sonnet, haiku and your own default.",
            default="`write`",
        ),
        "model": Key(_NAME, "A model by name.", default="the tier's"),
        "agent": Key(_NAME, "The agent for this unit.", default="the plan's"),
        "repo": Key(_NAME, "The repository for this unit.", default="the plan's"),
        "setup": Key(_COMMANDS, "Setup commands for this unit.", default="the plan's"),
        "build": Key(_COMMANDS, "Build commands for this unit.", default="the plan's"),
        "protect": Key(_NAMES, "The protected paths for this unit.", default="the plan's"),
        "timeout": Key(Duration(), "The time limit for one try of this unit.", default="`limits.timeout`"),
        "review": Key(
            REVIEW,
            "The reviewer for this unit, or `false` for none.",
            default="the plan's",
            mistaken_for="reviewer",
        ),
        "best_of": Key(
            NumberOr(_NAMES),
            "Try the task several times, and merge the best candidate. Give a number, or one agent's name"
            " for each candidate.",
            default="`1`",
            mistaken_for="attempts candidates tries",
        ),
        "in_place": Key(
            Flag(),
            "Work directly in the folder, with no worktree. Scope and gates are still checked and"
            " reported, but nothing is committed, and bad work can't be held back. Allowed for the only"
            " unit of a repository, and for read-only units in a folder without git.",
            default="`false`",
        ),
        "push": Key(
            Flag(),
            "Let its agent push to your remotes. What it pushes is not verified. A `run` command may"
            " always push.",
            default="`false`",
        ),
    },
    "{label: docs, prompt: Document the API., writes: docs}",
    rules={"oneOf": [{"required": ["prompt"]}, {"required": ["run"]}, {"required": ["branch"]}]},
)

PLAN = Record(
    {
        "$schema": Key(_NAME, "Where an editor finds the schema of a JSON plan. abreast ignores it."),
        "goal": Key(
            Text(may_be_empty=True), "What the run is for. Every agent sees it.", mistaken_for="name title"
        ),
        "repo": Key(
            _NAME,
            "The repository, as a path from the plan's folder. A subfolder means the repository that"
            " contains it.",
            default="the one you are in",
        ),
        "base": Key(
            _NAME,
            "The branch, tag or commit to start from, in each repository. It is pinned when the plan is"
            " checked.",
            default="`HEAD`",
            mistaken_for="branch",
        ),
        "agent": Key(
            _NAME, "`claude`, `codex`, `gemini`, `opencode`, or a name under `agents`.", default="`claude`"
        ),
        "agents": Key(
            Named(AGENT, "{mine: {command: ./my-agent}}"),
            "Your own agents, and settings for the built-in ones.",
        ),
        "copy": Key(
            _NAMES,
            "Files that git ignores, such as `.env`, to copy into each worktree, in addition to those in"
            " `.worktreeinclude`.",
        ),
        "setup": Key(
            _COMMANDS,
            "Commands that prepare each new worktree and each verification, such as `npm ci`.",
            mistaken_for="install",
        ),
        "build": Key(
            _COMMANDS, "Commands that run in each verification, after `setup` and before the gates."
        ),
        "gates": Key(
            Many(GATE),
            "Commands, such as your tests, that pass on the base and must still pass for work to merge.",
            mistaken_for="tests",
        ),
        "cache": Key(
            _NAMES, "Ignored paths to keep from one verification to the next, as unchanged dependencies are."
        ),
        "regenerate": Key(
            Named(_COMMAND, "{package-lock.json: npm install --package-lock-only --ignore-scripts}"),
            "Generated files that any unit may change, such as lock files, each with the command that"
            " rebuilds it when work is merged. The command runs before `setup`.",
        ),
        "protect": Key(
            _NAMES,
            "The paths that a unit must not change just to make a gate pass. Replaces the default list.",
            default="tests and their configuration",
        ),
        "overlap": Key(
            Choice(*get_args(Overlap)),
            "What to do if two units may write the same path, and neither needs the other. `refuse`"
            " rejects the plan. `serialize` runs them one after the other. `merge` runs them together, and"
            " gives a conflict to a fresh agent. `lock` runs them together, and the first to edit a path"
            " holds it until its work has merged.",
            default="`refuse`",
        ),
        "schedule": Key(
            Choice(*get_args(Schedule)),
            "When units start. With `waves`, they start in groups, each after the group before has merged."
            " With `rolling`, a unit starts as soon as what it needs has merged and `limits.writers`"
            " allows.",
            default="`waves`",
            mistaken_for="scheduler strategy",
        ),
        "keep_going": Key(
            Flag(),
            "After a unit fails or is blocked, still start those that do not need it.",
            default="`false`",
            mistaken_for="continue_on_error",
        ),
        "sandbox": Key(
            Choice(*get_args(Sandbox)),
            "With `auto`, agents and gates can't write to your checkout, on machines that have a sandbox."
            " With `strict`, they can write to little except their own worktree. `off` uses no sandbox.",
            default="`auto`",
            mistaken_for="isolation",
        ),
        "writable": Key(
            _NAMES,
            "Extra paths that can be written in the sandbox: absolute, or relative to `~` or the repository.",
            mistaken_for="writeable allow_write",
        ),
        "commit": Key(
            COMMIT,
            "How commits are written. With this key, even as `commit: {}`, what lands passes your"
            " `commit-msg` hook, and is signed if your git config says so.",
        ),
        "workers": Key(
            _NAME,
            "The address of a Dask scheduler, such as `tls://HOST:PORT`, whose workers run the agents and"
            " gates. Not allowed in abreast.yaml.",
            default="this machine",
            mistaken_for="cluster dask",
        ),
        "limits": Key(LIMITS, "Limits on the run's size, time and cost."),
        "notify": Key(
            _COMMAND,
            "A command to run when you are needed, and when the run ends. It gets one JSON object on stdin.",
            mistaken_for="notification webhook",
        ),
        "questions": Key(
            Many(_PROSE), "For an audit: subjects on which every `prompt` unit must give a verdict."
        ),
        "review": Key(
            REVIEW,
            "Have a fresh agent review each agent's work before it merges.",
            default="`false`",
            mistaken_for="reviewer",
        ),
        "judge": Key(
            Flag(),
            "For an audit: have an agent look for contradictions in what the units wrote. It is the plan's"
            " `agent`; if that is unset and no unit uses Claude Code, the first unit's.",
            default="on if two read-only units of built-in agents look at one repository",
        ),
        "units": Key(
            Many(UNIT),
            "The pieces of work.",
            required=True,
            mistaken_for="tasks jobs steps",
        ),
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
