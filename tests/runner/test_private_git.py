"""Each unit and each verification has a git folder of its own, and what is made there comes home."""

import hashlib
import shutil
import subprocess
from pathlib import Path

import pytest

from support.repos import abreast, git, make_repo
from support.runs import Project, command, executable, unit

COMMIT = "git add -A; git commit -qm step"


def with_remote(project):
    remote = project.root / "origin.git"
    project.git("init", "-q", "--bare", remote)
    project.git("remote", "add", "origin", remote)
    project.git("push", "-q", "origin", "main")
    return remote


def left_unmerged(project):
    ended = project.run(unit("one", "echo 1 > one; exit 1", "**"))
    return Path(ended.units["one"]["worktree"]), ended.units["one"]["branch"]


def test_neither_a_unit_nor_a_gate_reaches_the_users_stash_refs_config_or_hooks(project):
    project.git("branch", "mine")
    (project.repo / "README.md").write_text("half an idea")
    project.git("stash", "-q")
    executable(project.root / "hook", 'echo ran >> "$NOTES/hook"')
    (project.repo / ".git/hooks").mkdir(exist_ok=True)
    (project.repo / ".git/hooks/pre-commit").symlink_to(project.root / "hook")

    def look():
        files = [(project.repo / ".git" / name).read_text() for name in ("config", "hooks/pre-commit")]
        return files, project.git("stash", "list"), project.git("rev-parse", "mine")

    before = look()
    careless = """git stash pop; git config user.email agent@example.invalid
        echo 'exit 1' > "$(git rev-parse --git-path hooks)/pre-commit"; git branch -D mine"""
    # The gate passes only if `mine` is there again for each verification.
    ended = project.run(unit("one", f"touch one; {COMMIT}; {careless}", "**"), gates=[careless])
    assert (ended.fates, project.note("hook"), look()) == ({"one": "done"}, "ran\n", before)
    assert project.git("diff", "--name-only", "main", ended.branch) == "one"
    assert (list(project.repo.glob(".git/abreast/git/*")), project.git("for-each-ref", "refs/abreast")) == (
        [],
        "",
    )


def test_only_a_command_or_a_unit_that_says_so_pushes(project):
    remote = with_remote(project)
    project.git("remote", "add", "other", remote)
    project.git("config", "remote.other.pushurl", remote)
    script = f"""touch "$ABREAST_UNIT"; git fetch -q other || exit 1; number=0
        for to in origin other '{remote}'; do number=$((number + 1))
            git push -q "$to" "HEAD:refs/heads/$ABREAST_UNIT$number" 2>> "$NOTES/$ABREAST_UNIT.said"
        done; true"""
    ended = project.run(unit("no", script), unit("yes", script, push=True), command("own", script))
    assert ended.code == 0 and project.note("no.said").count("`push: true`") == 3
    pushed = git(remote, "branch", "--format=%(refname:short)").split()
    assert pushed == ["main", "own1", "own2", "own3", "yes1", "yes2", "yes3"]


def test_side_branches_and_tags_are_kept_and_named_even_when_packed(project):
    script = f"""git switch -qc idea/x; echo kept > one; {COMMIT}; git tag -am 'A note' v1; git switch -q -
        git branch nothing-new; echo final > one; git gc -q"""
    ended = project.run(unit("one", script), gates=["true"], options=["--land"])
    assert (ended.code, abreast(project.repo, "clean").returncode) == (0, 0)
    project.git("gc", "-q", "--prune=now")
    branch, tag = project.git("for-each-ref", "--format=%(refname:short)", "refs/*/abreast/*").split()
    assert "-one+branch-idea-x-" in branch and branch in ended.warnings and tag in ended.warnings
    assert (project.read(branch, "one"), "A note" in project.git("cat-file", "-p", tag)) == ("kept", True)


def test_what_was_configured_in_a_worktree_is_never_run_by_abreast(project):
    library = make_repo(project.root / "library", {"lib.txt": "lib\n"})
    project.git("-c", "protocol.file.allow=always", "submodule", "add", "-q", library, "vendor")
    project.git("commit", "-qm", "Add a submodule")
    executable(project.root / "planted", 'echo "$0" >> "$NOTES/planted"; cat')
    plant = f"""for folder in . vendor; do (cd $folder
        for key in filter.x.clean filter.x.smudge core.fsmonitor; do
            git config $key '{project.root}/planted'; done
        for hook in reference-transaction post-checkout post-index-change; do
            cp '{project.root}/planted' "$(git rev-parse --git-path hooks)/$hook"; done
        echo '* filter=x' > "$(git rev-parse --git-path info/attributes)"
        ); done; touch -t 200101010000 README.md vendor/lib.txt"""
    script = f'echo work > one; {COMMIT}; {plant}; abreast diff one > "$NOTES/diff"'
    ended = project.run(unit("one", script), gates=[plant])
    assert (ended.code, "+work" in project.note("diff"), project.note("planted")) == (0, True, "")


def test_a_link_in_the_git_folder_leads_no_write_to_the_users(project):
    project.git("branch", "abreast-like/x")
    script = f"""touch one; own=$(git rev-parse --git-dir); rm -r "$own/refs/heads/abreast" "$own/index"
        ln -s '{project.repo}/.git/refs/heads/abreast-like' "$own/refs/heads/abreast"
        ln -s '{project.repo}/.git/index' "$own/index" """
    index = (project.repo / ".git/index").read_bytes()
    assert project.run(unit("one", script)).fates == {"one": "done"}
    assert project.git("branch", "--list", "abreast-like/*").split() == ["abreast-like/x"]
    assert (project.repo / ".git/index").read_bytes() == index


@pytest.mark.full
def test_a_filters_key_and_the_users_excludes_are_there(project):
    (project.repo / ".git/git-crypt").mkdir()
    (project.repo / ".git/git-crypt/key").touch()
    (project.repo / ".git/info").mkdir(exist_ok=True)
    (project.repo / ".git/info/exclude").write_text("*.mine\n")
    for key in ("clean", "smudge"):
        project.git(
            "config", f"filter.c.{key}", 'test -f "$(git rev-parse --git-dir)/git-crypt/key" && tr a-z n-za-m'
        )
    project.git("config", "filter.c.required", "true")
    project.commit({".gitattributes": "secret filter=c\n", "secret": "hello\n"})
    ended = project.run(
        command("one", f"touch a.mine; echo abc >> secret; {COMMIT}", "**"), gates=["grep hello secret"]
    )
    assert (project.read(ended.branch, "secret"), "a.mine" in project.files(ended.branch)) == (
        "uryyb\nnop",
        False,
    )


def test_large_files_come_home_unless_they_are_not_what_their_name_says(project):
    good, bad = (hashlib.sha256(text).hexdigest() for text in (b"large", b"other"))
    paths = [f"lfs/objects/{name[:2]}/{name[2:4]}/{name}" for name in (good, bad)]
    write = "; ".join(f"mkdir -p {Path(path).parent}; printf large > {path}" for path in paths)
    project.run(command("one", f'touch one; cd "$(git rev-parse --git-dir)"; {write}'))
    assert [(project.repo / ".git" / path).exists() for path in paths] == [True, False]


@pytest.mark.parametrize("option", ["--depth=1", "--filter=blob:none"])
@pytest.mark.full
def test_a_shallow_or_partial_clone(project, option):
    project.commit({"one": "old\n"})
    project.commit({"one": "new\n"})
    project.git("config", "uploadpack.allowFilter", "true")
    clone = Project(project.root / "clone")
    settings = [(key, clone.git("config", key)) for key in ("user.name", "user.email")]
    shutil.rmtree(clone.repo)
    git(
        clone.root,
        "clone",
        "-q",
        option,
        *(f"-c{k}={v}" for k, v in settings),
        project.repo.as_uri(),
        clone.repo,
    )
    ended = clone.run(command("one", f"set -e; git log -p; echo more >> one; {COMMIT}"), gates=["git log -p"])
    assert (ended.code, clone.read(ended.branch, "one")) == (0, "new\nmore")
    clone.git("gc", "-q")
    clone.git("fsck")


def test_the_users_gc_takes_nothing_from_a_unit_or_a_verification(project):
    prune = f"git -C '{project.repo}' gc -q --prune=now"
    script = f"touch one; {COMMIT}; await base; {prune}; git fsck || exit 1"
    ended = project.run(unit("one", script), gates=[f'{prune} && git log -p && touch "$NOTES/base"'])
    assert (ended.code, project.files(ended.branch)) == (0, {"one"})


def test_work_on_a_branch_that_the_user_has_pruned_is_held_and_kept(project):
    project.git("switch", "-qc", "gone")
    project.commit({"theirs": "1"})
    project.commit({"theirs": "2"})
    project.git("switch", "-q", "main")
    script = f"""git merge -q gone; echo work > one; {COMMIT}; cd '{project.repo}'
        git branch -D gone; git reflog expire --expire=now --all; git gc -q --prune=now"""
    ended = project.run(command("one", script, "**"), sandbox="off")
    assert ended.fates == {"one": "unclear"}
    assert project.read(ended.units["one"]["why"].split()[-1], "one") == "work"
    project.git("fsck")


def test_commits_outlive_a_killed_runner_and_a_deleted_worktree(project):
    runner = project.start(
        "run",
        project.plan(
            unit("one", f'[ $TRY = 2 ] && finish; touch one; {COMMIT}; pwd > "$NOTES/on"; sleep 600')
        ),
    )
    worktree = project.await_note("on").strip()
    runner.kill()
    runner.communicate()
    shutil.rmtree(worktree)
    assert project.files(project.abreast("resume").units["one"]["branch"]) == {"one"}


def test_a_person_commits_in_the_worktree_and_finds_the_run_from_there(project):
    worktree, branch = left_unmerged(project)
    (worktree / "by-hand").touch()
    subprocess.run(COMMIT, shell=True, cwd=worktree, check=True)
    assert project.abreast("status", folder=worktree).fates == {"one": "agent_error"}
    ended = project.abreast("resume")
    assert (ended.code, project.files(ended.branch)) == (0, {"one", "by-hand"})
    assert "step" in project.git("log", "--format=%s", branch)


@pytest.mark.parametrize("is_deleted", [False, True])
@pytest.mark.full
def test_a_person_commits_on_the_units_branch_in_their_own_repository(project, is_deleted):
    worktree, branch = left_unmerged(project)
    project.git("switch", "-q", branch)
    project.commit({"one": "theirs\n"})
    project.git("switch", "-q", "main")
    if is_deleted:
        shutil.rmtree(worktree)
    ended = project.abreast("resume")
    assert (ended.code, project.read(ended.branch, "one")) == (0, "theirs")


@pytest.mark.full
def test_the_units_branch_never_moves_under_the_users_checkout(project):
    worktree, branch = left_unmerged(project)
    project.git("switch", "-q", branch)
    (worktree / "by-hand").touch()
    refused = abreast(project.repo, "resume")
    assert "Switch to another branch" in refused.stdout + refused.stderr
    assert project.git("status", "--porcelain") == ""
    project.git("switch", "-q", "main")
    assert project.files(project.abreast("resume").branch) == {"one", "by-hand"}


@pytest.mark.full
def test_a_later_attempt_sees_the_users_refs_as_they_are_then(project):
    project.run(
        unit("one", "git branch own; touch one; [ $TRY = 2 ] || exit 1; git rev-parse main own > one")
    )
    old = project.git("rev-parse", "main")
    project.commit({"meanwhile": ""})
    ended = project.abreast("resume", "--retry", "one")
    assert project.read(ended.branch, "one").split() == [project.git("rev-parse", "main"), old]


@pytest.mark.full
def test_a_red_base_names_the_dot_folder_and_the_way_out(project, monkeypatch):
    plan = project.plan(command("one", "pwd > one"), gates=["! pwd | grep -F /.worktrees"])
    red = abreast(project.repo, "run", plan)
    assert "dot folder" in " ".join(red.stdout.split()) and "ABREAST_WORKTREES" in red.stdout
    monkeypatch.setenv("ABREAST_WORKTREES", str(project.root / "elsewhere"))
    assert project.read(project.abreast("run", plan).branch, "one") == str(project.root / "elsewhere/one-1")


def test_a_folder_for_worktrees_that_cannot_be_written_is_named_before_anything_starts(project):
    (project.root / ".worktrees").mkdir(mode=0o555)
    run = ["abreast", "run", project.plan(command("one", "touch one"))]
    if project.root.stat().st_uid == 0:  # Root gives up its right to ignore permissions.
        run[:0] = ["setpriv", "--bounding-set=-dac_override", "--inh-caps=-all"]
    done = subprocess.run(run, cwd=project.repo, capture_output=True, text=True)
    assert (done.returncode, "ABREAST_WORKTREES" in done.stderr) == (2, True)
