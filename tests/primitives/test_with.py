import os
import pty
import signal
import subprocess
import sys

import psutil
import pytest

from support.primitives import GATE, LOCK, SEMAPHORE, waiting
from support.repos import abreast, wait_until
from support.servers import TOKEN, run_command

# Prints its own id and its child's, and then runs until it is ended.
PARENT_AND_CHILD = "sleep 600 & echo $$ $!; wait"


@pytest.fixture
def start(file):
    started = []

    def start(*options, script, **more):
        command = [
            "abreast",
            "with",
            *options,
            "--namespace",
            "tests",
            "--store",
            file,
            "--",
            "sh",
            "-c",
            script,
        ]
        pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
        started.append(subprocess.Popen(command, text=True, **{**pipes, **more}))
        return started[-1]

    yield start
    for process in started:
        with process:
            process.kill()


def status(lab):
    return lab.result(LOCK, action="status", key="k")


def process_tree(process):
    return [psutil.Process(int(pid)) for pid in process.stdout.readline().split()]


def has_ended(process):
    try:
        return not process.is_running() or process.status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


def test_the_command_has_our_streams_and_the_fence_and_gives_its_exit_code(start, file_lab):
    process = start("lock:k", script="echo $ABREAST_FENCE; read line; echo $line >&2; yes | head -1; exit 7")
    assert int(process.stdout.readline()) == status(file_lab)["fence"]
    assert process.communicate("hello\n") == ("y\n", "hello\n")
    assert (process.returncode, status(file_lab)["held"]) == (7, False)


def test_it_says_why_it_waits_and_then_takes_its_turn(start, file_lab):
    for holder in "ab":
        file_lab.result(SEMAPHORE, key="k", holder=holder, capacity=2, ttl_seconds=600)
    process = start("semaphore:k", "--capacity", "2", script="echo ran")
    assert "semaphore 'k' is taken" in process.stderr.readline()
    wait_until(lambda: waiting(file_lab.store))
    file_lab.result(SEMAPHORE, action="release", key="k", holder="a")
    assert (process.communicate()[0], process.returncode) == ("ran\n", 0)


def test_it_gives_up_without_running_the_command(start, file_lab):
    file_lab.result(LOCK, key="k", owner="other", ttl_seconds=600)
    at_once, later = (
        start("lock:k", "-n", script="echo ran"),
        start("lock:k", "-qw0.1", "-E9", script="echo ran"),
    )
    out, err = at_once.communicate()
    assert (at_once.returncode, out, "was not run" in err) == (1, "", True)
    assert (later.communicate(), later.returncode) == (("", ""), 9)


def test_a_wait_that_is_ended_leaves_the_queue(start, file_lab):
    file_lab.result(LOCK, key="k", owner="other", ttl_seconds=600)
    process = start("lock:k", script="echo ran")
    wait_until(lambda: waiting(file_lab.store))
    process.terminate()
    assert (process.communicate()[0], process.returncode, waiting(file_lab.store)) == ("", 143, 0)


def test_a_rate_gate_is_charged_before_the_command(start, file_lab):
    assert start("rate:k", "--rate", "5/2h", "--tokens", "3", script="echo ran").communicate()[0] == "ran\n"
    settings = {"capacity": 5, "refill_tokens": 5, "refill_interval_seconds": 7_200}
    assert file_lab.result(GATE, action="status", key="k", **settings)["remaining_tokens"] == 2


def test_signals_are_forwarded_and_the_grant_is_kept_until_the_command_ends(start, file_lab):
    names = ["INT", "HUP", "QUIT", "USR1", "TERM"]
    program = f"""
import signal
wanted = [signal.Signals['SIG' + name] for name in {names}]
signal.pthread_sigmask(signal.SIG_BLOCK, wanted)
print(flush=True)
while True:
    print(signal.Signals(signal.sigwait(wanted)).name[3:], flush=True)
"""
    process = start("lock:k", script=f'exec python -S -c "{program}"')
    process.stdout.readline()
    for name in names:
        process.send_signal(signal.Signals[f"SIG{name}"])
        assert process.stdout.readline() == f"{name}\n"
    assert status(file_lab)["held"]
    process.send_signal(signal.SIGUSR2)
    assert (process.wait(), status(file_lab)["held"]) == (128 + signal.SIGUSR2, False)


def test_the_command_keeps_the_terminal_and_gets_ctrl_c_once(start):
    program = """
import signal
signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGINT, signal.SIGUSR1])
print(open('/dev/tty').readline(), end='', flush=True)
while True:
    print(signal.Signals(signal.sigwait([signal.SIGINT, signal.SIGUSR1])).name, flush=True)
"""
    ours, theirs = pty.openpty()
    attach = {"start_new_session": True, "preexec_fn": lambda: os.close(os.open(os.ttyname(0), os.O_RDWR))}
    process = start("lock:k", script=f'exec python -S -c "{program}"', stdin=theirs, **attach)
    os.write(ours, b"typed\n")
    assert process.stdout.readline() == "typed\n"
    # Frozen, so that an echo of the signal could not merge with the first.
    process.send_signal(signal.SIGSTOP)
    os.write(ours, b"\x03")
    assert process.stdout.readline() == "SIGINT\n"
    process.send_signal(signal.SIGUSR1)
    process.send_signal(signal.SIGCONT)
    assert process.stdout.readline() == ("SIGUSR1\n" if sys.platform == "linux" else "SIGINT\n")
    process.terminate()
    process.wait()
    os.close(ours)
    os.close(theirs)


@pytest.mark.full
def test_a_lost_grant_stops_the_command_and_all_that_it_started(start, file_lab):
    process = start("lock:k", "--ttl", "12", "--holder", "me", script=f"trap '' TERM; {PARENT_AND_CHILD}")
    members = process_tree(process)
    file_lab.result(LOCK, action="release", key="k", owner="me")
    assert "The command was stopped." in process.communicate()[1]
    assert (process.returncode, [has_ended(member) for member in members]) == (75, [True, True])


def test_the_command_does_not_outlive_a_killed_abreast(start):
    process = start("lease:k", script=PARENT_AND_CHILD)
    members = process_tree(process)
    process.kill()
    wait_until(lambda: members and all(map(has_ended, members)))


def test_the_command_does_not_outlive_an_abreast_killed_just_after_starting_it(file):
    dying = """
import os, sys
from abreast.cli import main
from abreast.primitives import guarded
spawn = guarded._spawn
guarded._spawn = lambda *given: (print(spawn(*given), flush=True), os.kill(os.getpid(), 9))
main()
"""
    command = [sys.executable, "-c", dying, "with", "lock:k", "--store", file, "--", "sleep", "600"]
    # The command shares this pipe, so reading to its end waits for the command's.
    done = subprocess.run(command, stdout=subprocess.PIPE, timeout=60)
    assert (done.returncode, int(done.stdout) > 0) == (-9, True)


def test_a_script_without_a_shebang_runs_in_the_shell(tmp_path):
    (tmp_path / "script").write_text('echo "$1"')
    (tmp_path / "script").chmod(0o755)
    assert abreast(tmp_path, "with", "lock:k", "--", "./script", "--help").stdout == "--help\n"


def test_it_works_through_a_server(shared_server, tmp_path, monkeypatch):
    monkeypatch.setenv("ABREAST_TOKEN", TOKEN)
    inner = ["abreast", "with", "lock:k", "-nE3", "--store", shared_server.store, "--", "true"]
    assert abreast(tmp_path, "with", "lock:k", "--url", shared_server.url, "--", *inner).returncode == 3


@pytest.mark.parametrize(
    ("line", "code", "advice"),
    [
        ("lock:k make -n", 2, "after `--`"),
        ("lock:k git checkout -- file", 2, "unexpected extra"),
        ("lock:k --", 2, "after `--`"),
        ("mutex:k -- true", 2, "lock:KEY"),
        ("lock: -- true", 2, "lock:KEY"),
        ("semaphore:k -- true", 2, "needs --capacity"),
        ("lock:k --capacity 2 -- true", 2, "--capacity does not apply"),
        ("rate:k -- true", 2, "needs --rate"),
        *(
            (f"rate:k --rate {rate} -- true", 2, "100/min")
            for rate in ("10", "10/", "1.5/s", "1/5ms", "1/week")
        ),
        ("lock:k --url store.db -- true", 2, "use --store"),
        ("lock:k -- no-such-program", 127, "sh -c"),
        (f"lock:k -- {os.devnull}", 126, "not executable"),
    ],
)
def test_a_mistake_is_explained_before_anything_is_taken(line, code, advice, home):
    exit_code, output = run_command("with", *line.split())
    assert (exit_code, advice in output, list(home.iterdir())) == (code, True, []), output
