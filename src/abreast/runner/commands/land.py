"""Moves a branch of the user's to a run's result."""

import os
from pathlib import Path
from typing import NamedTuple

from abreast.git import refs, trees, worktrees
from abreast.git.command import GitError, ask, git, git_list, run_git
from abreast.runner import landed, merge, messages, publishing
from abreast.runner.checks.suites import merged_units, suite_for
from abreast.runner.commands.readiness import NotLanded, ready_results
from abreast.runner.engine.owner import OwnedRun
from abreast.runner.publishing import Publisher
from abreast.runner.state.events import Landed, Noticed, Warned
from abreast.runner.state.records import RepoRecord
from abreast.text import count, one_line, some


class _Move(NamedTuple):
    repo: RepoRecord
    branch: str
    old: str | None
    new: str


def land(
    run: OwnedRun,
    *,
    into: str | None = None,
    partial: bool = False,
    unverified: bool = False,
    template: str | None = None,
) -> None:
    """Every repository is checked before any is moved."""
    repos = ready_results(run, "land", partial=partial, unverified=unverified)
    branches = {repo.repo: _target(run, repo, into) for repo in repos}
    moves = [_verified_move(run, repo, branches[repo.repo], template) for repo in repos]
    for move in moves:
        # Checked again, since verifying can take long.
        _require_no_rebase(Path(move.repo.repo), move.branch)
        _require_clear_way(move)
    for move in moves:
        _make(move)
        run.record(Landed(move.repo.repo, move.branch, move.new))
        _warn_of_returning_commits(run, move)


def _target(run: OwnedRun, repo: RepoRecord, into: str | None) -> str:
    path, branch = Path(repo.repo), run.plan.base(repo.repo).branch
    if target := into or branch:
        _require_no_rebase(path, target)
    if into:
        if into.startswith(("-", "abreast/")) or ask(path, "check-ref-format", f"refs/heads/{into}") is None:
            raise NotLanded(f"`{one_line(into)}` can't be the branch to land on. Name one of your own.")
        return into
    if not branch:
        raise NotLanded(f"The run's base in {path} was no branch. Say where to land with --into BRANCH.")
    if (current := refs.current_branch(path)) != branch:
        raise NotLanded(
            f"The run started from {branch}, but {path} is now on {current or 'no branch'}."
            f" Say where to land with --into BRANCH, such as `abreast land --into {branch}`."
        )
    return branch


def _require_no_rebase(path: Path, branch: str) -> None:
    if worktrees.is_being_rebased(path, branch):
        raise NotLanded(
            f"{branch} is being rebased, and the end of that would drop what lands now."
            " Run `git rebase --continue` or `--abort`, then land again."
        )


def _verified_move(run: OwnedRun, repo: RepoRecord, branch: str, template: str | None) -> _Move:
    path, publisher = Path(repo.repo), Publisher(run.state, repo.repo, template)
    old = refs.tip(path, branch)
    result = _published(run, repo, publisher, old) if publisher.applies_to_land else repo.tip
    if old and refs.is_ancestor(path, result, old):
        return _Move(repo, branch, old, old)
    has_moved = old is not None and not refs.is_ancestor(path, old, result)
    if repo.checked and not has_moved:
        return _Move(repo, branch, old, result)
    with run.working():
        new, beside = result, run.plan.base(repo.repo).commit
        if old and has_moved:
            run.record(Noticed(f"{branch} has moved, so the result is merged with it and verified again"))
            new, beside = _merge(run, repo, result, branch, old), old
        suite = suite_for(run.plan, merged_units(run.state, repo.repo))
        if failure := run.verifier(repo.repo).verify(new, suite, beside=beside).failure:
            what = f"Merged with {branch} as it is now" if has_moved else "On the result"
            raise NotLanded(f"{what}, {failure.why} (log: {failure.log}). {_by_hand(repo)}")
    if old and has_moved and publisher.applies_to_land:
        new = publisher.commit(new, old, "merge")
        run.record(publisher.event)
    return _Move(repo, branch, old, new)


def _published(run: OwnedRun, repo: RepoRecord, publisher: Publisher, old: str | None) -> str:
    """The result, reworded and signed. Commits that the branch has already, reworded or not, are kept."""
    onto, commits = (
        run.plan.base(repo.repo).commit or "",
        list(publishing.merges(run.state, repo.repo).items()),
    )
    while old and commits and refs.is_ancestor(Path(repo.repo), commits[0][0], old):
        onto = commits.pop(0)[0]
    if old:
        publisher.reuse(old)
    result = publisher.chain(commits, onto)
    run.record(publisher.event)
    return result


def _merge(run: OwnedRun, repo: RepoRecord, result: str, branch: str, old: str) -> str:
    path = Path(repo.repo)
    if not (base := ask(path, "merge-base", old, result)):
        raise NotLanded(f"{branch} has no history in common with the run. Name another branch with --into.")
    base = landed.merge_base(run.state, repo.repo, base, old)
    tree, conflicts = merge.around_regenerated(run.plan, path, base, old, result)
    if conflicts:
        raise NotLanded(
            f"{branch} has moved, and conflicts with the result in {some(conflicts)}. {_by_hand(repo)}"
        )
    message = f"Merge {repo.branch} into {branch}\n\n{messages.RUN_TRAILER}: {run.id}\n"
    plan, parents = run.plan, [old, result]
    made = merge.commit_regenerated(
        plan, run.executor, repo.repo, tree, parents, message, plan.limits.timeout
    )
    if not isinstance(made, str):
        raise NotLanded(f"Merged with {branch}, {made.why} (log: {made.log}). {_by_hand(repo)}")
    return made


def _warn_of_returning_commits(run: OwnedRun, move: _Move) -> None:
    base = run.plan.base(move.repo.repo)
    if move.branch != base.branch or not (move.old and base.commit) or move.old in (base.commit, move.new):
        return
    if dropped := trees.commits_between(Path(base.repo), move.old, base.commit):
        warning = (
            f"The result was built on {count(len(dropped), 'commit')} that {move.branch} has dropped or"
            f" rewritten since, and brought that back: {some([commit[:10] for commit in dropped])}."
            f" Before landing, {move.branch} was at {move.old[:10]}."
        )
        run.record(Warned(warning))


def _by_hand(repo: RepoRecord) -> str:
    return (
        f"Nothing was landed. The result is on {repo.branch}: `git merge {repo.branch}` lets you settle it."
    )


def _require_clear_way(move: _Move) -> None:
    path = Path(move.repo.repo)
    checkout = worktrees.checked_out(path).get(move.branch)
    if not (checkout and move.old):
        return
    changes = trees.changes(path, move.old, move.new)
    _require_no_submodule_in_the_way(checkout, changes)
    if in_the_way := _uncommitted_among(checkout, changes):
        raise NotLanded(
            f"Uncommitted files in {checkout} are in the way: {some(in_the_way, 10)}."
            " Commit or move them, then land again. Nothing was changed."
        )


def _uncommitted_among(checkout: Path, changes: list[trees.Change]) -> list[str]:
    changed = {change.path for change in changes}
    folders = {str(folder) for name in changed for folder in Path(name).parents}
    dirty = [
        entry[3:] for entry in git_list(checkout, "status", "--porcelain", "-z", "--no-renames", "-uall")
    ]
    # Ignored files are in no status.
    added = (checkout / change.path for change in changes if not change.old)
    dirty += [str(file.relative_to(checkout)) for file in added if file.is_file() or file.is_symlink()]
    return [
        name
        for name in dict.fromkeys(dirty)
        if name in changed or name in folders or changed.intersection(map(str, Path(name).parents))
    ]


def _require_no_submodule_in_the_way(checkout: Path, changes: list[trees.Change]) -> None:
    """To put a file there, git deletes a submodule's folder, with its ignored files and any `.git` in it."""
    files = {change.path for change in changes if change.new and change.new.mode != trees.SUBMODULE}
    for path, old, _ in changes:
        is_replaced = files.intersection([path, *map(str, Path(path).parents)])
        folder = checkout / path
        if old and old.mode == trees.SUBMODULE and is_replaced and folder.is_dir() and os.listdir(folder):
            raise NotLanded(
                f"The result puts a file where the submodule {folder} is, which would delete all that is in"
                " it. Move what is in that folder elsewhere, then land again. Nothing was changed."
            )


def _make(move: _Move) -> None:
    path = Path(move.repo.repo)
    if move.new == move.old:
        return
    checkout = worktrees.checked_out(path).get(move.branch)
    if refs.tip(path, move.branch) != move.old:
        raise NotLanded(f"{move.branch} moved while the result was being verified. Land again.")
    if not (checkout and move.old):
        refs.move(path, move.branch, to=move.new, expected=move.old, hooks=True)
        return
    # Inside the checkout, since moving the branch from outside would show there as a staged reversal.
    options = (
        "--ff-only",
        "--no-autostash",
        "--no-overwrite-ignore",
        "--no-verify-signatures",
        "--no-squash",
    )
    try:
        git(checkout, "merge", "--quiet", *options, move.new, hooks=True)
    except GitError as error:
        if (found := refs.tip(path, move.branch)) == move.new:
            return  # Only a hook that runs afterwards has hung.
        # Git changes the files first, and leaves them so if the branch then can't be moved.
        why = f"{error.message} Nothing landed in {path}; the result is on {move.repo.branch}."
        if found == move.old:
            run_git(checkout, "read-tree", "-m", "-u", move.new, move.old)
            # That can't undo a checkout that ended halfway. The person may have edited these since.
            if left := _uncommitted_among(checkout, trees.changes(path, move.old, move.new)):
                why += (
                    f" Git may have changed only some of the files: {some(left, 10)}. That is not verified,"
                    " so don't commit it. Put it aside with `git stash -u`, then land again."
                )
        raise NotLanded(why) from None
