"""Finds out what has become of a run's pull requests."""

from contextlib import suppress
from pathlib import Path

from msgspec.structs import replace

from abreast import forge
from abreast.git import refs, remotes
from abreast.git.command import GitError
from abreast.runner.engine.owner import OwnedRun
from abreast.runner.state.events import PullChanged


def remotes_of(run: OwnedRun, repo: str) -> remotes.Remotes:
    return remotes.of_branch(Path(repo), run.plan.base(repo).branch)


def refresh(run: OwnedRun, repo: str) -> dict[str, str]:
    """Records which are merged. Returns the tips of their target branches, each with the branch's name."""
    path, pulls = Path(repo), [pull for pull in run.state.repos[repo].pulls.values() if pull.head]
    if not pulls:
        return {}
    where = remotes_of(run, repo)
    asked = [pull for pull in pulls if pull.url and not pull.merged_into]
    host = forge.connect(path, where) if asked else None
    for pull in asked:
        if host and (found := host.find(pull.branch)) and found.state == "merged":
            if refs.commits(path, found.head_commit) == [None]:
                with suppress(GitError):  # Its branch may be gone. The contents still tell.
                    remotes.fetch(path, where.upstream, [found.head_commit])
            # Otherwise someone has rewritten the branch, or it was merged before the last push.
            if refs.is_ancestor(path, pull.head, found.head_commit):
                run.record(PullChanged(repo, replace(pull, merged_into=found.base)))
    tips = remotes.tips(path, where.upstream, sorted({pull.into for pull in pulls}))
    return {commit: branch for branch, commit in tips.items()}
