"""Help, the version, and completion in a real shell."""

import re
import subprocess
from importlib.metadata import version

import click
import pytest
from click.testing import CliRunner

from abreast.cli import SECTIONS, abreast


def commands(group=abreast, path=()):
    context = click.Context(group)
    for name in group.list_commands(context):
        command = group.get_command(context, name)
        yield (*path, name)
        if isinstance(command, click.Group):
            yield from commands(command, (*path, name))


def help_of(*path):
    return CliRunner().invoke(abreast, [*path, "--help"], prog_name="abreast", terminal_width=78).output


@pytest.mark.parametrize("path", list(commands()), ids=" ".join)
def test_each_command_has_an_example_on_a_line_of_its_own(path):
    """A subcommand's may be in the help of its group."""
    after_usage = "".join(help_of(*each).partition("\n\n")[2] for each in {path[:1], path})
    assert re.search(rf"^ +(\S.*[ (])?abreast {' '.join(path)}\b", after_usage, re.MULTILINE)


def test_help_groups_the_commands_by_task_and_cuts_no_summary_short():
    text = help_of()
    for title, names in SECTIONS.items():
        listed = text.partition(f"{title}:\n")[2].partition("\n\n")[0]
        assert re.findall(r"^  (\w+) ", listed, re.MULTILINE) == names
        assert "..." not in listed
    assert CliRunner().invoke(abreast, ["--version"]).output == f"abreast {version('abreast')}\n"


@pytest.mark.parametrize("path", [(), ("run",), ("admin", "pause")], ids=" ".join)
def test_help_is_a_command_too(path):
    asked = CliRunner().invoke(abreast, ["help", *path], prog_name="abreast", terminal_width=78)
    assert (asked.exit_code, asked.output) == (0, help_of(*path))


def test_a_misspelled_command_gets_the_nearest():
    asked = CliRunner().invoke(abreast, ["stauts"])
    assert asked.exit_code == 2 and "Did you mean" in asked.output and "'status'" in asked.output


def test_bash_completes_commands_labels_and_runs(feature):
    script = """
        eval "$(abreast completion)"
        offer() {
            COMP_WORDS=(abreast "$@"); COMP_CWORD=$#; COMPREPLY=()
            _abreast_completion abreast; echo "${COMPREPLY[*]}"
        }
        offer stat; offer show ''; offer logs s; offer status ''; offer diff --run nope ''
    """
    env = feature.env | {"SHELL": "/bin/bash"}
    done = subprocess.run(["bash", "-c", script], cwd=feature.repo, env=env, capture_output=True, text=True)
    assert done.stdout.splitlines() == [
        "status stats",
        "invoices export search tax",
        "search",
        feature.run_id,
        "",
    ]
    assert done.stderr == ""


def test_an_unknown_shell_is_asked_for(feature):
    done = feature.abreast("completion", env={"SHELL": "/bin/tcsh"})
    assert done.returncode == 2 and "abreast completion bash" in done.stderr
