"""Real runs of the `abreast` command, in which shell scripts play the agents."""

import json
import os
import shlex
import subprocess
from pathlib import Path

import psutil
import pytest

from support.repos import abreast, commit, git, make_repo, wait_until

_DROP_OVERRIDE = ("setpriv", "--bounding-set=-dac_override,-dac_read_search", "--inh-caps=-all")
UNPRIVILEGED = _DROP_OVERRIDE if os.geteuid() == 0 else ()
"""The start of a command that must obey file permissions, even if the tests run as root."""

# `finish` pastes a last line for each gate of the plan, without having run any.
_FOR_SCRIPTS = """\
say() { printf '%s' "$1" > "$ABREAST_RESULT"; exit 0; }
finish() { say "{\\"status\\": \\"done\\", \\"summary\\": \\"${1:-Did it}\\", \\"evidence\\": $EVIDENCE}"; }
give_up() { say "{\\"status\\": \\"blocked\\", \\"summary\\": \\"No\\",
  \\"blocker\\": {\\"kind\\": \\"$1\\", \\"claim\\": \\"$2\\"}}"; }
await() { until [ -e "$NOTES/$1" ]; do sleep 0.05; done; }
await_merge() { until git cat-file -e "abreast/$ABREAST_RUN:$1" 2>/dev/null; do sleep 0.05; done; }
echo "$ABREAST_ROLE" >> "$NOTES/$ABREAST_UNIT.roles"
TRY=$(wc -l < "$NOTES/$ABREAST_UNIT.roles" | tr -d ' ')
cat > "$NOTES/$ABREAST_UNIT.prompt$TRY"
"""


class Ended:
    """A command that printed a run's report."""

    def __init__(self, code, stdout, stderr):
        assert "Traceback" not in stderr, stderr
        self.code, self.stderr, self.report = code, stderr, json.loads(stdout)
        self.units = {unit["label"]: unit for unit in self.report.get("units", [])}
        self.outcome = self.report["outcome"]
        self.warnings = "\n".join(self.report.get("warnings", []))

    @property
    def fates(self):
        """By label: the reason, or else the status."""
        return {label: unit["reason"] or unit["status"] for label, unit in self.units.items()}

    @property
    def branch(self):
        return self.report["results"][0]["branch"]


class Project:
    """A repository, and beside it `notes`: a folder in which scripts tell the test what they saw."""

    def __init__(self, root):
        self.root, self.repo, self.notes = root, make_repo(root / "project"), root / "notes"
        self.notes.mkdir()
        self.started = []

    def commit(self, files):
        return commit(self.repo, files)

    def git(self, *arguments):
        return git(self.repo, *arguments)

    def files(self, revision):
        names = self.git("ls-tree", "-r", "-z", "--name-only", revision).split("\0")
        return set(names) - {"", "README.md"}

    def read(self, revision, path):
        return self.git("show", f"{revision}:{path}")

    def note(self, name):
        return (self.notes / name).read_text() if (self.notes / name).exists() else ""

    def roles(self, label):
        return self.note(f"{label}.roles").split()

    def worktrees(self):
        return sorted(path.name for path in self.root.glob(".worktrees/*"))

    def plan(self, *units, **keys):
        """A unit with a `script` gets a custom agent that runs it, and then says that it is done."""
        plan = {"agents": {}, "units": [], **keys, "limits": {"fixes": 0, **keys.get("limits", {})}}
        for unit in map(dict, units):
            if "script" in unit:
                gates = [*keys.get("gates", []), *unit.get("gates", []), *unit.get("proves", [])]
                commands = [gate if isinstance(gate, str) else gate["run"] for gate in gates]
                evidence = json.dumps(
                    [{"command": command, "last_line": "12 passed"} for command in commands]
                )
                unit.setdefault("prompt", f"The task of {unit['label']}.")
                unit["agent"] = name = f"agent-{unit['label']}"
                plan["agents"][name] = self.agent(
                    name, f"EVIDENCE={shlex.quote(evidence)}\n{unit.pop('script')}"
                )
            plan["units"].append(unit)
        (self.root / "plan.json").write_text(json.dumps(plan))
        return self.root / "plan.json"

    def agent(self, name, script):
        (self.root / f"{name}.sh").write_text(f"{_FOR_SCRIPTS}EVIDENCE=[]\n{script}\nfinish\n")
        return {"command": shlex.join(["sh", str(self.root / f"{name}.sh")])}

    def run(self, *units, options=(), **keys):
        return self.abreast("run", self.plan(*units, **keys), *options)

    def abreast(self, *arguments, folder=None):
        done = abreast(folder or self.repo, *arguments, "--json")
        assert done.stdout, done.stderr
        return Ended(done.returncode, done.stdout, done.stderr)

    def start(self, *arguments):
        command = ["abreast", *map(str, arguments), "--json"]
        pipes = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
        self.started.append(subprocess.Popen(command, cwd=self.repo, text=True, **pipes))
        return self.started[-1]

    def finish(self, process):
        stdout, stderr = process.communicate()
        return Ended(process.returncode, stdout, stderr)

    def await_note(self, name):
        return wait_until(lambda: self.note(name))

    def reach(self, **fates):
        wait_until(lambda: fates.items() <= self.abreast("status").fates.items())

    def processes(self):
        """All that still runs of what this test's runs started."""
        found = []
        for process in psutil.process_iter(["environ", "status"]):
            env = process.info["environ"] or {}
            if env.get("NOTES") == str(self.notes) and process.info["status"] != "zombie":
                found.append(process)
        return [process for process in found if process.pid != os.getpid()]


def unit(label, script, writes=None, **keys):
    """By default it may write the file or folder of its own name. `writes=[]` is read-only."""
    scope = {} if writes == [] else {"writes": writes or label}
    return {"label": label, "script": script, **scope, **keys}


def command(label, run, writes=None, **keys):
    return {"label": label, "run": run, "writes": writes or label, **keys}


def executable(path: Path, script):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(f"#!/bin/sh\n{script}\n")
    path.chmod(0o755)


@pytest.fixture
def project(tmp_path, monkeypatch):
    made = Project(tmp_path)
    monkeypatch.setenv("NOTES", str(made.notes))
    yield made
    for process in made.started:
        process.kill()
        process.communicate()
