"""Every command in the tutorial runs as it is written, and prints what the page says."""

import re
import subprocess
from pathlib import Path
from typing import NamedTuple

import pytest

from support.forge_mocks import github  # noqa: F401

PAGE = (Path(__file__).parents[2] / "docs/tutorial.md").read_text()
BLOCK = re.compile(r"^```(sh|text)\n(.*?)^```$", re.DOTALL | re.MULTILINE)
HERE_DOCUMENT = re.compile(r"<<'END'\n.*?^END$", re.DOTALL | re.MULTILINE)
COMMAND = r"(?:\$ )?(?:abreast|git|cd|cat|sh|rm|mkdir|make|python3?|pip|npm|gh|tea|glab) [^`\n]+"
MARK = "=== next block ==="


class Step(NamedTuple):
    commands: str
    output: list[str]


def steps(page):
    found = []
    for kind, text in BLOCK.findall(page):
        if kind == "sh":
            found.append(Step(text, []))
        else:
            found[-1].output.extend(text.splitlines())
    return found


def not_run(page):
    """What looks like a command, and would be left out of the script or could fail unnoticed in it."""
    prose = BLOCK.sub("", page)
    script = HERE_DOCUMENT.sub("", "".join(step.commands for step in steps(page)))
    output = "\n".join(line for step in steps(page) for line in step.output)
    return [
        *re.findall(r"^ *(?:```|~~~).*|^(?: {4}|\t).+", prose, re.MULTILINE),
        *(command for command in re.findall(f"`({COMMAND})`", prose) if command not in script.splitlines()),
        *re.findall(f"^{COMMAND}", output, re.MULTILINE),
        *re.findall(rf"^.*(?:[|&]|\b(?:if|case|while|exit)\b).*|^# *{COMMAND}", script, re.MULTILINE),
    ]


def follow(steps, folder):
    blocks = [
        re.sub(r"(.*) # exits with (\d+)", r"code=0; \1 || code=$?; test $code = \2", step.commands)
        for step in steps
    ]
    script = "set -e; exec 2>&1\n" + f"echo '{MARK}'\n".join(blocks)
    done = subprocess.run(["sh", "-c", script], cwd=folder, capture_output=True, text=True, input="")
    assert done.returncode == 0, done.stdout
    for step, output in zip(steps, done.stdout.split(MARK), strict=True):
        assert [line for line in step.output if line not in output] == [], output


def test_the_tutorial_works_as_written(tmp_path):
    assert not_run(PAGE) == []
    follow(steps(PAGE), tmp_path)


@pytest.mark.parametrize(
    "addition",
    [
        "```console\n$ abreast stats\n```",
        "- Then:\n\n  ```sh\n  abreast stats\n  ```",
        "    abreast stats",
        "Now run `abreast stats`.",
        "```text\nabreast stats\n```",
        "```sh\nfalse && abreast stats\n```",
        "```sh\n# abreast stats\n```",
    ],
)
def test_a_command_that_would_not_run_is_noticed(addition):
    assert not_run(f"{PAGE}\n{addition}\n")


@pytest.mark.full
def test_on_github_it_opens_a_pull_request(tmp_path, github):  # noqa: F811
    project, _local_remote, *rest = steps(PAGE.replace("abreast pr --push-only", "abreast pr"))
    follow([project], tmp_path)
    hosted = github.host(repo := tmp_path / "tutorial/greeter")
    follow(rest, repo)
    [pull] = hosted.pulls()
    assert "Add a French farewell" in pull.body
