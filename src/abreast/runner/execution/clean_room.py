"""The worktree in which a repository's commits are verified. No agent is ever started there."""

import os
import time
from collections.abc import Sequence
from contextlib import ExitStack, nullcontext
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

import bracex
from msgspec.structs import replace

from abreast.checkout import cloning, ignored, leads, reads, reuse
from abreast.git import submodules, trees, worktrees
from abreast.git.blobs import holds_blob
from abreast.git.caches import OWN_OUTPUT, is_cache_path
from abreast.git.command import GitError, GitKilled, git, git_list
from abreast.git.worktrees import WHOLE
from abreast.globs import Scope
from abreast.runner.execution import copying, file_hashes, hidden_folder
from abreast.runner.execution.commands import Command, CommandResult, fault
from abreast.runner.execution.executor import GateSpec
from abreast.runner.execution.host import Host, require_room
from abreast.runner.execution.isolation import UnderTest, view_folder
from abreast.runner.execution.ports import port_block
from abreast.runner.state.events import CheckStarted, Warned
from abreast.text import one_line, some


class _Install(NamedTuple):
    """A package manager's install, which need not run again while its inputs are unchanged."""

    step: Command
    commit: str
    inputs: set[str]
    """The tracked files that it read."""


class CleanRoom(ExitStack):
    """For one repository, and one thread at a time. Made when it is first needed, and removed on exit."""

    def __init__(self, host: Host, repo: str, lane: int = 0) -> None:
        super().__init__()
        self.path: Path | None = None
        self._host, self._repo, self._settings = host, repo, host.plan.settings(repo)
        self._lane = lane
        self._folder: int | None = None
        """Kept open, so that no later folder at that path can be taken for it."""
        self._built: tuple[str | None, tuple[Command, ...], tuple[str, ...]] | None = None
        self._rewritten_by_build: file_hashes.Hashes = {}
        self._has_run: set[Command] = set()
        """The gates whose output is in the worktree."""
        self._has_hidden_output = False
        """Whether a hidden gate has run since the tree was cleaned. Its tests may be in any cache."""
        self._commit: str | None = None
        self._rewriting: set[Command] = set()
        """The gates that rewrite tracked files of that commit, and so leave no output for others."""
        self._reported: set[str] = set()
        self._install: _Install | None = None
        self._kept: reuse.Kept | None = None
        """The dependencies that were copied or installed."""
        self._found_copies: tuple[str, ...] = ()
        self._watched: set[str] = set()
        self._present: set[str] = set()
        """Those of them that are there. In a batch, a later unit may have deleted one."""
        self._read: dict[Command, set[str]] = {}
        """What each step read of the watched paths, since the tree was last cleaned."""
        self._leads: tuple[leads.Lead, ...] | None = None
        self._submodules: tuple[str, list[str]] | None = None
        """The last commit that was checked out, and the settings that its submodules had then."""
        self._output: set[str] = set()
        """The checkout's ignored paths that commands make here too. The sandbox shows ours instead."""
        self._needs_checkouts: dict[str, bool] = {}
        """By command, whether it fails on the base without the checkout's files, such as `.env`."""

    @property
    def is_deleted(self) -> bool:
        """Whether someone else has deleted or replaced the worktree."""
        if not self.path or self._folder is None:
            return False
        return not (self.path.exists() and os.path.samestat(self.path.stat(), os.fstat(self._folder)))

    def run_gate(self, spec: GateSpec) -> CommandResult:
        """It runs again if it may have read the checkout's old output in place of the worktree's."""
        base = self._host.plan.base(self._repo).commit
        while True:
            known = len(self._output)
            ran = self._run_gate(spec)
            if len(self._output) == known:
                if not (known and fault(ran) and self._needs_checkout_files(ran.command, spec)):
                    return ran
            elif spec.commit == base:
                return ran
            self._built = self._install = self._kept = None

    def _needs_checkout_files(self, command: str, spec: GateSpec) -> bool:
        """Whether it fails on the base as well, and only for want of those files."""
        if command in self._needs_checkouts:
            return False
        base = self._host.plan.base(self._repo).commit

        def fails(*, with_them: bool) -> bool:
            self._needs_checkouts[command], self._built = with_them, None
            ran = self._run_gate(replace(spec, commit=base, watched=()))
            return ran.command == command and bool(fault(ran))

        try:
            needs = fails(with_them=False) and not fails(with_them=True)
        finally:
            del self._needs_checkouts[command]
        self._needs_checkouts[command] = needs
        return needs

    def _run_gate(self, spec: GateSpec) -> CommandResult:
        """The earlier gates run first, unless their output is here already. Their results don't count."""
        while True:
            is_ready = self._built == (spec.commit, spec.before, spec.copies) and self._watched.issuperset(
                spec.watched
            )
            if not is_ready or spec.gate in self._has_run:
                if failed := self._prepare(spec):
                    return failed
                self._rewritten_by_build = self._rewritten() if spec.before else {}
                self._built = (spec.commit, spec.before, spec.copies)
                self._report_rewrites("Setup or build", list(self._rewritten_by_build))
            missing = (step for step in spec.earlier if step not in self._has_run | self._rewriting)
            step = next(missing, spec.gate)
            if self._has_hidden_output and not step.hidden:
                self._built = None
                continue
            # No later gate may pass thanks to a rewrite, or to what a failed or interrupted step left.
            built, self._built = self._built, None
            ran = self._run_step(step, spec.timeout)
            self._has_run.add(step)
            rewritten = file_hashes.differing(self._rewritten_by_build, self._rewritten())
            self._report_rewrites(f"The gate `{one_line(step.command, 80)}`", rewritten)
            if rewritten:
                self._rewriting.add(step)
            elif not (step == spec.gate and fault(ran)):
                self._built = built
            if step == spec.gate:
                return ran if fault(ran) else self._with_evidence(ran, spec)

    def regenerate(self, spec: GateSpec) -> str | CommandResult:
        if failed := self._prepare(spec):
            return failed
        if fault(ran := self._run_step(spec.gate, spec.timeout)):
            return ran
        assert self.path and spec.commit
        # Whatever the commands staged, only these paths may differ from the commit.
        env = self._git_env
        git(self.path, *WHOLE, "read-tree", "--reset", spec.commit, env=env)
        rebuilt = Scope(list(self._settings.regenerate))
        touched = git_list(
            self.path, "ls-files", "-z", "--modified", "--others", "--exclude-standard", env=env
        )
        names = trees.nul_separated(name for name in touched if rebuilt.covers(name))
        git(self.path, *WHOLE, "update-index", "-z", "--add", "--remove", "--stdin", stdin=names, env=env)
        return git(self.path, "write-tree", env=env)

    def _prepare(self, spec: GateSpec) -> CommandResult | None:
        """Returns the step that failed, if any."""
        assert spec.commit
        if spec.commit != self._commit:
            self._commit, self._rewriting = spec.commit, set()
        self._built, self._has_run = None, set()
        try:
            self._check_out(spec.commit, self._reusable(spec), spec.copies)
        except GitError as error:
            if spec.is_verified or isinstance(error, GitKilled):
                raise
            require_room(Path(self._repo), worktrees.root(Path(self._repo)))
            (log := self._host.new_log()).write_text(error.message)
            return CommandResult("git checkout", 1, one_line(error.message, 500), str(log))
        self._has_hidden_output = False
        self._watch(spec.watched)
        steps = list(spec.before)
        if self._install:
            self._read[steps.pop(0)] = self._install.inputs
        elif (
            steps
            and reuse.is_install(steps[0].command)
            and fault(ran := self._run_install(steps.pop(0), spec))
        ):
            return ran
        return next((ran for step in steps if fault(ran := self._run_step(step, spec.timeout))), None)

    def _reusable(self, spec: GateSpec) -> Sequence[str]:
        """The dependencies that are just as a new copy or install would leave them."""
        assert spec.commit
        install, kept = self._install, self._kept
        self._install = self._kept = None
        if not kept or spec.copies != self._found_copies:
            return []
        if install:
            changes = trees.changes(Path(self._repo), install.commit, spec.commit)
            if spec.before[:1] != (install.step,) or reuse.affects(changes, install.inputs):
                return []
        if not kept.restore(may_stay=Scope(self._cache).covers):
            return []
        self._install, self._kept = install, kept
        return kept.entries

    def _run_install(self, step: Command, spec: GateSpec) -> CommandResult:
        assert self.path and spec.commit
        self._kept, tracked = None, git_list(self.path, "ls-files", "-z")
        ran = self._run_step(step, spec.timeout, also_watched=tracked)
        inputs = self._read[step].intersection(tracked)
        # With no inputs, reads are not recorded here.
        if inputs and not fault(ran) and not self._rewritten():
            untracked = git_list(self.path, "ls-files", "-z", "--others", "--directory")
            cache, others = Scope(self._settings.cache), {*self._copies, OWN_OUTPUT}
            made = [
                path
                for path in (entry.rstrip("/") for entry in untracked)
                if ignored.is_dependencies(self.path / path) or not (cache.covers(path) or path in others)
            ]
            self._install, self._kept = _Install(step, spec.commit, inputs), reuse.Kept(self.path, made)
        return ran

    def _check_out(self, commit: str, kept: Sequence[str], found_copies: tuple[str, ...]) -> None:
        repo = Path(self._repo)
        if self.path and self._submodules:
            last, settings = self._submodules
            # Updating a submodule would run whatever a gate has configured there.
            if submodules.own_settings(repo, self.path, last) != settings:
                worktrees.remove(repo, self.path)
                self.path.mkdir()
                self._hold_folder(self.path)
                worktrees.create(repo, self.path, commit, may_push=True)
                kept, self._install, self._kept = [], None, None
        self._submodules = None
        # Setup and gates are the user's own commands, so they may push.
        if self.path is None:
            self.path = self.enter_context(
                self._host.scratch_worktree(self._repo, "verify", commit, may_push=True)
            )
            self._hold_folder(self.path)
        else:
            worktrees.start_over(repo, self.path, commit, may_push=True)
            excludes = [f"--exclude={rule}" for pattern in self._cache for rule in _ignore_rules(pattern)]
            if Scope(self._cache).covers("target/debug"):
                excludes.append(f"--exclude=/{OWN_OUTPUT}")  # It stands in for that folder.
            git(
                self.path,
                *WHOLE,
                "clean",
                "-ffdxq",
                *excludes,
                *map(ignored.excluding, kept),
                env=self._git_env,
            )
            if (self.path / ".gitmodules").exists():
                git(self.path, "submodule", "foreach", "--quiet", "--recursive", "git clean -ffdxq")
        self._submodules = (commit, submodules.own_settings(repo, self.path, commit))
        self._found_copies = found_copies
        cloning.copy(Path(self._repo), self._copies, self.path)
        if not kept and (
            copied := [path for path in self._copies if ignored.is_dependencies(self.path / path)]
        ):
            self._kept = reuse.Kept(self.path, copied)

    def _hold_folder(self, path: Path) -> None:
        self._folder = os.open(path, os.O_RDONLY)
        self.callback(os.close, self._folder)

    @property
    def _git_env(self) -> dict[str, str]:
        assert self.path and self._commit
        repo = Path(self._repo)
        return worktrees.env_with_checkout_index(repo, self.path) | submodules.without_own_filters(
            repo, self.path, self._commit
        )

    def _run_step(self, step: Command, timeout: float, also_watched: Sequence[str] = ()) -> CommandResult:
        assert self.path and self._commit
        built = () if self._needs_checkouts.get(step.command) else frozenset(self._output)
        under_test = UnderTest(self._commit, built, self._output.update)
        self._host.sink.record(CheckStarted(self._repo, step.command))
        watched = self._present.union(also_watched)
        self._has_hidden_output |= bool(step.hidden)
        with (
            hidden_folder.placed(step.hidden, self.path, view_folder(self.path))
            if isinstance(step.hidden, str)
            else nullcontext(),
            # Around the command alone, since abreast's own git and hashing read files too.
            worktrees.gitfile_kept(self.path),
            reads.watching(self.path, watched) as self._read[step],
        ):
            return self._host.run(
                step, self._repo, self.path, self._port, timeout, under_test=under_test, lane=self._lane
            )

    def _watch(self, paths: tuple[str, ...]) -> None:
        assert self.path
        self._watched, self._read, self._leads, now = set(paths), {}, None, time.time_ns()
        files = {path: self.path / path for path in paths}
        self._present = {path for path, file in files.items() if file.exists() and file.resolve() == file}
        # Touch them, or a build that `cache` has kept from an earlier commit would not read them again.
        for path in self._present.difference(self._found_copies):
            os.utime(files[path], ns=(now, now))

    def _with_evidence(self, ran: CommandResult, spec: GateSpec) -> CommandResult:
        assert self.path
        seen = set[str]().union(*(self._read.get(step, ()) for step in (*spec.before, spec.gate)))
        seen |= self._watched - self._present
        read = {path: path in seen if self._are_reads_recorded else None for path in spec.watched}
        is_in_doubt = not all(read.values())
        if spec.checkouts and self._leads is None and (is_in_doubt or spec.is_verified):
            self._leads = self._find_leads(spec)
        return replace(ran, read=read, leads=(self._leads or ()) if is_in_doubt else ())

    def _find_leads(self, spec: GateSpec) -> tuple[leads.Lead, ...]:
        assert self.path
        env = self._host.environment(self._repo, self.path, self._port, None)
        files = [path for path in (*self._copies, *spec.watched) if not is_cache_path(path)]
        checkouts = (*spec.checkouts, *map(str, worktrees.listed(Path(self._repo))))
        found = leads.find(self.path, checkouts, env, self._host.plan.commands(self._repo), files)
        if found and spec.is_verified:
            ways = some(list(map(str, found)))
            text = f"Gates may test your checkout in place of a unit's work, as there is no sandbox: {ways}."
            self._host.sink.record(Warned(text))
        return tuple(found)

    @cached_property
    def _are_reads_recorded(self) -> bool:
        assert self.path
        if not (are_recorded := reads.are_recorded(self.path)):
            text = f"The file system of {self.path.parent} keeps no access times, so `unread` stays empty."
            self._host.sink.record(Warned(text))
        return are_recorded

    def _rewritten(self) -> file_hashes.Hashes:
        """Tracked files that differ from the commit, staged or not."""
        assert self.path and self._commit
        options = ("--raw", "--no-abbrev", "--no-renames", "--diff-filter=a", "--ignore-submodules=untracked")
        fields = git_list(self.path, *WHOLE, "diff", "-z", *options, self._commit, "--", env=self._git_env)
        paths = [
            path
            for path, old, new in trees.read_changes(fields)
            if not (old and new and old.mode == new.mode and holds_blob(self.path / path, old.id))
        ]
        is_report = self._host.plan.is_report
        return {
            path: file_hashes.hash_of(self.path / path)
            for path in paths
            if not (is_report(path) or is_cache_path(path))
        }

    def _report_rewrites(self, what: str, paths: list[str]) -> None:
        if paths and what not in self._reported:
            self._reported.add(what)
            text = f"{what} rewrites tracked files ({some(paths)}). The commit merges without that."
            self._host.sink.record(Warned(text))

    @cached_property
    def _port(self) -> int:
        return self.enter_context(port_block())

    @property
    def _cache(self) -> tuple[str, ...]:
        return () if self._has_hidden_output else self._settings.cache

    @property
    def _copies(self) -> list[str]:
        return [*self._found_copies, *self._plan_copies]

    @cached_property
    def _plan_copies(self) -> list[str]:
        return copying.asked_for(Path(self._repo), self._host.plan)


def _ignore_rules(pattern: str) -> list[str]:
    """A pattern of ours in the language of .gitignore, which has no braces and more special letters."""
    return [
        "/" + os.path.normpath(rule).replace("\\", "\\\\").replace("[", "\\[")
        for rule in bracex.expand(pattern, keep_escapes=True)
    ]
