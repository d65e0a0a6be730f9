"""The examples and tables of the pages on the front ends hold."""

import json
import os
import re
import subprocess
from pathlib import Path

from abreast.serve.responses import STATUSES

DOCS = Path(__file__).parents[2] / "docs/reference"


def run_example(page, starting_with, folder, **variables):
    (script,) = re.findall(rf"```sh\n({starting_with}.*?)```", (DOCS / page).read_text(), re.DOTALL)
    environment = {**os.environ, "no_proxy": "*", **variables}
    return subprocess.check_output(["sh", "-ec", script], cwd=folder, env=environment, text=True)


def test_the_shell_examples_run(tmp_path):
    last_line = run_example("server.md", "abreast call", tmp_path).splitlines()[-1]
    assert json.loads(last_line)["tool"]["slug"] == "penny-lock"


def test_the_curl_examples_run(server, tmp_path):
    output = run_example("server.md", "curl", tmp_path, URL=server.url)
    assert output.count('"ok":true') == 2 and '"acquired":true' in output


def test_the_table_of_errors_is_the_servers():
    rows = re.findall(r"^\| `([A-Z_]+)` \| (\d+) \|", (DOCS / "server.md").read_text(), re.MULTILINE)
    assert {code: int(status) for code, status in rows} == STATUSES
