"""A checked plan: defaults filled in, `each` expanded, bases pinned. Runs store it, so fields only grow."""

import os
from collections.abc import Collection
from functools import cache, cached_property
from typing import Any, Literal, NamedTuple

from msgspec import Struct, field
from msgspec.structs import replace

from abreast.agents.protocol import AgentSettings, Tier
from abreast.globs.scope import Scope, is_wild

SETTINGS_FILE = "abreast.yaml"
EVERYTHING = ("**",)

Overlap = Literal["refuse", "serialize", "merge", "lock"]
Schedule = Literal["waves", "rolling"]
Sandbox = Literal["auto", "strict", "off"]


class Gate(Struct, frozen=True):
    run: str
    junit: str | None = None
    flaky: bool = False
    hidden: bool | str = False
    """Whether agents are kept from it. A text is the absolute path of the folder that it runs with."""


class Limits(Struct, frozen=True):
    units: int = 5
    writers: int = 3
    fixes: int = 1
    timeout: float = 1800
    """Seconds."""
    usd: float | None = None
    wait: float = 0
    """Seconds that a unit may sleep through usage limits."""
    verifiers: int = 1


class CommitStyle(Struct, frozen=True):
    message: str | None = None
    """A template, with `{label}`, `{summary}` and `{body}`."""


class Reviewer(Struct, frozen=True):
    agent: str
    model: str | None = None
    rules: str = ""
    """The text of the file, as it was when the plan was checked."""


class Issue(Struct, frozen=True):
    """In the tracker of the unit's repository."""

    number: int
    title: str


class Task(NamedTuple):
    """What becomes a unit without a plan."""

    prompt: str
    title: str = ""
    """Gives the label, in place of the prompt."""
    issue: Issue | None = None


class SettingsFile(Struct, frozen=True):
    """An abreast.yaml, as it was when the run began."""

    name: str
    text: str
    keys: tuple[str, ...] = ()
    """Those that the plan took from it."""


class RepoSettings(Struct, frozen=True, kw_only=True):
    """The keys in which the repositories of one plan can differ, since each has its own abreast.yaml."""

    copy: tuple[str, ...] = ()
    setup: tuple[str, ...] = ()
    build: tuple[str, ...] = ()
    gates: tuple[Gate, ...] = ()
    protect: tuple[str, ...] | None = None
    cache: tuple[str, ...] = ()
    regenerate: dict[str, str] = field(default_factory=dict)
    writable: tuple[str, ...] = ()
    commit: CommitStyle | None = None


class Base(Struct, frozen=True):
    """Where the work in one repository starts."""

    repo: str
    """The root of the user's checkout, or a plain folder; absolute, with links resolved."""
    commit: str | None
    """None for a plain folder."""
    branch: str | None
    """The local branch that the base named, which `land` moves."""
    files: tuple[str, ...] = ()
    """The patterns under `writes` that name a file, and so have nothing below them to overlap."""


class Unit(Struct, frozen=True, kw_only=True):
    label: str
    repo: str
    prompt: str | None = None
    run: str | None = None
    branch: str | None = None
    """As typed: work that was made elsewhere, in place of a prompt or a command."""
    branch_commit: str | None = None
    """What `branch` stood for when the plan was checked."""
    issue: Issue | None = None
    """The one that it was made from. Not a plan key."""
    title: str = ""
    """Of the issue or the list's item that it was made from. Not a plan key."""
    agent: str = "claude"
    tier: Tier = "write"
    model: str | None = None
    item: str | None = None
    writes: tuple[str, ...] = ()
    """Patterns. None of them means that the unit is read-only."""
    needs: tuple[str, ...] = ()
    gates: tuple[Gate, ...] = ()
    """Its own, beside the plan's."""
    proves: tuple[str, ...] = ()
    setup: tuple[str, ...] = ()
    """Like `build`, `protect` and `timeout`: its own, or else the plan's."""
    build: tuple[str, ...] = ()
    protect: tuple[str, ...] | None = None
    """None means the default list."""
    changes_tests: bool | tuple[str, ...] = False
    """The protected files that it may change: those that match, or with True any test or snapshot."""
    timeout: float = 1800
    in_place: bool = False
    is_added: bool = False
    """Whether it joined a run that had begun. Not a plan key."""
    push: bool = False
    review: Reviewer | None = None
    best_of: tuple[str, ...] = ()
    """The agent of each candidate. The unit takes over the work of the one that wins."""
    candidate_of: str | None = None
    """The unit whose task it tries. Not a plan key."""

    @property
    def candidates(self) -> list[str]:
        """Their labels."""
        return [f"{self.label}.{number}" for number in range(1, len(self.best_of) + 1)]

    @property
    def task_label(self) -> str:
        """The same for a unit and its candidates."""
        return self.candidate_of or self.label

    @property
    def agents(self) -> list[str]:
        """All that may be started for it."""
        workers = self.best_of or ((self.agent,) if self.prompt else ())
        return [*workers, *([self.review.agent] if self.review else [])]

    @property
    def may_push(self) -> bool:
        """A `run` command always may, since the user wrote it."""
        return self.push or bool(self.run)

    @property
    def checks(self) -> list[str]:
        """The commands of its own gates, and its proofs."""
        return [*(gate.run for gate in self.gates), *self.proves]


class Plan(Struct, frozen=True, kw_only=True, dict=True):
    goal: str = ""
    bases: tuple[Base, ...]
    units: tuple[Unit, ...]
    agents: dict[str, AgentSettings] = field(default_factory=dict)
    """Has an entry for the agent of every prompt unit, and for `agent`."""
    agent: str = "claude"
    """The default, which also judges."""
    copy: tuple[str, ...] = ()
    finds_copies: bool = False
    """Whether worktrees also get the ignored files that the base turns out to need. Not a plan key."""
    setup: tuple[str, ...] = ()
    build: tuple[str, ...] = ()
    gates: tuple[Gate, ...] = ()
    protect: tuple[str, ...] | None = None
    cache: tuple[str, ...] = ()
    regenerate: dict[str, str] = field(default_factory=dict)
    overlap: Overlap = "refuse"
    schedule: Schedule = "waves"
    keep_going: bool = False
    sandbox: Sandbox = "auto"
    writable: tuple[str, ...] = ()
    """Each is absolute, or starts at `~` or at the repository."""
    commit: CommitStyle | None = None
    by_repo: dict[str, RepoSettings] = field(default_factory=dict)
    """For those repositories whose settings are not the plan's. Read them all through `settings`."""
    settings_files: dict[str, SettingsFile] = field(default_factory=dict)
    """By repository. Not a plan key."""
    hidden_files: tuple[str, ...] = ()
    """The files that name its hidden gates, or did before it was corrected. Not a plan key."""
    limits: Limits = Limits()
    starts_all: bool = False
    """Whether `limits.writers` grows with each unit that is added. Not a plan key."""
    notify: str | None = None
    workers: str | None = None
    """The address of a Dask scheduler."""
    allows_plain_tcp: bool = False
    """Only an option sets it. Not a plan key."""
    questions: tuple[str, ...] = ()
    judge: bool = False
    review: Reviewer | None = None
    """For units that are added later. Each unit has its own."""
    notes: tuple[str, ...] = ()
    """What the user should know before it runs, a sentence each."""

    def unit(self, label: str) -> Unit:
        return self._by_label[label]

    @property
    def main_units(self) -> list[Unit]:
        """All but the candidates."""
        return [unit for unit in self.units if not unit.candidate_of]

    @property
    def most_writers(self) -> int:
        """The `limits.writers` that would let every unit start at once."""
        return sum(not unit.best_of for unit in self.units)

    def base(self, repo: str) -> Base:
        return next(base for base in self.bases if base.repo == repo)

    def settings(self, repo: str) -> RepoSettings:
        return self.by_repo.get(repo) or self._shared_settings

    def with_settings(self, repos: Collection[str], **changes: Any) -> "Plan":
        """With these keys changed for these repositories. Units keep what they have inherited."""
        if not self.by_repo and all(base.repo in repos for base in self.bases):
            return replace(self, **changes)
        changed = {repo: replace(self.settings(repo), **changes) for repo in repos}
        return replace(self, by_repo=self.by_repo | changed)

    def writers(self, repo: str) -> list[Unit]:
        """The units whose work is merged in this repository."""
        return [unit for unit in self.main_units if unit.repo == repo and unit.writes and not unit.in_place]

    def commands(self, repo: str) -> list[str]:
        """All that prepare or judge work in this repository."""
        settings = self.settings(repo)
        commands = [*settings.setup, *settings.build, *(gate.run for gate in settings.gates)]
        for unit in self.units:
            if unit.repo == repo:
                commands += [*unit.setup, *unit.build, *unit.checks]
        return list(dict.fromkeys(commands))

    @cached_property
    def hidden_gates(self) -> list[Gate]:
        return [gate for gate in self._all_gates if gate.hidden]

    @property
    def hidden_folders(self) -> list[str]:
        return sorted({gate.hidden for gate in self.hidden_gates if isinstance(gate.hidden, str)})

    def is_report(self, path: str) -> bool:
        """Whether a `junit` gate writes this file. An agent that runs such a gate changes nothing by that."""
        return any(names_report(junit, path) for junit in self._reports)

    @property
    def check_settings(self) -> object:
        """All that work is judged by, to compare with another plan's."""
        units = {
            u.label: (u.writes, u.gates, u.proves, u.setup, u.build, u.protect, u.changes_tests, u.timeout)
            for u in self.units
        }
        repos = {
            base.repo: (each.gates, each.copy, each.cache, each.regenerate, each.writable)
            for base in self.bases
            for each in [self.settings(base.repo)]
        }
        return repos, self.sandbox, self.workers, units, {u.label: u.review for u in self.units}

    @cached_property
    def _shared_settings(self) -> RepoSettings:
        return RepoSettings(**{key: getattr(self, key) for key in RepoSettings.__struct_fields__})

    @cached_property
    def _by_label(self) -> dict[str, Unit]:
        return {unit.label: unit for unit in self.units}

    @cached_property
    def _all_gates(self) -> list[Gate]:
        owners: list[RepoSettings | Unit] = [self._shared_settings, *self.by_repo.values(), *self.units]
        return list(dict.fromkeys(gate for owner in owners for gate in owner.gates))

    @cached_property
    def _reports(self) -> set[str]:
        return {os.path.normpath(gate.junit) for gate in self._all_gates if gate.junit}


def names_report(junit: str, path: str) -> bool:
    """Whether a gate's `junit`, which is a file, a folder or a pattern for either, stands for this file."""
    folder, name = os.path.split(path)
    if not is_wild(junit):
        return path == junit or (name.endswith(".xml") and folder == junit)
    if not name.endswith(".xml") or ".." in junit.split("/"):
        return False
    # Where only `*` stands for a file and its folder, it might be the project's own, such as a pom.xml.
    literal = [part for part in junit.split("/")[-2:] if part.removesuffix(".xml").strip("*?")]
    is_named = literal and (literal[-1] == os.path.basename(junit) or os.path.basename(junit) != "**")
    if not (is_named or name.startswith("TEST-")):
        return False
    scope = _scope(junit)
    # A scope covers all that is below a folder, but only the files directly in it are reports.
    is_too_deep = not is_wild(os.path.basename(junit)) and scope.covers(os.path.dirname(folder))
    return scope.covers(path) and not is_too_deep


@cache
def _scope(pattern: str) -> Scope:
    return Scope([pattern])
