"""The names of a run's branches."""


def of_run(run_id: str) -> str:
    return f"abreast/{run_id}"


def of_unit(run_branch: str, label: str) -> str:
    return f"{run_branch}-{label}"


def newer(unit_branch: str) -> str:
    """It takes a worker's snapshots while the unit's own branch is checked out."""
    return f"{unit_branch}+newer"
