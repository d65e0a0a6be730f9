"""Pushes a run's result, and opens or updates its pull requests. Each step is safe to repeat."""

from itertools import count
from pathlib import Path
from typing import NamedTuple

from msgspec.structs import replace

from abreast import forge
from abreast.git import refs, remotes, trees
from abreast.git.command import GitError, git
from abreast.pulls import description, target
from abreast.pulls.splitting import Part, Splitter
from abreast.runner import landed, messages, publishing
from abreast.runner.commands import upstream
from abreast.runner.commands.readiness import NotLanded, ready_results
from abreast.runner.engine.owner import OwnedRun
from abreast.runner.execution.executor import Stopped
from abreast.runner.state.events import Noticed, PullChanged
from abreast.runner.state.records import PullRecord


class Options(NamedTuple):
    each: bool = False
    draft: bool = False
    push_only: bool = False
    into: str | None = None
    partial: bool = False
    unverified: bool = False
    template: str | None = None


class _Push(NamedTuple):
    pull: PullRecord
    """As it will be once pushed."""
    remote_tip: str | None
    """Where its branch is on the remote now."""
    below: str | None
    """The branch that it is stacked on."""


def push_result(run: OwnedRun, options: Options) -> None:
    """Every repository is checked, and every commit is made, before anything is pushed."""
    repos = ready_results(run, "push", partial=options.partial, unverified=options.unverified)
    for repo in run.state.repos.values():
        if repo not in repos:
            run.record(*map(Noticed, map(_to_close, filter(_may_be_open, repo.pulls.values()))))
    if not repos:
        raise NotLanded(f"Run {run.id} has merged no change, so there is nothing to push.")
    destinations = [Destination(run, repo.repo, options) for repo in repos]
    with run.working():
        prepared = [(destination, destination.prepare()) for destination in destinations]
    for destination, pushes in prepared:
        for push in pushes:
            if run.should_stop():
                raise Stopped
            destination.send(push)


def _may_be_open(pull: PullRecord) -> bool:
    return bool(pull.head and not pull.merged_into)


def _to_close(pull: PullRecord) -> str:
    return f"{pull.url or pull.branch} is no longer part of the result, so close it"


class Destination:
    """One repository's remote and forge. Making one checks that they can take the run's work."""

    def __init__(self, run: OwnedRun, repo: str, options: Options) -> None:
        self._run, self._repo, self._path, self._options = run, repo, Path(repo), options
        self._remotes = upstream.remotes_of(run, repo)
        self._forge = None if options.push_only else target.logged_in(self._path, self._remotes)
        self._base = run.plan.base(repo)
        earlier = next((pull.into for pull in reversed(self._pulls.values()) if pull.head), None)
        self._into = options.into or earlier or target.default_branch(self._base)
        self._target = target.tip_containing_base(self._base, self._remotes.upstream, self._into)

    @property
    def _pulls(self) -> dict[str, PullRecord]:
        return self._run.state.repos[self._repo].pulls

    def prepare(self) -> list[_Push]:
        """Pushes nothing."""
        run, options = self._run, self._options
        splitter = Splitter(run, self._repo, self._target, self._landed(), unverified=options.unverified)
        is_each = options.each or any(pull.unit and pull.head for pull in self._pulls.values())
        parts = splitter.each() if is_each else splitter.whole()
        pulls = {part.unit: self._pull_for(part) for part in parts}
        branches = [pull.branch for pull in pulls.values()]
        remote_tips = remotes.tips(self._path, self._remotes.push, branches, as_pushed_to=True)
        publisher = publishing.Publisher(run.state, self._repo, options.template)
        pushes: dict[str | None, _Push] = {}
        for part in parts:
            pull, below = pulls[part.unit], pushes[part.below].pull if part.below else None
            tip = remote_tips.get(pull.branch)
            if tip and (pull.is_signed, pull.template) == (publisher.signs, publisher.template):
                publisher.reuse(tip)
            start = below.head if below else part.start
            pull = replace(
                pull,
                into=self._into,
                commits=tuple(part.commits),
                start=start,
                head=self._published(publisher, part, start),
                is_signed=publisher.signs,
                template=publisher.template,
            )
            if tip and tip not in pull.sent:
                # First, so that it is known again once the person has merged it by hand.
                run.record(publisher.event)
                self._require_joined(pull, tip)
            pushes[part.unit] = _Push(pull, tip, below.branch if below else None)
        run.record(publisher.event, *map(Noticed, self._notices(parts, set(branches))))
        for pull in list(self._pulls.values()):
            if is_each and parts and not (pull.unit or pull.merged_into):
                # --each replaces this one. With its commits, it would count as merged once the new ones are.
                self._record(replace(pull, commits=()))
        return list(pushes.values())

    def _landed(self) -> set[str]:
        """The run's commits that need no pull request any more."""
        if not any(pull.head for pull in self._pulls.values()):
            return landed.landed_commits(self._run.state, self._repo, [self._target])
        upstream.refresh(self._run, self._repo)
        # Read again, so that it has every merge that the forge has just reported.
        self._target = target.tip_containing_base(self._base, self._remotes.upstream, self._into)
        commits = landed.landed_commits(self._run.state, self._repo, [self._target], self._into)
        pending = publishing.merges(self._run.state, self._repo).keys() - commits
        for pull in self._pulls.values():
            if pull.commits and not pull.merged_into and commits.issuperset(pull.commits):
                self._record(replace(pull, merged_into=self._into))
            elif not pull.url and pull.merged_into == self._into and pending.intersection(pull.commits):
                self._record(replace(pull, merged_into=None))  # A force-push has undone that.
        return commits

    def _pull_for(self, part: Part) -> PullRecord:
        """Work that follows a merged pull request gets a new one."""
        branch = stem = f"abreast/pr/{self._run.id}" + (f"-{part.unit}" if part.unit else "")
        numbers = count(2)
        while pull := self._pulls.get(branch):
            found = self._find(branch)
            is_merged = pull.merged_into or (found and found.state == "merged")
            # Into the branch below, it reaches the target only as long as that has yet to be merged.
            reaches_target = pull.into == self._into and (part.below or pull.merged_into in (None, pull.into))
            if not is_merged or (reaches_target and part.commits.keys() <= set(pull.commits)):
                return pull
            branch = f"{stem}--{next(numbers)}"
        return PullRecord(branch=branch, unit=part.unit, into=self._into)

    def _find(self, branch: str) -> forge.PullRequest | None:
        return self._forge.find(branch) if self._forge else None

    def _published(self, publisher: publishing.Publisher, part: Part, start: str) -> str:
        if part.unit is None:
            return publisher.chain([(part.replayed[c], label) for c, label in part.commits.items()], start)
        own = [publishing.message_of(self._path, commit) for commit in part.commits]
        merged = [p for commit in part.commits for p in trees.parents_of(self._path, commit)[1:]]
        return publisher.commit(part.verified, start, part.unit, messages.combined(part.unit, own), merged)

    def _require_joined(self, pull: PullRecord, tip: str) -> None:
        """Someone else has moved its branch to `tip`. That must build on the work as it is now."""
        path, head, earlier = self._path, pull.head, self._pulls.get(pull.branch, pull)
        ours = (c for c in (*pull.sent, earlier.head) if c and refs.is_ancestor(path, c, tip))
        # What a drop or --each has replaced. A plain merge would keep all that was taken out of it.
        replaced = [commit for commit in ours if not refs.is_ancestor(path, commit, head)][-1:]
        if replaced:
            is_joined = head in git(path, "rev-list", "--parents", f"{replaced[0]}..{tip}").split()
        else:
            is_joined = refs.is_ancestor(path, head, tip)
        if not is_joined:
            remote, joined = self._remotes.push, f"joined-{head[:7]}"
            steps = [
                f"git switch -c {joined} {head[:10]}",
                *(f"git merge -s ours {commit[:10]}" for commit in replaced),
                f"git merge {tip[:10]}",
                f"git push {remote} {joined}:{pull.branch}",
            ]
            raise NotLanded(
                f"Someone else has pushed to {pull.branch} on {remote}, so nothing was pushed over that. The"
                f" new, verified commit is {head[:10]}. To merge the two by hand: {' && '.join(steps)}"
            )

    def _notices(self, parts: list[Part], branches: set[str]) -> list[str]:
        notices = [] if parts else [f"all the work in {self._repo} is in {self._into} already"]
        if any(part.start != self._target for part in parts):
            notices.append(
                f"{self._remotes.upstream}/{self._into} has new commits. The work was verified on the run's"
                " base, and not with those"
            )
        for pull in self._pulls.values():
            is_obsolete = _may_be_open(pull) and pull.branch not in branches
            if is_obsolete and (not (found := self._find(pull.branch)) or found.state == "open"):
                notices.append(_to_close(pull))
        return notices

    def send(self, push: _Push) -> None:
        pull = push.pull
        existing = self._find(pull.branch)
        if existing and existing.state != "open":
            self._say(pull, f"{existing.url} is {existing.state}, so it is left as it is")
            return
        if push.remote_tip != pull.head and (push.remote_tip is None or push.remote_tip in pull.sent):
            pull = self._push(pull, push.remote_tip)
            self._say(pull, f"pushed {pull.head[:10]} to {pull.branch} on {self._remotes.push}")
        elif push.remote_tip != pull.head:
            self._say(
                pull, f"{pull.branch} has other people's commits on top, which abreast has not verified"
            )
        self._record(pull)
        if self._forge:
            self._open_or_update(self._forge, pull, self._pulls[push.below] if push.below else None, existing)

    def _push(self, pull: PullRecord, remote_tip: str | None) -> PullRecord:
        sent = tuple(dict.fromkeys([*pull.sent, pull.head]))
        before = self._pulls.get(pull.branch) or replace(pull, commits=(), start="", head="")
        # Before the push, so that after a crash this commit is not mistaken for someone else's.
        self._record(replace(before, sent=sent, is_signed=pull.is_signed, template=pull.template))
        try:
            remotes.push(self._path, self._remotes.push, pull.branch, pull.head, expected=remote_tip)
        except GitError as error:
            self._record(replace(before, sent=sent))
            said = [error.message, "Fix that, and run `abreast pr` again."]
            if isinstance(error, remotes.PushRefused):
                said.append(publishing.HOW_TO_REWORD)
                said += [] if pull.is_signed else ["To sign them, set commit.gpgSign in your git config."]
            raise NotLanded(" ".join(said)) from None
        return replace(pull, sent=sent)

    def _open_or_update(
        self,
        host: forge.Forge,
        pull: PullRecord,
        below: PullRecord | None,
        existing: forge.PullRequest | None,
    ) -> None:
        # The base of a pull request can't be in a fork.
        base = below.branch if below and self._remotes.push == self._remotes.upstream else self._into
        body = description.body(self._run.state, self._repo, pull, below, existing.body if existing else "")
        if not existing:
            title = description.title(self._run.state, self._repo, pull)
            existing = host.open(pull.branch, base=base, title=title, body=body, draft=self._options.draft)
            verb = "opened"
        elif (existing.base, existing.body) != (base, body):
            host.update(existing, base=base, body=body)
            verb = "updated"
        else:
            verb = "up to date:"
        self._record(replace(pull, number=existing.number, url=existing.url))
        self._say(pull, f"{verb} {existing.url}")

    def _say(self, pull: PullRecord, news: str) -> None:
        self._run.record(Noticed(news, pull.unit or ""))

    def _record(self, pull: PullRecord) -> None:
        self._run.record(PullChanged(self._repo, pull))
