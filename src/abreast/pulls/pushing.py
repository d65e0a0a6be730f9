"""Pushes a run's result, and opens or updates its pull requests. Each step is safe to repeat."""

import shlex
from collections.abc import Callable
from itertools import count
from pathlib import Path
from typing import NamedTuple

from msgspec.structs import replace

from abreast import forge, text
from abreast.errors import AbreastError, InvalidInput
from abreast.git import refs, remotes, trees
from abreast.git.command import GitError
from abreast.plan.model import Base, Plan
from abreast.pulls import description
from abreast.pulls.proposals import Proposal, Proposer
from abreast.runner import landed, messages, publishing
from abreast.runner.commands import upstream
from abreast.runner.commands.land import NotLanded, fit_to_leave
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
    found: str | None
    """Where its branch is on the remote."""
    below: str | None
    """The branch that it is stacked on."""


def publish(run: OwnedRun, options: Options) -> None:
    """Every repository is checked, and every commit is made, before anything is pushed."""
    repos = fit_to_leave(run, "push", partial=options.partial, unverified=options.unverified)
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


def preflight(plan: Plan, into: str | None) -> None:
    """Before a run that is to end in pull requests: what would refuse them then, whatever its work."""
    try:
        for base in (base for base in plan.bases if base.commit and plan.writers(base.repo)):
            own_gates = any(unit.gates or unit.proves for unit in plan.writers(base.repo))
            if not (plan.settings(base.repo).gates or own_gates):
                raise InvalidInput(
                    f"{base.repo} has no gates, and --pr pushes only verified work. Give one with"
                    " --gate CMD or the key `gates`, or let `abreast init` propose some."
                )
            where = remotes.of_branch(Path(base.repo), base.branch)
            _logged_in(Path(base.repo), where)
            _tip_with_base(base, where.upstream, into or _usual_target(base))
    except AbreastError as error:
        raise InvalidInput(f"Nothing was started, since --pr would fail. {error.message}") from None


def _logged_in(repo: Path, where: remotes.Remotes) -> forge.Forge:
    try:
        host = forge.connect(repo, where)
        host.require_login()
    except forge.ForgeError as error:
        way_out = "To push without a pull request, use `abreast pr --push-only`."
        raise forge.ForgeError(f"{error.message}\n{way_out}") from None
    return host


def _usual_target(base: Base) -> str:
    if not base.branch:
        raise NotLanded(f"The run's base in {base.repo} is no local branch. Name one with --into BRANCH.")
    return remotes.upstream_name(Path(base.repo), base.branch)


def _tip_with_base(base: Base, remote: str, into: str) -> str:
    """Or the pull request would publish commits of the user's that they have kept to themselves."""
    assert base.commit
    path = Path(base.repo)
    push = shlex.join(["git", "push", remote, f"{base.commit[:10]}:refs/heads/{into}"])
    if not (target := remotes.tips(path, remote, [into]).get(into)):
        raise NotLanded(f"{remote} has no branch {into}. Name one with --into BRANCH, or push it: {push}")
    if unpushed := trees.commits_between(path, target, base.commit):
        raise NotLanded(
            f"The run's base has {text.count(len(unpushed), 'commit')} that {remote}/{into} lacks,"
            f" which a pull request would publish: {text.some([commit[:10] for commit in unpushed])}."
            f" Push it first ({push}), or name a branch that has it with --into BRANCH."
        )
    return target


class Destination:
    """One repository's remote and forge. Making one checks that they can take the run's work."""

    def __init__(self, run: OwnedRun, repo: str, options: Options) -> None:
        self._run, self._repo, self._path, self._options = run, repo, Path(repo), options
        self._remotes = upstream.remotes_of(run, repo)
        self._forge = None if options.push_only else _logged_in(self._path, self._remotes)
        self._base = run.plan.base(repo)
        earlier = next((pull.into for pull in reversed(self._pulls.values()) if pull.head), None)
        self._into = options.into or earlier or _usual_target(self._base)
        self._target = _tip_with_base(self._base, self._remotes.upstream, self._into)

    @property
    def _pulls(self) -> dict[str, PullRecord]:
        return self._run.state.repos[self._repo].pulls

    def prepare(self) -> list[_Push]:
        """Pushes nothing."""
        run, options = self._run, self._options
        proposer = Proposer(run, self._repo, self._target, self._landed(), unverified=options.unverified)
        is_each = options.each or any(pull.unit and pull.head for pull in self._pulls.values())
        proposals = proposer.each() if is_each else proposer.whole()
        pulls = {proposal.unit: self._pull_for(proposal) for proposal in proposals}
        branches = [pull.branch for pull in pulls.values()]
        found = remotes.tips(self._path, self._remotes.push, branches, as_pushed_to=True)
        publisher = publishing.Publisher(run.state, self._repo, options.template)
        pushes: dict[str | None, _Push] = {}
        for proposal in proposals:
            pull, below = pulls[proposal.unit], pushes[proposal.below].pull if proposal.below else None
            if (tip := found.get(pull.branch)) and (pull.is_signed, pull.template) == (
                publisher.signs,
                publisher.template,
            ):
                publisher.reuse(tip)
            start = below.head if below else proposal.start
            pull = replace(
                pull,
                into=self._into,
                commits=tuple(proposal.commits),
                start=start,
                head=self._published(publisher, proposal, start),
                is_signed=publisher.signs,
                template=publisher.template,
            )
            self._require_no_other_commits(pull, tip)
            pushes[proposal.unit] = _Push(pull, tip, below.branch if below else None)
        run.record(publisher.event, *map(Noticed, self._remarks(proposals, set(branches))))
        for pull in list(self._pulls.values()):
            if is_each and proposals and not (pull.unit or pull.merged_into):
                # Or it would pass for merged, once those that replace it are.
                self._record(replace(pull, commits=()))
        return list(pushes.values())

    def _landed(self) -> set[str]:
        """The run's commits that need no pull request any more."""
        if not any(pull.head for pull in self._pulls.values()):
            return landed.landed_commits(self._run.state, self._repo, [self._target])
        upstream.refresh(self._run, self._repo)
        # Now it has all that was merged.
        self._target = _tip_with_base(self._base, self._remotes.upstream, self._into)
        commits = landed.landed_commits(self._run.state, self._repo, [self._target])
        for pull in self._pulls.values():
            if pull.commits and not pull.merged_into and commits.issuperset(pull.commits):
                self._record(replace(pull, merged_into=self._into))
        return commits

    def _pull_for(self, proposal: Proposal) -> PullRecord:
        """Work that follows a merged pull request gets a new one."""
        branch = stem = f"abreast/pr/{self._run.id}" + (f"-{proposal.unit}" if proposal.unit else "")
        numbers = count(2)
        while pull := self._pulls.get(branch):
            found = self._find(branch)
            is_merged = pull.merged_into or (found and found.state == "merged")
            if not is_merged or proposal.commits.keys() <= set(pull.commits):
                return pull
            branch = f"{stem}--{next(numbers)}"
        return PullRecord(branch=branch, unit=proposal.unit, into=self._into)

    def _find(self, branch: str) -> forge.PullRequest | None:
        return self._forge.find(branch) if self._forge else None

    def _published(self, publisher: publishing.Publisher, proposal: Proposal, start: str) -> str:
        if proposal.unit is None:
            return publisher.line(
                [(proposal.replayed[c], label) for c, label in proposal.commits.items()], start
            )
        own = [publishing.message_of(self._path, commit) for commit in proposal.commits]
        merged = [p for commit in proposal.commits for p in publishing.parents_of(self._path, commit)[1:]]
        return publisher.commit(
            proposal.verified, start, proposal.unit, messages.combined(proposal.unit, own), merged
        )

    def _require_no_other_commits(self, pull: PullRecord, tip: str | None) -> None:
        if tip and tip not in pull.sent and not refs.is_ancestor(self._path, pull.head, tip):
            remote, branch = self._remotes.push, pull.branch
            raise NotLanded(
                f"Someone else has pushed to {branch} on {remote}, so nothing was pushed over that. The new,"
                f" verified commit is {pull.head[:10]}. To join the two by hand: git switch -c joined"
                f" {tip[:10]} && git merge {pull.head[:10]} && git push {remote} joined:{branch}"
            )

    def _remarks(self, proposals: list[Proposal], branches: set[str]) -> list[str]:
        remarks = [] if proposals else [f"all the work in {self._repo} is in {self._into} already"]
        if any(proposal.start != self._target for proposal in proposals):
            remarks.append(
                f"{self._into} has moved on {self._remotes.upstream}. The work was verified on the run's"
                " base, and not with those commits"
            )
        for pull in self._pulls.values():
            is_left = pull.head and not pull.merged_into and pull.branch not in branches
            if is_left and (not (found := self._find(pull.branch)) or found.state == "open"):
                remarks.append(f"{pull.url or pull.branch} is no longer part of the result, so close it")
        return remarks

    def send(self, push: _Push) -> None:
        pull, say = push.pull, self._sayer(push.pull)
        existing = self._find(pull.branch)
        if existing and existing.state != "open":
            say(f"{existing.url} is {existing.state}, so it is left as it is")
            return
        if push.found != pull.head and (push.found is None or push.found in pull.sent):
            pull = self._push(pull, push.found)
            say(f"pushed {pull.head[:10]} to {pull.branch} on {self._remotes.push}")
        elif push.found != pull.head:
            say(
                f"{pull.branch} has other people's commits on top of the work. abreast has not verified those"
            )
        self._record(pull)
        if self._forge:
            self._describe(self._forge, pull, self._pulls[push.below] if push.below else None, existing)

    def _push(self, pull: PullRecord, found: str | None) -> PullRecord:
        sent = tuple(dict.fromkeys([*pull.sent, pull.head]))
        before = self._pulls.get(pull.branch) or replace(pull, commits=(), start="", head="")
        # First, so that after a crash this commit does not pass for someone else's.
        self._record(replace(before, sent=sent, is_signed=pull.is_signed, template=pull.template))
        try:
            remotes.push(self._path, self._remotes.push, pull.branch, pull.head, expected=found)
        except GitError as error:
            self._record(replace(before, sent=sent))
            said = [error.message, "Fix that, and run `abreast pr` again."]
            if isinstance(error, remotes.PushRefused):
                said.append(publishing.HOW_TO_REWORD)
                said += [] if pull.is_signed else ["To sign them, set commit.gpgSign in your git config."]
            raise NotLanded(" ".join(said)) from None
        return replace(pull, sent=sent)

    def _describe(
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
        self._sayer(pull)(f"{verb} {existing.url}")

    def _sayer(self, pull: PullRecord) -> Callable[[str], None]:
        return lambda news: self._run.record(Noticed(news, pull.unit or ""))

    def _record(self, pull: PullRecord) -> None:
        self._run.record(PullChanged(self._repo, pull))
