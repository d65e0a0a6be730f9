"""How a report's repositories are told apart."""

from pathlib import PurePath

from abreast.runner.report import Report


def are_several(report: Report) -> bool:
    return len({unit.repo for unit in report.units}) > 1


def short_names(report: Report) -> dict[str, str]:
    """For each repository, the shortest end of its path that tells it from the others."""
    parts = {unit.repo: PurePath(unit.repo).parts for unit in report.units}
    parts |= {result.repo: PurePath(result.repo).parts for result in report.results}
    depth = 1
    while len({each[-depth:] for each in parts.values()}) < len(set(parts.values())):
        depth += 1
    return {repo: str(PurePath(*each[-depth:])) for repo, each in parts.items()}
