"""Proposes setup and gates from a project's own files. It reads them, and runs none."""

import re
from dataclasses import dataclass, field
from pathlib import Path

from abreast.errors import InvalidInput
from abreast.git.command import git_list, top_level
from abreast.onboarding.scripts import Script, Scripts, read_package, rewrites_files
from abreast.plan.project import node_install

_MAX_READ = 1_000_000
# These run before setup, when a `prepare` script would not find its tools.
_NODE_RELOCK = {
    "package-lock.json": "npm install --package-lock-only --ignore-scripts",
    "pnpm-lock.yaml": "pnpm install --lockfile-only --no-frozen-lockfile --ignore-scripts",
}
# For each job, the usual names of its script, best first.
_NODE_SCRIPTS = [
    "build",
    "test test:ci test:run",
    "lint lint:check lint:ci check:lint",
    "typecheck type-check check-types check:types types:check test:types lint:types types tsc",
]
# For each kind of project: the file that marks it, its setup, and its tests.
_PROJECT_TYPES = [
    ("Cargo.toml", None, "cargo test"),
    ("go.mod", None, "go test ./..."),
    ("mvnw", None, "./mvnw --batch-mode test"),
    ("gradlew", None, "./gradlew test"),
    ("mix.exs", "mix deps.get", "mix test"),
    ("Package.swift", None, "swift test"),
    (".rspec", "bundle install", "bundle exec rspec"),
    ("phpunit.xml.dist", "composer install", "vendor/bin/phpunit"),
]


@dataclass
class Proposal:
    setup: list[str] = field(default_factory=list)
    build: list[str] = field(default_factory=list)
    gates: list[str] = field(default_factory=list)
    cache: list[str] = field(default_factory=list)
    regenerate: dict[str, str] = field(default_factory=dict)
    left_out: dict[str, str] = field(default_factory=dict)
    """Commands that look like gates, each with why it is none."""


class _Project:
    def __init__(self, root: Path):
        self.root = root
        self.files = set(git_list(root, "ls-files", "-z", "--cached", "--others", "--exclude-standard"))
        self.scripts = Scripts(self.files, self.text)

    def text(self, *names: str) -> str:
        texts = []
        for name in names:
            if name in self.files and (self.root / name).is_file():
                with (self.root / name).open(encoding="utf-8-sig", errors="replace") as file:
                    texts.append(file.read(_MAX_READ))
        return "\n".join(texts)


def repository_around(folder: Path) -> Path:
    if root := top_level(folder):
        return root
    raise InvalidInput(
        f"{folder} is not in a git checkout. Go to your project, or run `git init` and commit."
    )


def propose(root: Path) -> Proposal:
    project, proposal = _Project(root), Proposal()
    _node(project, proposal)
    _python(project, proposal)
    for marker, setup, tests in _PROJECT_TYPES:
        if marker in project.files:
            proposal.setup += [setup] if setup else []
            proposal.gates.append(tests)
    if "Cargo.toml" in project.files:
        proposal.cache.append("target")
    if "Cargo.lock" in project.files:
        proposal.regenerate["Cargo.lock"] = "cargo update --workspace"
    if "pom.xml" in project.files and "mvnw" not in project.files:
        proposal.gates.append("mvn --batch-mode test")
    if not proposal.gates:
        proposal.gates += _first_usable(
            {f"make {name}": ("make", name) for name in ("test", "check")}, project, proposal
        )
    return proposal


def _first_usable(choices: dict[str, Script], project: _Project, proposal: Proposal) -> list[str]:
    """The first of these commands whose script exists and only checks, if there is one."""
    for command, script in choices.items():
        if script in project.scripts:
            if not (reason := project.scripts.why_not_a_gate(script)):
                return [command]
            proposal.left_out[command] = reason
    return []


def _node(project: _Project, proposal: Proposal) -> None:
    if (package := read_package(project.text("package.json"))) is None:
        return
    lock, install = node_install(project.files) or ("", "npm install --no-package-lock")
    if lock or package.get("dependencies") or package.get("devDependencies"):
        proposal.setup.append(install)
        proposal.cache.append("node_modules")
    if lock in _NODE_RELOCK:
        proposal.regenerate[lock] = _NODE_RELOCK[lock]
    tool = install.split()[0]
    for names in _NODE_SCRIPTS:
        choices: dict[str, Script] = {
            "npm test" if (tool, name) == ("npm", "test") else f"{tool} run {name}": ("root", name)
            for name in names.split()
            if not _checks_nothing(name, project.scripts)
        }
        (proposal.build if names == "build" else proposal.gates).extend(
            _first_usable(choices, project, proposal)
        )


def _checks_nothing(name: str, scripts: Scripts) -> bool:
    """`npm init` writes a test script that only fails, and a script named `types` may generate them."""
    body = scripts.bodies.get(("root", name), "")
    generates = name == "types" and re.search(r"gen\b|generate|wrangler types|emitDeclarationOnly", body)
    return "no test specified" in body or bool(generates and "--noEmit" not in body)


def _python(project: _Project, proposal: Proposal) -> None:
    tests = sorted(name for name in project.files if re.search(r"(^|/)(test_[^/]*|[^/]*_test)\.py$", name))
    settings = project.text(
        "pyproject.toml", "setup.cfg", "setup.py", "tox.ini", "pytest.ini", "ruff.toml", ".ruff.toml"
    )
    runner = ""
    for tool, install in (("uv", "uv sync --locked"), ("poetry", "poetry install")):
        if f"{tool}.lock" in project.files and not runner:
            runner = f"{tool} run "
            proposal.setup.append(install)
            proposal.cache.append(".venv")
            proposal.regenerate[f"{tool}.lock"] = f"{tool} lock"
    # Unless the project is installed for editing, Python finds no package under src/, or a released copy.
    in_src = any(re.fullmatch(r"src/\w+/__init__\.py", name) for name in project.files)
    is_found = runner or "src/__init__.py" in project.files or re.search(r"(?m)^pythonpath *=", settings)
    python = "PYTHONPATH=src:$PYTHONPATH python3" if in_src and not is_found else f"{runner}python3"
    sample = project.text(*tests[:5])
    wants_pytest = "pytest" in settings + sample or {"pytest.ini", "conftest.py"} & project.files
    if tests and "unittest" in sample and not wants_pytest:
        top = tests[0].partition("/")[0]
        start = f" -s {top}" if top in ("test", "tests") and f"{top}/__init__.py" not in project.files else ""
        proposal.gates.append(f"{python} -m unittest discover{start}")
    elif tests:
        # With an option such as --snapshot-update, any result would pass.
        options = re.search(r"^addopts *= *(\[[^]]*|.*(?:\n[ \t].*)*)", settings, re.MULTILINE)
        updates = options and rewrites_files(" ".join(re.findall(r"[^\s\"',[]+", options[1][:2000])))
        proposal.gates.append(f"{python} -m pytest -q" + (" -o addopts=" if updates else ""))
    if "[tool.ruff" in settings or {"ruff.toml", ".ruff.toml"} & project.files:
        fix_only = re.search(r"^fix-only *= *true", settings, re.MULTILINE)
        proposal.gates.append(f"{runner}ruff check --no-fix" + (" --no-fix-only" if fix_only else ""))
