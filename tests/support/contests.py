"""Candidates as real commits, compared through a real verifier. No agent and no loop runs."""

from contextlib import contextmanager

from abreast.plan.load import plan_from_object
from abreast.runner.checks.cross_testing import Entrant, compare
from abreast.runner.checks.ranking import choose
from abreast.runner.commands.start import new_run
from support.repos import commit, git


class Contest:
    def __init__(self, repo, run):
        self.repo, self.unit, self._run = repo, run.plan.units[0], run
        self.base = git(repo, "rev-parse", "HEAD")

    def commit(self, files, base=None):
        git(self.repo, "checkout", "-q", "--detach", base or self.base)
        return commit(self.repo, files)

    def entrant(self, number, files, base=None):
        return Entrant(number, base or self.base, self.commit(files, base))

    def compare(self, entrants):
        return compare(self._run.verifier(self.unit.repo), self.unit, entrants)

    def hold(self, *candidates):
        """Each is the files that it writes. They are numbered from 1."""
        entrants = [self.entrant(number, files) for number, files in enumerate(candidates, 1)]
        comparison = self.compare(entrants)
        return comparison, choose(self.repo, comparison, entrants)


@contextmanager
def contest(repo, task, gates, **keys):
    plan = {
        "sandbox": "off",
        "gates": gates,
        "agents": {"unused": {"command": "true"}},
        "units": [{"label": "task", "prompt": task, "writes": "**", "agent": "unused", "repo": str(repo)}],
    }
    with new_run(plan_from_object(plan | keys, repo)) as run, run.working():
        yield Contest(repo, run)


def outcomes(comparison):
    """By author and code."""
    return {(trial.author, trial.code): trial.outcome for trial in comparison.trials}
