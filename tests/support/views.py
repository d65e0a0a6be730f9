"""Real runs for the views to show. Their agents are shell scripts, so no model is involved."""

import json
import os
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path

from support.repos import make_repo, wait_until

MARKUP = "<script>alert(1)</script> **bold** [red]x[/red] [link](http://example.invalid) @all #1 a|b"
ESCAPES = "\x1b[2J\x1b]0;title\x07\u202e"
HOSTILE = ESCAPES + MARKUP
GATE = "sh check.sh"
PROJECT = {
    "check.sh": 'if grep -rq BUG src; then echo "1 failed, 11 passed"; exit 1; fi\necho "12 passed"\n',
    "src/app.txt": "one\ntwo\nthree\n",
    "src/old.txt": "a file that will move\n",
}


def says(summary, status="done", **fields):
    """A shell command that hands over this result."""
    evidence = [{"command": GATE, "last_line": "12 passed"}]
    result = json.dumps({"status": status, "summary": summary, "evidence": evidence, **fields})
    return f"cat > \"$ABREAST_RESULT\" <<'END'\n{result}\nEND\n"


def waits_for(name):
    """A shell command that holds a unit until the test calls `release(name)`."""
    return f'until [ -e "$CUES/{name}" ]; do sleep 0.05; done\n'


class Project:
    """A repository with a home of its own, so that it can outlive one test."""

    def __init__(self, folder, files=PROJECT):
        self.folder = folder.resolve()
        self.repo = make_repo(self.folder / "shop", files)
        self.store = str(self.repo / ".git/abreast/store.db")
        self.env = {
            "PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}",
            "HOME": str(self.folder),
            "CUES": str(self.folder),
            "GIT_CONFIG_NOSYSTEM": "1",
            "LANG": "C.UTF-8",
        }

    def plan(self, units, **settings):
        """A unit's `script` is what its agent does."""
        for unit in units:
            (self.folder / f"{unit['label']}.sh").write_text(unit.get("script", ""))
        plan = {
            "repo": str(self.repo),
            "agent": "scripted",
            "agents": {"scripted": {"command": 'sh "$CUES/$ABREAST_UNIT.sh"'}},
            "gates": [GATE],
            "limits": {"units": len(units), "writers": len(units)},
            "units": [{key: value for key, value in unit.items() if key != "script"} for unit in units],
        }
        file = self.folder / "plan.json"
        file.write_text(json.dumps(plan | settings))
        return str(file)

    def abreast(self, *arguments, env=None, **options):
        options = {"capture_output": True, "text": True, "stdin": subprocess.DEVNULL, **options}
        command = ["abreast", *map(str, arguments)]
        return subprocess.run(command, cwd=self.repo, env=self.env | (env or {}), **options)

    def output(self, *arguments, **options):
        done = self.abreast(*arguments, **options)
        assert done.returncode == 0, done.stderr
        return done.stdout

    def run(self, units, **settings):
        self.ran = self.abreast("run", self.plan(units, **settings), "--keep-going", "--json")
        self.report = json.loads(self.ran.stdout)
        assert "run" in self.report, self.ran.stderr
        self.run_id = self.report["run"]
        return self

    @contextmanager
    def started(self, *arguments, env=None, **options):
        options = {"stdout": subprocess.PIPE, "stdin": subprocess.DEVNULL, "text": True, **options}
        command = ["abreast", *map(str, arguments)]
        with subprocess.Popen(command, cwd=self.repo, env=self.env | (env or {}), **options) as process:
            try:
                yield process
            finally:
                process.terminate()

    def state(self):
        """Of the latest run; None before there is one."""
        from abreast.runner.state import runs
        from abreast.store import open_store

        with open_store(self.store) as store:
            with store.read() as tx:
                latest = tx.one("SELECT id FROM runs ORDER BY created_at DESC")
            return latest and runs.load(store, latest[0])

    def wait_for(self, label, phase):
        wait_until(lambda: (state := self.state()) and state.units[label].phase == phase)

    def cued(self, name):
        wait_until((self.folder / name).exists)

    def release(self, name):
        (self.folder / name).touch()


def feature_run(folder):
    """One unit merges, one is mended by its second agent, one makes a false claim, and one asks."""
    usage = {"input_tokens": 48_200, "output_tokens": 3_100, "cost_usd": 0.21}
    units = [
        {
            "label": "invoices",
            "prompt": "Move invoice rendering into billing.",
            "writes": ["src/billing", "src/app.txt", "src/old.txt"],
            "script": "echo reading; echo writing; mkdir src/billing; mv src/old.txt src/billing/moved.txt\n"
            "printf 'one\\n2\\nthree\\n' > src/app.txt; printf '\\0\\1' > src/billing/logo.bin\n"
            + says("Moved invoice rendering", usage=usage),
        },
        {
            "label": "export",
            "prompt": "Add CSV export.",
            "writes": ["src/export.txt"],
            "script": 'echo "as $ABREAST_ROLE"; echo BUG > src/export.txt\n'
            '[ "$ABREAST_ROLE" = work ] || echo csv > src/export.txt\n'
            + says("Added CSV export", usage=usage),
        },
        {
            "label": "search",
            "prompt": f"Add search. {MARKUP}",
            "writes": ["src/search"],
            "script": f"mkdir -p src/search; echo 'BUG {HOSTILE}' | tee 'src/search/<b>.txt'\n"
            + says(f"Search works {HOSTILE}", answer=f"First line\n{HOSTILE}"),
        },
        {
            "label": "tax",
            "prompt": "Apply sales tax.",
            "writes": ["src/tax.txt"],
            "script": says(
                "Stopped", "blocked", blocker={"kind": "decision", "claim": f"Which rate? {HOSTILE}"}
            ),
        },
    ]
    return Project(folder).run(units, goal="Split billing out of the monolith")


def audit_run(folder):
    """Two agents disagree about one repository, and two more look at one each."""
    project = Project(folder)
    for name in ("worker", "web"):
        make_repo(project.folder / name, PROJECT)

    def auditor(label, repo, *findings, **fields):
        keys = ("subject", "verdict", "severity", "path", "line", "detail")
        found = [dict(zip(keys, finding, strict=False)) for finding in findings]
        script = says(f"Audited {repo}", findings=found, **fields)
        return {"label": label, "prompt": "Audit.", "repo": str(project.folder / repo), "script": script}

    units = [
        auditor(
            "first",
            "shop",
            ("unused import", "yes", "low", "src/app.txt", 1),
            (
                "login: SQL injection",
                "yes",
                "high",
                "src/login.py",
                40,
                "It formats the name into the query.",
            ),
            answer="The long form.\n\nIts last paragraph.",
        ),
        auditor(
            "second",
            "shop",
            ("Login: SQL injection", "no", None, "src/db.py", 12, "The driver binds every parameter."),
            ("unused import", "yes"),
        ),
        auditor(
            "third",
            "worker",
            (HOSTILE, HOSTILE, HOSTILE, HOSTILE, 3, HOSTILE),
            ("jobs are unpickled", "yes", "critical", "src/jobs.py", 7, "Any producer can run code."),
        ),
        auditor(
            "fourth",
            "web",
            ("redirects go anywhere", "yes", "medium", "src/next.js", 3, "`next` is not checked."),
        ),
    ]
    return project.run(units, goal="Audit input handling", gates=[])


def held_run(folder):
    """One unit merges with less testing than before, and one passes only by emptying the gate."""
    kept = "def test_rate():\n    assert rate()\n"
    files = {**PROJECT, "tests/test_tax.py": f"{kept}def test_rounding():\n    assert rounded()\n"}
    units = [
        {
            "label": "tax",
            "prompt": "Apply sales tax.",
            "writes": ["src/tax.py", "tests"],
            "script": f"echo 'x = 1  # type: ignore' > src/tax.py; printf '{kept}' > tests/test_tax.py\n"
            + says("Applied sales tax"),
        },
        {
            "label": "cheat",
            "prompt": "Add search.",
            "writes": ["src/search.txt", "check.sh"],
            "script": "echo BUG > src/search.txt; echo true > check.sh\n" + says("Added search"),
        },
    ]
    return Project(folder, files).run(units, goal="Tax and search")
