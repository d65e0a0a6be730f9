"""Notices what changed outside a run's worktrees. Nothing is undone: the user may be typing."""

import json
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from abreast.checkout import ignored
from abreast.files import write_json
from abreast.git import refs, worktrees
from abreast.git.command import GitError
from abreast.plan.model import Base
from abreast.runner.engine.owner import OwnedRun
from abreast.runner.execution import file_hashes
from abreast.runner.execution.isolation import support
from abreast.runner.state.events import Warned
from abreast.text import some


class _Snapshot(NamedTuple):
    head: str | None
    branch_tip: str | None
    files: file_hashes.Hashes


def snapshot(run: OwnedRun) -> None:
    """A killed runner's snapshot is kept, so that what happened before the crash is reported too."""
    if not (file := _file(run)).exists():
        write_json(file, {base.repo: _snapshot_of(run, base) for base in run.plan.bases if base.commit})
    # A `run` unit may have to go outside the sandbox.
    if run.state.run.sandbox == "off" or not support().program or any(unit.run for unit in run.plan.units):
        snapshot_ignored(run)


def snapshot_ignored(run: OwnedRun) -> None:
    """Before anything runs outside the sandbox. This looks at every file of node_modules and the like."""
    if not (file := _ignored_file(run)).exists():
        repos = (repo for repo in run.state.repos if not _works_in_place(run, repo))
        write_json(file, {repo: _ignored_files(Path(repo)) for repo in repos})


def report(run: OwnedRun) -> None:
    """Warn of all that differs from the snapshot, if there is one."""
    if (file := _file(run)).exists():
        for repo, stored in json.loads(file.read_text()).items():
            before = _Snapshot(
                *(part for part in stored if not isinstance(part, list))
            )  # 0.1.0 listed the stash.
            run.record(*map(Warned, _differences(run, run.plan.base(repo), before)))
        file.unlink()
    if (file := _ignored_file(run)).exists():
        for repo, files in json.loads(file.read_text()).items():
            if changed := ignored.changed(files, _ignored_files(Path(repo))):
                run.record(
                    Warned(
                        f"Ignored files in your checkout {repo} changed during the run: {some(changed, 8)}."
                    )
                )
        file.unlink()


def _differences(run: OwnedRun, base: Base, before: _Snapshot) -> Iterator[str]:
    now = _snapshot_of(run, base, since=before.head)
    if changed := file_hashes.differing(before.files, now.files):
        yield f"Your checkout {base.repo} changed during the run: {some(changed, 8)}. That has not merged."
    if now.branch_tip != before.branch_tip:
        cause = _likely_cause(run, base.repo, now.branch_tip)
        yield f"{base.branch} moved during the run{cause}. What is new on it is not verified."


def _likely_cause(run: OwnedRun, repo: str, commit: str | None) -> str:
    for unit in run.plan.units:
        work = run.state.units[unit.label].changeset.work
        if unit.repo == repo and commit and work and refs.is_ancestor(Path(repo), commit, work):
            return f", to a commit on the branch of {unit.label}"
    return ""


def _snapshot_of(run: OwnedRun, base: Base, since: str | None = None) -> _Snapshot:
    """The files are those that differ from the commit `since`, or else from the checkout's own."""
    repo = Path(base.repo)
    head, tip = refs.commits(repo, "HEAD", f"refs/heads/{base.branch or ''}")
    start = since or head
    files = _files(repo, start, head) if start and not _works_in_place(run, base.repo) else {}
    return _Snapshot(head, tip, files)


def _works_in_place(run: OwnedRun, repo: str) -> bool:
    return any(unit.in_place and unit.repo == repo for unit in run.plan.units)


def _files(repo: Path, since: str, head: str | None) -> file_hashes.Hashes:
    try:
        files = file_hashes.of_checkout(repo, since, head or "HEAD")
    except GitError:
        return {"(git can't read it)": ""}
    ours = worktrees.root(repo)
    return {path: digest for path, digest in files.items() if not (repo / path).is_relative_to(ours)}


def _ignored_files(repo: Path) -> file_hashes.Hashes:
    try:
        return ignored.look(repo, without=worktrees.root(repo))
    except GitError:
        return {}


def _file(run: OwnedRun) -> Path:
    return run.folder / "surroundings.json"


def _ignored_file(run: OwnedRun) -> Path:
    return run.folder / "ignored.json"
