"""The worktree in which a repository's commits are verified. No agent is ever started there."""

import hashlib
import json
import os
from contextlib import ExitStack
from functools import cached_property
from pathlib import Path

import bracex

from abreast.git import trees, worktrees
from abreast.git.blobs import holds_blob
from abreast.git.caches import is_cache_path
from abreast.git.command import GitError, git, git_list
from abreast.git.worktrees import WHOLE
from abreast.globs import Scope
from abreast.runner.checks.suites import Suite
from abreast.runner.engine.owner import OwnedRun
from abreast.runner.execution import copying, file_hashes, ports, scratch
from abreast.runner.execution.commands import (
    Command,
    CommandResult,
    fault,
    new_log,
    require_room,
    run_command,
)
from abreast.text import one_line, some


class CleanRoom(ExitStack):
    """Made when it is first needed, and removed on exit."""

    def __init__(self, run: OwnedRun, repo: str) -> None:
        super().__init__()
        self.path: Path | None = None
        self._run, self._repo = run, repo
        self._built: tuple[str, tuple[Command, ...]] | None = None
        self._rewritten_by_build: file_hashes.Hashes = {}
        self._has_run: set[Command] = set()
        """The gates whose output is in the worktree."""
        self._commit: str | None = None
        self._rewriting: set[Command] = set()
        """The gates that rewrite tracked files of that commit, and so leave no output for others."""

    def run_gate(self, commit: str, suite: Suite, gate: Command) -> CommandResult:
        """The gate's run, or that of the step that failed before it.

        The gates before it run first, unless their output is here already. Their results don't count.
        """
        earlier = [step._replace(flaky=False) for step in suite.leading_to(gate)]
        gate = gate._replace(flaky=False)
        while True:
            if self._built != (commit, suite.before) or gate in self._has_run:
                if failed := self._prepare(commit, suite.before, suite.timeout):
                    return failed
                self._built = (commit, suite.before)
                self._rewritten_by_build = self._rewritten(commit) if suite.before else {}
                self._report_rewrites("Setup or build", list(self._rewritten_by_build))
            missing = (step for step in earlier if step not in self._has_run and step not in self._rewriting)
            step = next(missing, gate)
            ran = self._run_step(step, suite.timeout)
            self._has_run.add(step)
            rewritten = file_hashes.differing(self._rewritten_by_build, self._rewritten(commit))
            self._report_rewrites(f"The gate `{one_line(step.command, 80)}`", rewritten)
            if rewritten:
                self._rewriting.add(step)
            if rewritten or (step == gate and fault(ran)):
                # No later gate may pass thanks to that rewrite, or to what a failure left.
                self._built = None
            if step == gate:
                return ran

    @cached_property
    def copies_digest(self) -> str:
        """Of the files that it takes from the user's checkout."""
        repo = Path(self._repo)
        files = [
            path for entry in self._copies for path in file_hashes.files_under(repo, entry, lambda _: False)
        ]
        # A link may lead out of the checkout, to the file that a gate reads.
        found = [(path, file_hashes.hash_of(repo / path), _hash_behind(repo / path)) for path in files]
        return hashlib.sha256(json.dumps([self._copies, found]).encode()).hexdigest()

    def regenerate(self, commit: str, timeout: float) -> str | CommandResult:
        """The commit's tree with the `regenerate` paths rebuilt, or the run of the command that failed."""
        commands = tuple(map(Command, dict.fromkeys(self._run.plan.regenerate.values())))
        if failed := self._prepare(commit, commands, timeout):
            return failed
        assert self.path
        # Whatever the commands staged, only these paths may differ from the commit.
        git(self.path, *WHOLE, "read-tree", "--reset", commit)
        rebuilt = Scope(list(self._run.plan.regenerate))
        touched = git_list(self.path, "ls-files", "-z", "--modified", "--others", "--exclude-standard")
        names = trees.nul_separated(name for name in touched if rebuilt.covers(name))
        git(self.path, *WHOLE, "update-index", "-z", "--add", "--remove", "--stdin", stdin=names)
        return git(self.path, "write-tree")

    def _prepare(self, commit: str, steps: tuple[Command, ...], timeout: float) -> CommandResult | None:
        """Returns the step that failed, if any."""
        if commit != self._commit:
            self._commit, self._rewriting = commit, set()
        self._built, self._has_run = None, set()
        try:
            self._check_out(commit)
        except GitError as error:
            # Where the run's own commit can't be checked out, the fault is the machine's and no unit's.
            if commit == self._run.repo(self._repo).tip:
                raise
            require_room(Path(self._repo), worktrees.free_path(Path(self._repo), "any").parent)
            (log := new_log(self._run)).write_text(error.message)
            return CommandResult("git checkout", 1, one_line(error.message, 500), str(log))
        return next((ran for step in steps if fault(ran := self._run_step(step, timeout))), None)

    def _check_out(self, commit: str) -> None:
        if self.path is None:
            self.path = self.enter_context(scratch.worktree(self._run, self._repo, "verify", commit))
        else:
            git(self.path, *WHOLE, "checkout", "--quiet", "--force", "--detach", commit)
            spared = [
                f"--exclude={rule}" for pattern in self._run.plan.cache for rule in _ignore_rules(pattern)
            ]
            git(self.path, "clean", "-ffdxq", *spared)
            if (self.path / ".gitmodules").exists():
                worktrees.update_submodules(self.path)
                git(self.path, "submodule", "foreach", "--quiet", "--recursive", "git clean -ffdxq")
        copying.copy(Path(self._repo), self._copies, self.path)

    def _run_step(self, step: Command, timeout: float) -> CommandResult:
        assert self.path
        ledger = self._run.ledger
        with ledger.together():
            for unit in self._run.plan.units:
                if unit.repo == self._repo and ledger.unit(unit.label).phase == "verifying":
                    ledger.update_unit(unit.label, action=one_line(step.command))
        with worktrees.gitfile_kept(self.path):
            return run_command(self._run, step, self._repo, self.path, self._port, timeout)

    def _rewritten(self, commit: str) -> file_hashes.Hashes:
        """Tracked files that differ from the commit, staged or not."""
        assert self.path
        options = ("--raw", "--no-abbrev", "--no-renames", "--diff-filter=a", "--ignore-submodules=untracked")
        fields = git_list(self.path, "diff", "-z", *options, commit, "--")
        paths = [
            path
            for path, old, new in trees.read_changes(fields)
            if not (old and new and old.mode == new.mode and holds_blob(self.path / path, old.id))
        ]
        is_report = self._run.plan.is_report
        return {
            path: file_hashes.hash_of(self.path / path)
            for path in paths
            if not (is_report(path) or is_cache_path(path))
        }

    def _report_rewrites(self, what: str, paths: list[str]) -> None:
        warnings = self._run.ledger.state.run.warnings
        if paths and not any(warning.startswith(f"{what} rewrites") for warning in warnings):
            self._run.ledger.warn(
                f"{what} rewrites tracked files ({some(paths)}). The commit merges without that."
            )

    @cached_property
    def _port(self) -> int:
        return self.enter_context(ports.block())

    @cached_property
    def _copies(self) -> list[str]:
        return copying.files_to_copy(Path(self._repo), self._run.plan.copy)


def _hash_behind(path: Path) -> str:
    return file_hashes.hash_of(Path(os.path.realpath(path))) if path.is_symlink() else ""


def _ignore_rules(pattern: str) -> list[str]:
    """A pattern of ours in the language of .gitignore, which has no braces and more special letters."""
    return [
        "/" + os.path.normpath(rule).replace("\\", "\\\\").replace("[", "\\[")
        for rule in bracex.expand(pattern, keep_escapes=True)
    ]
