"""What a process can write and see under each policy, and how it ends."""

import os
import pickle
import shutil
import subprocess
import sys
from pathlib import Path

import msgspec
import psutil
import pytest
from msgspec.structs import replace

from abreast import process, sandbox
from abreast.errors import AbreastError
from support.repos import wait_until, write_files

both_modes = pytest.mark.parametrize("mode", ["auto", "strict"])


@pytest.fixture
def root(tmp_path):
    folder = tmp_path / "l'été 2"
    names = ("checkout/file", "checkout/scratch/file", "trees/own/file", "trees/other/file", "outside/file")
    write_files(folder, dict.fromkeys((*names, "secret"), "before"))
    return folder


@pytest.fixture
def policy(root):
    return sandbox.Policy(
        mode="auto",
        folder=str(root / "trees/own"),
        read_only=(str(root / "checkout"), str(root / "trees"), str(root / "missing")),
        writable=(str(root / "trees/own"), str(root / "checkout/scratch")),
    )


@both_modes
def test_only_what_the_policy_allows_is_written(mode, policy, root, sandboxed):
    policy = msgspec.json.decode(msgspec.json.encode(replace(policy, mode=mode)), type=sandbox.Policy)

    sandboxed(policy, "for file in $(find ../.. -name file); do printf after > $file; done")

    written = {str(f.parent.relative_to(root)) for f in root.rglob("file") if f.read_text() == "after"}
    assert written == {"trees/own", "checkout/scratch", *(["outside"] if mode == "auto" else [])}


@both_modes
def test_hidden_places_are_out_of_sight_even_if_they_fill_later(mode, policy, root, sandboxed_job):
    policy = replace(policy, mode=mode, hidden=(str(root / "trees"), str(root / "secret")))
    job = sandboxed_job(policy, "touch new; mkdir ../made 2>/dev/null; cat ../../secret 2>/dev/null; ls ..")
    (root / "trees/later").mkdir()

    process.run(job)

    assert job.log.read_text() == "own\n"
    assert (root / "trees/own/new").exists()


def test_a_place_that_is_named_through_a_link_is_protected(policy, root, sandboxed):
    (root / "link").symlink_to(root / "outside")

    ran = sandboxed(replace(policy, read_only=(str(root / "link"),)), "touch ../../outside/new")

    assert sandbox.refused_paths(ran.log) == ["../../outside/new"]


def test_strict_opens_a_temporary_folder_and_the_caches_but_not_the_home(policy, root, home, sandboxed):
    write_files(home, {".cargo/registry/a": "", ".cargo/git/a": "", ".cargo/bin/a": ""})
    writable = (*sandbox.tool_caches(os.environ), *sandbox.agent_state("codex", os.environ))
    policy = replace(policy, mode="strict", writable=writable, temporary=str(root / "tmp"))
    command = 'touch /tmp/a "$TMPDIR/b"; cd; for f in . .cache .codex .cargo/*; do touch $f/new; done'

    sandboxed(policy, command, TMPDIR=str(root))

    written = {str(file.parent.relative_to(home)) for file in home.rglob("new")}
    assert written == {".cache", ".codex", ".cargo/registry", ".cargo/git"}
    assert {"a", "b"} <= set(os.listdir(root / "tmp"))


@pytest.mark.parametrize(
    "command",
    [
        'echo > "$FILE"',
        "bash -c 'echo > \"$FILE\"'",
        'touch "$FILE"',
        'mkdir "$FILE"',
        'python -c \'import os; open(os.environ["FILE"], "w")\'',
        "node -e 'fs.writeFileSync(process.env.FILE, \"\")'",
    ],
)
@pytest.mark.parametrize("as_json", [False, True])
def test_a_refused_write_is_named(command, as_json, policy, tmp_path, sandboxed):
    (folder := tmp_path / "my checkout").mkdir()
    ran = sandboxed(replace(policy, read_only=(str(folder),)), command, FILE=str(folder / "new"))
    if as_json:
        ran.log.write_bytes(msgspec.json.encode({"output": ran.output}))

    assert sandbox.refused_paths(ran.log) == [str(folder / "new")], ran.output


def test_exit_codes_pass_through(policy, sandboxed):
    assert [sandboxed(policy, command).code for command in ("exit 3", "kill -9 $$", "nope")] == [3, 137, 127]


# One child needs a moment to finish after TERM, and one has left the session and ignores it.
LINGERING = """
setsid sh -c 'trap "" TERM; echo $$ > stubborn; exec sleep 600' &
trap 'sleep 0.2; touch finished; exit' TERM
while [ ! -s stubborn ]; do sleep 0.02; done
touch ready; wait
"""


def is_gone(process):
    try:
        return not process.is_running() or process.status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


@both_modes
def test_a_stopped_job_has_its_grace_period_and_leaves_nothing(mode, policy, sandboxed_job):
    job = sandboxed_job(replace(policy, mode=mode), LINGERING)

    assert process.run(job, (job.folder / "ready").exists).stopped
    assert (job.folder / "finished").exists()
    assert not psutil.pid_exists(int((job.folder / "stubborn").read_text()))


@pytest.mark.parametrize("supervisor_too", [False, True])
def test_a_job_whose_starter_is_killed_is_ended(supervisor_too, policy, sandboxed_job):
    job = sandboxed_job(policy, LINGERING)
    script = "import pickle, sys; from abreast import process; process.run(pickle.load(sys.stdin.buffer))"
    with subprocess.Popen([sys.executable, "-c", script], stdin=subprocess.PIPE) as starter:
        pickle.dump(job, starter.stdin)
        starter.stdin.close()
        wait_until((job.folder / "ready").exists)
        stubborn = psutil.Process(int((job.folder / "stubborn").read_text()))
        (launcher,) = psutil.Process(starter.pid).children()
        (supervisor,) = launcher.children()
        psutil.Process(starter.pid).suspend()
        if supervisor_too:
            supervisor.kill()
        starter.kill()
    if supervisor_too:
        assert not is_gone(stubborn)
        process.end_strays(job.log)

    wait_until(lambda: is_gone(stubborn))
    assert process.recorded_exit(job.log) is None


def test_a_missing_bubblewrap_is_explained(bubblewrap, policy, tmp_path):
    support = sandbox.detect({"PATH": str(tmp_path)})

    with pytest.raises(AbreastError, match=r"not installed.*apt install bubblewrap"):
        sandbox.wrapper(support, policy, {})


def test_a_forbidden_bubblewrap_is_explained(bubblewrap):
    script = "from abreast import sandbox; found = sandbox.detect(); print(found.program, found.problem)"
    # Inside, as in a container, no namespace can be made.
    forbidding = ["--dev-bind", "/", "/", "--unshare-user", "--uid", "1000", "--disable-userns"]
    env = {"PATH": str(Path(bubblewrap.program).parent)}

    said = subprocess.check_output([bubblewrap.program, *forbidding, sys.executable, "-c", script], env=env)

    assert said.startswith(b"None bubblewrap cannot run here (bwrap: ")


@pytest.mark.full
@pytest.mark.skipif(os.getuid() != 0, reason="these tests are running as an ordinary user already")
def test_all_of_this_holds_for_an_ordinary_user(bubblewrap):
    project = Path(__file__).parents[2]
    needed = [project, project / ".tools", sys.prefix, sys.base_prefix, shutil.which("node")]
    needed = sorted({Path(path).resolve() for path in needed})
    # These may lie in root's home. The user gets a view in which they can be reached, and nothing else there.
    closed = {folder for path in needed for folder in path.parents if not folder.stat().st_mode & 0o001}
    argv = [bubblewrap.program, "--dev-bind", "/", "/"]
    argv += [word for folder in sorted(closed) for word in ("--tmpfs", folder)]
    for path in needed:
        argv += ["--dir", path.parent, "--ro-bind", path, path]
    argv += [
        "setpriv",
        "--reuid=65534",
        "--regid=65534",
        "--clear-groups",
        "env",
        "USER=nobody",
        "LOGNAME=nobody",
    ]
    argv += [sys.executable, "-m", "pytest", "-q", "--full", "-p", "no:cacheprovider", Path(__file__).parent]

    done = subprocess.run(argv, cwd=project, capture_output=True, text=True)

    assert done.returncode == 0, done.stdout + done.stderr
