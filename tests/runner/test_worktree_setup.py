"""What a unit's worktree was given still holds on its later attempts."""

import shlex
import sys

import pytest

from support.runs import unit

# The side that closes first is left in TIME_WAIT.
SERVE_ONCE = """
import os, socket
address = ("127.0.0.1", int(os.environ["ABREAST_PORT"]))
with socket.create_server(address) as server, socket.create_connection(address):
    server.accept()[0].close()
"""


def test_a_worktree_keeps_ports_that_it_has_just_used(project):
    script = f"""[ $TRY = 2 ] || {shlex.join([sys.executable, "-c", SERVE_ONCE])} || exit 1
        echo "$(cat port) $ABREAST_PORT" >> "$NOTES/ports"; echo $TRY > one"""
    ended = project.run(
        unit("one", script, gates=["grep 2 one"]), setup=["echo $ABREAST_PORT > port"], limits={"fixes": 1}
    )
    ports = project.note("ports").split()
    assert (ended.code, len(ports), len(set(ports))) == (0, 4, 1)


@pytest.mark.parametrize("how", [".worktreeinclude", "copy"])
@pytest.mark.full
def test_a_file_to_copy_that_is_named_later_reaches_the_resumed_agent(project, how):
    project.commit({".gitignore": ".env\n"})
    (project.repo / ".env").write_text("KEY")
    one = unit("one", 'cat .env > one || give_up decision "No key"')
    ended = project.run(one, gates=["test -e .env"])
    assert "base_red" in [blocker["reason"] for blocker in ended.report["blockers"]]
    if how == ".worktreeinclude":
        (project.repo / how).write_text(".env\n")
    plan = project.plan(one, gates=["test -e .env"], **({"copy": [".env"]} if how == "copy" else {}))
    ended = project.abreast("resume", "--plan", plan, "--retry", "one")
    assert (ended.code, project.read(ended.branch, "one")) == (0, "KEY")
