"""Installed under the newest Python that is supported, abreast passes a slice of its tests."""

import subprocess
import tempfile
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
PYTHON = ROOT / ".tools/python3.14/bin/python3.14"
pytestmark = [pytest.mark.full, pytest.mark.timeout(1800)]

# A pattern, which PYTHONWARNINGS can't take. In a .pth file it also reaches the hook and the workers.
STRICT = r"import warnings; warnings.filterwarnings('error', '', DeprecationWarning, r'abreast(\.|$)')"
DEPRECATED = "__name__ = 'abreast.text'; import datetime; datetime.datetime.utcnow()"
GREEN_AND_RED = "test_green_work_merges_red_work_is_fixed_or_kept_and_logs_come_back"
SLICE = [
    "test_state_machine.py",
    "plan",
    "checks/test_cross_testing.py",
    "checks/test_evidence.py",
    "checks/test_findings.py",
    "checks/test_junit.py",
    "compatibility/test_stores.py",
    "compatibility/test_surface.py",
    "prompts",
    "agents/test_output.py",
    "primitives/test_rules.py",
    "primitives/test_input.py",
    "store/test_conformance.py",
    "bus/test_hook.py",
    "serve/test_stdio.py",
    "serve/test_activation.py",
    "serve/test_rest.py",
    "runner/test_run.py::test_honest_work_merges_and_a_false_pass_stays_on_its_branch",
    "runner/test_run.py::test_a_sweep_over_repositories_gives_one_report_and_lands_in_each",
    "cluster/test_parts.py",
    f"cluster/test_conformance.py::{GREEN_AND_RED}[on workers]",
]


def run(*command):
    return subprocess.run(command, cwd=ROOT, capture_output=True, text=True)


def output(*command):
    done = run(*command)
    assert done.returncode == 0, done.stdout[-20_000:] + done.stderr
    return done.stdout


def test_a_slice_of_the_tests_passes_under_python_3_14(tmp_path):
    output(PYTHON, "-m", "venv", tmp_path / "venv")
    python = tmp_path / "venv/bin/python"
    tools = ("hypothesis", "jsonschema", "pytest", "pytest-timeout", "pytest-xdist")
    output(python, "-m", "pip", "install", "--quiet", "--no-compile", f"{ROOT}[cluster,postgres]", *tools)
    [site] = tmp_path.glob("venv/lib/python3.14/site-packages")
    (site / "strict.pth").write_text(STRICT)
    assert run(python, "-c", DEPRECATED).returncode, "a deprecated call in abreast must be an error"

    # pytest puts filters of its own in front.
    strict = r"filterwarnings=error::DeprecationWarning:abreast(\.|$)"
    # Below `tmp_path`, paths would be too long for some tests.
    with tempfile.TemporaryDirectory() as folder:
        options = ("-q", "-p", "no:cacheprovider", "-o", strict, "--basetemp", folder)
        output(python, "-m", "pytest", *options, *(f"tests/{name}" for name in SLICE))
