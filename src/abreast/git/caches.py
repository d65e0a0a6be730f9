"""Well-known caches. Running a project's tools leaves them, so they are nobody's work."""

OWN_OUTPUT = ".abreast-build"
"""In a worktree, for the build output that tools would otherwise share."""

FOLDERS = (
    OWN_OUTPUT,
    ".eggs",
    ".gradle",
    ".hypothesis",
    ".mypy_cache",
    ".nox",
    ".nyc_output",
    ".parcel-cache",
    ".pytest_cache",
    ".ruff_cache",
    ".tox",
    ".turbo",
    ".venv",
    "__pycache__",
    "node_modules",
)
FILES = (".DS_Store", ".cc-writes", ".coverage", ".eslintcache")
ENDINGS = (".egg-info", ".pyc", ".pyo", ".swo", ".swp", ".tsbuildinfo")

PATTERNS = (*FOLDERS, *FILES, *(f"*{ending}" for ending in ENDINGS))
"""The same, as ignore rules."""


def is_cache_path(path: str) -> bool:
    return any(part in FOLDERS or part in FILES or part.endswith(ENDINGS) for part in path.split("/"))
