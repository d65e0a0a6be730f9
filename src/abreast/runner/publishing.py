"""Makes the commits that leave a run: verified trees, with the team's messages and the user's signature."""

from collections.abc import Sequence
from pathlib import Path

from abreast.git import committing, trees
from abreast.git.command import git
from abreast.runner import messages
from abreast.runner.messages import Message
from abreast.runner.state.events import Published
from abreast.runner.state.records import RunState

HOW_TO_REWORD = "To change the commit messages, add --message TEMPLATE, such as 'feat({label}): {summary}'."


def merges(state: RunState, repo: str) -> dict[str, str]:
    """The commits of the run's branch, oldest first, each with the label of its unit."""
    result = state.repos[repo]
    labels = {commit: label for label in result.merged for commit in state.units[label].commits}
    line = trees.commits_between(Path(repo), state.plan.base(repo).commit or "", result.tip, "--first-parent")
    return {commit: labels[commit] for commit in reversed(line)}


def message_of(repo: Path, commit: str) -> Message:
    return messages.parse(committing.message_of(repo, commit))


class Publisher:
    """For one repository. `template` is from --message, and beats the one that is stored or configured."""

    def __init__(self, state: RunState, repo: str, template: str | None) -> None:
        style, self._record = state.plan.settings(repo).commit, state.repos[repo]
        self.template = template or self._record.template or (style.message if style else None)
        self.applies_to_land = bool(style or self.template)
        """`pr` always rewords and signs. `land` does only once `commit` or --message is set."""
        self.signs = committing.wants_signature(Path(repo))
        self._repo, self._base, self._given = Path(repo), state.plan.base(repo).commit, template
        self._made: dict[str, str] = {}
        self._earlier: dict[tuple[str, ...], str] = {}

    @property
    def event(self) -> Published:
        """To be recorded before any of its commits goes anywhere."""
        return Published(self._record.repo, self._made, self._given)

    def reuse(self, tip: str) -> None:
        """Keeps the run's published commits that `tip` contains, since signing again would give new ids."""
        if self._record.published:
            listed = git(self._repo, "log", "--format=%H %T %P", f"{self._base}..{tip}", "--")
            rows = (line.split() for line in listed.splitlines())
            self._earlier |= {tuple(rest): c for c, *rest in rows if c in self._record.published}

    def commit(
        self,
        verified: str,
        onto: str,
        label: str,
        message: Message | None = None,
        merged: Sequence[str] | None = None,
    ) -> str:
        """A child of `onto` with exactly the tree of `verified`.

        `message` and the further parents in `merged` default to those of `verified`, whose second parent is
        the branch of a `branch` unit.
        """
        repo, tree = self._repo, trees.tree_of(self._repo, verified)
        own = trees.parents_of(repo, verified)
        parents = [onto, *(own[1:] if merged is None else merged)]
        if earlier := self._earlier.get((tree, *parents)):
            return earlier
        message = message or message_of(repo, verified)
        if self.template:
            message = messages.under_template(self.template, label, message)
        try:
            text = committing.through_hook(repo, str(message))
        except committing.MessageRefused as error:
            raise committing.MessageRefused(f"{error.message} {HOW_TO_REWORD}") from None
        can_keep = not self.signs and parents == own and text == committing.message_of(repo, verified)
        made = verified if can_keep else committing.commit(repo, tree, parents, text, signed=self.signs)
        self._made[made] = verified
        return made

    def chain(self, commits: Sequence[tuple[str, str]], onto: str) -> str:
        """Calls `commit` for each (verified commit, label), one on top of the other. Returns the last."""
        for verified, label in commits:
            onto = self.commit(verified, onto, label)
        return onto
