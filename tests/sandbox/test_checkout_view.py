"""What a gate finds at the path of the user's checkout."""

import os
import subprocess
import sys

import pytest
from msgspec.structs import replace

from abreast import sandbox
from support.repos import commit, git, make_repo, write_files

FILES = {
    ".gitignore": "node_modules\ndist\n.env\n.venv\ndata\n_version.py\n*.so\ncompiled\n.trees\n",
    "top.txt": "old",
    "gone.txt": "old",
    "bin/greet": "echo old",
    "packages/lib/index.js": "exports.word = 'old'",
    "packages/gone/index.js": "",
    "src/module.py": "word = 'old'",
}
IGNORED = {
    ".env": "KEY=1",
    "data/rows.csv": "1",
    "src/_version.py": "version = 1",
    "node_modules/dep/index.js": "exports.word = 'dep'",
    "node_modules/.cache/old": "",
    "packages/gone/node_modules/dep/index.js": "",
    "packages/lib/node_modules/dep/index.js": "exports.word = 'inner'",
}
STALE = {"packages/lib/dist/index.js": "stale", "src/fast.so": "stale", "compiled/deep/index.js": "stale"}


@pytest.fixture
def checkout(tmp_path):
    folder = make_repo(tmp_path / "l'été 2/checkout", FILES)
    write_files(folder, {**IGNORED, **STALE, "untracked.txt": ""})
    (folder / "node_modules/lib").symlink_to("../packages/lib")
    return folder


@pytest.fixture(params=["../trees", ".trees"])
def candidate(request, checkout):
    folder = (checkout / request.param / "candidate").resolve()
    git(checkout, "worktree", "add", "-q", "--detach", folder)
    git(checkout, "worktree", "add", "-q", "--detach", folder.with_name("unit"))
    git(folder, "rm", "-rq", "gone.txt", "packages/gone")
    (folder / "bin/greet").chmod(0o755)
    changed = ("top.txt", "bin/greet", "packages/lib/index.js", "src/module.py")
    commit(folder, {name: FILES[name].replace("old", "new") for name in changed})
    (folder / "node_modules").symlink_to(checkout / "node_modules")
    return folder


@pytest.fixture(params=["auto", "strict without overlays"])
def gate(request, bubblewrap, checkout, candidate, sandboxed, tmp_path):
    support = bubblewrap if request.param == "auto" else replace(bubblewrap, overlays=False)

    def run(command, *, others=(), writable=(), **options):
        policy = sandbox.Policy(
            mode=request.param.split()[0],
            folder=str(candidate),
            read_only=(str(checkout), str(checkout / ".git"), str(checkout / "bin")),
            writable=(str(candidate), *map(str, writable)),
            hidden=(str(candidate.parent),),
        )
        places = (candidate, [checkout, *others], tmp_path / "views")
        with sandbox.checkout_view(support, policy, *places, **options) as view:
            ran = sandboxed(view.policy, f"set -e; {command}", ROOT=str(checkout))
        assert ran.code == 0, ran.output
        assert not os.listdir(tmp_path / "views")
        run.withheld = {os.path.relpath(path, checkout) for path in view.withheld}
        return ran.output.split()

    return run


def snapshot(checkout):
    files = (path for path in checkout.rglob("*") if not {".git", ".trees"} & set(path.parts))
    return {path: path.is_file() and path.read_bytes() for path in files}


def test_every_way_into_a_checkout_leads_to_the_candidate(gate, checkout):
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", checkout / ".venv"], check=True)
    (next(checkout.glob(".venv/lib/*/site-packages")) / "project.pth").write_text(str(checkout / "src"))
    git(checkout, "worktree", "add", "-q", "--detach", checkout.with_name("second"))

    assert (
        gate(
            """node -p 'require("lib").word'
        "$ROOT/.venv/bin/python" -c 'import module, _version; print(module.word)'
        PATH="$ROOT/bin:$PATH" greet
        cat "$ROOT/../second/top.txt"
        """,
            others=[checkout.with_name("second"), checkout.with_name("removed")],
        )
        == ["new"] * 4
    )


def test_it_holds_the_candidates_files_and_the_ignored_ones_and_no_others(gate):
    found = gate('cd "$ROOT"; find . -name .git -prune -o -name .trees -prune -o -type f -print')

    expected = {name for name in (*FILES, *IGNORED) if "gone" not in name}
    assert {name[2:] for name in found} - {"node_modules/.cache/old"} == expected - {
        "node_modules/.cache/old"
    }


def test_stale_output_gives_way_to_what_the_gate_builds(gate):
    assert gate(
        """test ! -e node_modules/lib/dist/index.js
        mkdir packages/lib/dist; echo fresh > packages/lib/dist/index.js
        cat node_modules/lib/dist/index.js"""
    ) == ["fresh"]
    assert gate.withheld == {"packages/lib/dist", "src/fast.so", "compiled"}


def test_a_link_to_output_that_lies_elsewhere_is_withheld_too(gate, checkout):
    (checkout / "compiled").rename(checkout.with_name("elsewhere"))
    (checkout / "compiled").symlink_to(checkout.with_name("elsewhere"))

    gate('test ! -e "$ROOT/compiled/deep/index.js"')


def test_the_caller_can_replace_or_remove_an_ignored_path(gate):
    command = 'echo own > src/_version.py; cat "$ROOT/src/_version.py"; test ! -e "$ROOT/.env"'
    assert gate(command, built=["src/_version.py"], deleted=[".env"]) == ["own"]


def test_a_file_that_the_candidate_adds_to_an_ignored_folder_joins_the_others(gate, candidate):
    write_files(candidate, {"data/more.csv": "2", ".env": "KEY=2"})
    git(candidate, "add", "-f", "data", ".env")

    assert gate('cd "$ROOT"; cat data/rows.csv data/more.csv .env') == ["12KEY=2"]


@pytest.mark.parametrize("packages", [0, 201])
def test_tools_keep_caches_and_the_checkout_stays_as_it_was(packages, gate, checkout):
    write_files(checkout, {f"node_modules/dep{n}/index.js": "" for n in range(packages)})
    before = snapshot(checkout)

    assert gate(
        """mkdir -p node_modules/.cache/tool; echo kept > node_modules/.cache/tool/entry
        cat node_modules/.cache/tool/entry; cd "$ROOT"
        for file in .env data/rows.csv node_modules/dep/index.js top.txt new.txt; do
            (echo changed > $file) 2>/dev/null || true
        done"""
    ) == ["kept"]
    assert snapshot(checkout) == before


def test_writable_opens_an_ignored_folder_but_shows_no_tracked_one(gate, checkout):
    writable = [checkout, checkout / "data", checkout / "bin"]

    assert gate('touch "$ROOT/data/new"; sh "$ROOT/bin/greet"', writable=writable) == ["new"]
    assert (checkout / "data/new").exists()


def test_no_units_worktree_is_in_sight_and_git_works(gate):
    assert gate("ls ..; git log -1 --format=%s") == ["candidate", "Change", "files"]


def test_reading_through_the_view_sets_the_candidates_access_times(gate, candidate):
    names = ["top.txt", "bin/greet", "packages/lib/index.js", "src/module.py"]
    for name in names:
        os.utime(candidate / name, (0, (candidate / name).stat().st_mtime))

    gate('cat "$ROOT/top.txt" "$ROOT/bin/greet" node_modules/lib/index.js')

    assert [name for name in names if not (candidate / name).stat().st_atime] == ["src/module.py"]
