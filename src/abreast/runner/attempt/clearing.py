"""Takes a unit's worktree away, once all that it holds is somewhere else."""

import os
import shutil
from pathlib import Path

from abreast.git.command import git
from abreast.runner.attempt import saving
from abreast.runner.engine.owner import OwnedRun
from abreast.runner.execution import file_hashes
from abreast.runner.state.records import first_names
from abreast.text import some


def clear_away(run: OwnedRun, label: str, built_in: Path | None = None) -> None:
    """The worktree stays if it holds what git cannot. `built_in` is where the same work has been built."""
    before = run.ledger.unit(label)
    contents, _, held = saving.save(run, label)
    if (worktree := run.ledger.unit(label).worktree) and contents:
        if held:
            saving.take_branch_back(run, label)
        hidden = saving.workplace(run, label, worktree).hidden_from_git(contents)
        if unsaved := [*contents.unsaved, *hidden]:
            run.ledger.update_unit(label, unsaved=first_names(unsaved))
            return
        kept = [path for path in contents.ignored if not _was_built(path, Path(worktree), built_in)]
        if kept:
            folder, names = run.kept_folder(label), contents.in_short(kept)
            run.ledger.update_unit(label, kept=first_names([*before.kept, *names]), kept_in=str(folder))
            for path in kept:
                _keep(Path(worktree, path), folder / path)
            run.ledger.tell("notice", f"kept its ignored files in {folder}: {some(names)}", label)
    saving.discard_worktree(run, label)


def vacate(run: OwnedRun, label: str) -> None:
    """Leave the unit without a worktree, so that its next attempt gets a new one."""
    clear_away(run, label)
    if worktree := (record := run.ledger.unit(label)).worktree:
        git(Path(worktree), "update-ref", "--no-deref", "HEAD", "HEAD")
        saving.abandon_worktree(run, label, f"git cannot hold {some(list(record.unsaved))}")


def _was_built(path: str, worktree: Path, built_in: Path | None) -> bool:
    """Whether the build or a gate made the very same file. One of the same name proves nothing."""
    if not built_in or not os.path.lexists(built_in / path):
        return False
    return file_hashes.hash_of(built_in / path) == file_hashes.hash_of(worktree / path)


def _keep(file: Path, target: Path) -> None:
    target.parent.mkdir(parents=True, exist_ok=True)
    while os.path.lexists(target):
        target = target.with_name(f"{target.name}~")
    shutil.move(file, target)
