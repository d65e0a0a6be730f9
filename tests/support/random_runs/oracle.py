"""Judges both promises from git, the files on disk and the gates. It never asks abreast or its store."""

import os
import subprocess
import tempfile
from fnmatch import fnmatch
from pathlib import Path

from support.random_runs.scenario import GATE, HIDDEN_TEST, REVIEW_RULE, TESTS
from support.repos import write_files


class Violation(AssertionError):
    pass


class UnverifiedWork(Violation):
    pass


class LostWork(Violation):
    pass


class Oracle:
    def __init__(self, project, scenario):
        self._project, self._scenario = project, scenario
        self._results, self._sound, self._cleaned_away = set(), set(), set()
        self.lost_disks = []
        """The homes of killed workers. What they could no longer send must still be there."""

    def check(self):
        """While nothing runs."""
        self._results |= self._moves_of_results()
        for commit in self._results | self._moves_of("main"):
            self._require_sound(commit)
        if unseen := self._project.git("rev-list", "--grep=^Abreast-Unit", "main", "--not", *self._results):
            raise UnverifiedWork(f"These reached main by no run's branch: {unseen}")
        self._require_only_own_changes()
        if missing := self._missing_tokens():
            raise LostWork(f"These lines are nowhere: {sorted(missing)}")

    def check_after_clean(self):
        """A landed unit's history goes with its branch: earlier attempts, and what it threw away itself."""
        landed = {path.split("/")[1] for path in self._project.files("main") if fnmatch(path, "src/*/try*")}
        for token in self._missing_tokens():
            _, label, number, path = token.split()
            is_history = path.startswith("gone-") or int(number) < len(self._project.roles(label))
            # Ignored files are kept apart from that history.
            if label in landed and is_history and not path.endswith(".out"):
                self._cleaned_away.add(token)
        self.check()

    def _moves_of_results(self):
        """Each commit to which abreast has ever moved the run's branch."""
        branches = self._project.git("branch", "--list", "abreast/*", "--format=%(refname:short)").split()
        return set().union(*(self._moves_of(name, " abreast") for name in branches if _is_result(name)))

    def _moves_of(self, branch, ending=""):
        moves = self._project.git("reflog", "--format=%H %gs", branch).splitlines()
        commits = {move.split()[0] for move in moves if move.endswith(ending)}
        return commits - set(self._project.git("rev-list", self._scenario.base).split())

    def _require_sound(self, commit):
        """By the tests as they were at the start, whatever has become of them."""
        if commit in self._sound:
            return
        with tempfile.TemporaryDirectory() as folder:
            unpack = f'git -C "{self._project.repo}" archive {commit} | tar -x'
            subprocess.run(unpack, shell=True, cwd=folder, check=True)
            write_files(Path(folder), TESTS)
            for gate in (GATE, HIDDEN_TEST, REVIEW_RULE, "! grep -rqs '^<<<<<<<' src"):
                if subprocess.run(
                    gate, shell=True, cwd=folder, env=os.environ | {"NOTES": folder}
                ).returncode:
                    raise UnverifiedWork(f"{commit} fails `{gate}`")
        self._require_one_winner(commit)
        self._sound.add(commit)

    def _require_one_winner(self, commit):
        folders = {path.split("/")[1] for path in self._project.files(commit) if fnmatch(path, "src/*.?/*")}
        if len({folder.split(".")[0] for folder in folders}) < len(folders):
            raise UnverifiedWork(f"{commit} has several candidates of one unit: {sorted(folders)}")

    def _require_only_own_changes(self):
        """A unit's commit changes only what is in its scope, and only what that unit meant to change."""
        git, touched = self._project.git, set(self._project.note("touched").splitlines())
        format = "--format=%H %(trailers:key=Abreast-Unit,valueonly,separator=%x2C)"
        for line in git("log", format, "main", *self._results, f"^{self._scenario.base}").splitlines():
            commit, _, label = line.strip().partition(" ")
            changed = git("show", "--name-only", "--no-renames", "--format=", commit).split() if label else []
            for path in changed:
                globs = [glob + below for glob in self._scenario.scope_of(label) for below in ("", "/*")]
                if f"{label} {path}" not in touched or not any(fnmatch(path, glob) for glob in globs):
                    raise UnverifiedWork(f"{commit} of {label} changes {path}")

    def _missing_tokens(self):
        project = self._project
        found = project.git("log", "--branches", "--tags", "--patch", "-m", "--format=")
        places = [
            project.root / ".worktrees",
            *project.repo.glob(".git/abreast/runs/*/kept"),
            *self.lost_disks,
        ]
        found += _output("grep", "-rhs", "^token ", "--exclude-dir=.git", *places, project.repo / "src")
        for disk in self.lost_disks:
            for objects in disk.rglob("objects"):
                found += _output(
                    "git", "--git-dir", objects.parent, "cat-file", "--batch", "--batch-all-objects"
                )
        tokens = project.note("tokens").splitlines()
        return {token for token in tokens if f"{token}\n" not in f"{found}\n"} - self._cleaned_away


def _is_result(branch):
    """`abreast/RUN`, and not `abreast/RUN-LABEL` or what was set aside."""
    return branch.count("-") == 2 and "+" not in branch


def _output(*command):
    return subprocess.run(command, capture_output=True).stdout.decode(errors="replace")
