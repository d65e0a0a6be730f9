"""Takes a unit's worktree away, once all that it holds is somewhere else."""

import os
import shutil
from pathlib import Path

from abreast.git.command import git
from abreast.runner import stamps
from abreast.runner.owned import OwnedRun
from abreast.runner.records import first_names
from abreast.runner.work import saving
from abreast.runner.work.workplace import Contents, Workplace
from abreast.text import some


def clear_away(run: OwnedRun, label: str, built_in: Path | None = None) -> None:
    """The worktree stays if it holds what git cannot. `built_in` is where the same work has been built."""
    before = run.ledger.unit(label)
    contents = saving.save(run, label).contents
    if (worktree := run.ledger.unit(label).worktree) and contents:
        if unsaved := [*contents.unsaved, *Workplace(run, label, worktree).hidden_from_git(contents)]:
            run.ledger.update_unit(label, unsaved=first_names(unsaved))
            return
        kept = [path for path in contents.ignored if not _was_built(path, contents, Path(worktree), built_in)]
        if kept:
            folder = run.kept_folder(label)
            run.ledger.update_unit(label, kept=first_names([*before.kept, *kept]), kept_in=str(folder))
            for path in kept:
                _keep(Path(worktree, path), folder / path)
            run.ledger.tell("notice", f"kept its ignored files in {folder}: {some(kept)}", label)
    saving.discard_worktree(run, label)


def vacate(run: OwnedRun, label: str) -> None:
    """Leave the unit without a worktree, so that its next attempt gets a new one."""
    clear_away(run, label)
    if worktree := (record := run.ledger.unit(label)).worktree:
        git(Path(worktree), "update-ref", "--no-deref", "HEAD", "HEAD")
        saving.abandon_worktree(run, label, f"git cannot hold {some(list(record.unsaved))}")


def _was_built(path: str, contents: Contents, worktree: Path, built_in: Path | None) -> bool:
    if not built_in or not os.path.lexists(built_in / path):
        return False
    # Build output differs from run to run, but a file from setup that the agent changed is its work.
    return path not in contents.altered or stamps.stamp(built_in / path) == stamps.stamp(worktree / path)


def _keep(file: Path, target: Path) -> None:
    target.parent.mkdir(parents=True, exist_ok=True)
    while os.path.lexists(target):
        target = target.with_name(f"{target.name}~")
    shutil.move(file, target)
