"""A system on which the supervisor cannot adopt orphans, as on macOS."""

import os
import subprocess
import sys

import psutil

WITHOUT_ADOPTION = """
import os, sys
from pathlib import Path
from abreast import process
from abreast.process import supervisor

source = Path(supervisor.__file__).read_text()
assert 'sys.platform == "linux"' in source
supervisor.__file__ = os.path.abspath("supervisor.py")
Path(supervisor.__file__).write_text(source.replace('sys.platform == "linux"', "False"))
process.run(process.Job(process.shell(sys.argv[1]), Path.cwd(), os.environ, Path("log").absolute()))
"""


def test_an_orphan_whose_environment_has_no_mark_is_ended(tmp_path):
    command = "env -i /bin/sh -c 'echo $$ > pid; exec sleep 60' & until [ -s pid ]; do sleep 0.01; done"

    subprocess.run(
        [sys.executable, "-c", WITHOUT_ADOPTION, command], cwd=tmp_path, env=os.environ, check=True
    )

    pid = int((tmp_path / "pid").read_text())
    assert not psutil.pid_exists(pid) or psutil.Process(pid).status() == psutil.STATUS_ZOMBIE
