"""Whatever a unit does to its files, each ends up on its branch, among the kept files or in its worktree."""

import random
from pathlib import Path

from support.runs import Project, command

NAMES = [
    "a",
    "b",
    "a/a",
    "a/b",
    "b/a",
    "a/a/a",
    "c",
    "c/a",
    "x.out",
    "a/x.out",
    "c/x.out",
    "b/x.out",
    "d.out/a",
]
TRACKED = ["a/a", "a/b", "b"]
# `clear` makes room for a path, whatever stands there or above it.
PREAMBLE = """
clear() {
  up=.; for name in $(dirname "$1" | tr / ' '); do up="$up/$name"; [ -L "$up" -o -f "$up" ] && rm "$up"; done
  mkdir -p "$(dirname "$1")"; rm -rf "$1"
}
cd "$ABREAST_UNIT"
"""
ACTS = [
    "clear {0}; echo {1} > {0}",
    "clear {0}; echo {1} > {0}",
    "clear {0}",
    "clear {0}; mkdir {0}",
    "clear {0}; ln -s nowhere-{1} {0}",
    "clear {0}; echo {1} > {0}; chmod +x {0}",
    "git add -A .; git commit -qm step",
    "git rm -rq --cached --ignore-unmatch {0}; git add -A .",
    "git update-index --assume-unchanged {0} 2>/dev/null",
]
# What git would commit from a fresh index, and what it would ignore. No edit stays hidden.
EPILOGUE = """
cd ..; git ls-files -z | git update-index -z --no-assume-unchanged --stdin
export GIT_INDEX_FILE="$NOTES/$ABREAST_UNIT.index"
git read-tree main; git add -A; git write-tree > "$NOTES/$ABREAST_UNIT.tree"
git ls-files --others --ignored --exclude-standard > "$NOTES/$ABREAST_UNIT.ignored"
"""


def script(seed):
    draw = random.Random(seed)
    acts = [draw.choice(ACTS).format(draw.choice(NAMES), step) for step in range(draw.randint(1, 5))]
    return PREAMBLE + "\n".join(acts) + EPILOGUE


def test_random_changes_are_saved_as_git_would_add_them(tmp_path, monkeypatch, full):
    for batch in range(10 if full else 1):
        project, seeds = Project(tmp_path / str(batch)), range(12 * batch, 12 * (batch + 1))
        monkeypatch.setenv("NOTES", str(project.notes))
        files = {f"seed{seed}/{name}": name for seed in seeds for name in TRACKED}
        project.commit({".gitignore": "*.out\n", **files})
        units = [command(f"seed{seed}", script(seed)) for seed in seeds]
        ended = project.run(*units, limits={"units": len(units), "writers": len(units)})
        assert (ended.code, project.worktrees()) == (0, [])
        [run_folder] = project.repo.glob(".git/abreast/runs/*")
        for label, unit in ended.units.items():
            expected = project.note(f"{label}.tree").strip()
            for result in (unit["branch"], ended.branch):
                assert project.git("diff", "--raw", expected, result, "--", label) == "", label
            for name in project.note(f"{label}.ignored").split():
                assert (run_folder / "kept" / label / name).lstat(), label


def test_what_cannot_be_read_is_saved_or_left_on_disk(project):
    """Root reads everything, so its work merges. For anyone else the worktree stays."""
    project.commit({"tracked/old": "old"})
    ended = project.run(
        command("folder", "mkdir -p folder/shut; echo work > folder/shut/new; chmod 0 folder/shut"),
        command("file", "mkdir file; echo work > file/new; chmod 0 file/new"),
        command("tracked", "echo work > tracked/new; echo work > tracked/old; chmod 0 tracked"),
    )
    for label, name in {"folder": "folder/shut/new", "file": "file/new", "tracked": "tracked/new"}.items():
        if worktree := ended.units[label]["worktree"]:
            assert worktree in " ".join([*ended.units[label]["notes"], ended.units[label]["why"] or ""])
            file = Path(worktree, name)
            file.parent.chmod(0o700)
            file.chmod(0o600)
            assert file.read_text() == "work\n"
        else:
            assert project.read(ended.branch, name) == "work"
    assert "tracked/old" in project.files(ended.branch)
