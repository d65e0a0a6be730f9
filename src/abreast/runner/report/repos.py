"""What the report says of one repository's result."""

from abreast.runner.report.model import PullReport, RepoReport
from abreast.runner.state.records import PullRecord, RepoRecord, RunState


def repo_report(state: RunState, repo: RepoRecord) -> RepoReport:
    is_green = repo.checked and (bool(repo.merged) or not repo.is_red)
    return RepoReport(
        repo=repo.repo,
        branch=repo.branch,
        commit=repo.tip,
        base=state.plan.base(repo.repo).commit or "",
        verified=is_green and bool(state.plan.writers(repo.repo)) and is_gated(state, repo),
        landed_on=repo.landed_on if repo.landed == repo.tip else None,
        excused_failures=repo.excused_failures,
        copied=repo.copies or (),
        landed_as=repo.landed_as if repo.landed == repo.tip else None,
        pull_requests=tuple(_pull(repo, pull) for pull in repo.pulls.values() if pull.head),
    )


def is_gated(state: RunState, repo: RepoRecord) -> bool:
    merged = set(repo.merged)
    own = any(unit.gates or unit.proves for unit in state.plan.units if unit.label in merged)
    return own or bool(state.plan.settings(repo.repo).gates)


def _pull(repo: RepoRecord, pull: PullRecord) -> PullReport:
    return PullReport(
        branch=pull.branch,
        unit=pull.unit,
        url=pull.url,
        commit=pull.head,
        verified_commit=repo.published[pull.head],
        merged=bool(pull.merged_into),
    )
