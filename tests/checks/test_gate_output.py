import subprocess
import sys

import pytest

from abreast.runner.execution import gate_output

PYTHON = """import unittest
class T(unittest.TestCase):
    def test_good(self): pass
    def test_bad(self): self.fail()
    @unittest.skip("")
    def test_skipped(self): pass
    @unittest.expectedFailure
    def test_expected(self): self.fail()
"""
NODE = """const {it} = require('node:test');
it('good', () => {}); it('test_bad', () => { throw 1 }); it.skip('skipped', () => {}); it.todo('later');
"""


@pytest.mark.parametrize(
    "command",
    [
        f"PYTEST_DISABLE_PLUGIN_AUTOLOAD=1 {sys.executable} -m pytest",
        f"{sys.executable} -m unittest",
        "node --test --test-reporter=tap",
        "node --test --test-reporter=spec",
    ],
    ids=["pytest", "unittest", "tap", "spec"],
)
def test_the_output_of_real_runners(tmp_path, command):
    (tmp_path / "test_a.py").write_text(PYTHON)
    (tmp_path / "a.test.js").write_text(NODE)
    subprocess.run(f"{command} > log 2>&1", shell=True, cwd=tmp_path)
    assert gate_output.tally(tmp_path / "log") == (1, 2)
    failing = gate_output.failing(tmp_path / "log")
    assert failing and all("test_bad" in line for line in failing)


@pytest.mark.parametrize(
    "summary",
    [
        "Tests:       1 skipped, 1 todo, 3 passed, 5 total",
        "  3 passing (4ms)\n  2 pending",
        "test result: ok. 3 passed; 0 failed; 2 ignored; 0 measured",
        "5 examples, 0 failures, 2 pending",
        "[INFO] Tests run: 5, Failures: 0, Errors: 0, Skipped: 2",
    ],
    ids=["jest", "mocha", "cargo", "rspec", "maven"],
)
def test_other_summaries(tmp_path, summary):
    (tmp_path / "log").write_text(summary)
    assert gate_output.tally(tmp_path / "log") == (3, 2)
