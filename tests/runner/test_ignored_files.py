"""What is green in the checkout is green on the base, or the report says what is missing."""

import json
import shlex
import subprocess
import sys

import pytest

from support.runs import command, executable

PYTHON = shlex.quote(sys.executable)


def write(project, files):
    for path, text in files.items():
        (project.repo / path).parent.mkdir(parents=True, exist_ok=True)
        (project.repo / path).write_text(text)


def run_prompt(project, script, gate):
    evidence = f'EVIDENCE=\'[{{"command": "{gate}", "last_line": "12 passed"}}]\''
    agent = project.agent("agent", f"{evidence}\n{script}")["command"]
    return project.abreast("run", "-p", "work", "--gate", gate, "--agent-command", agent)


def test_worktrees_get_the_ignored_files_that_the_base_needs_and_never_secrets(project):
    needed = {"pkg/_version.py": "version = '1'\n", "node_modules/dep/index.js": "1\n"}
    secret = {".env": "A=1\n", "local.ini": "db_password = x\n", "certs/server.pem": "x\n"}
    others = {"todo.txt": "later\n", "dist/app.js": "old\n"}
    ignore = "_version.py\nnode_modules\n.env\nlocal.ini\ncerts\ntodo.txt\ndist\n"
    # The agent is at work before the base has passed.
    check = f'until [ -e "$NOTES/started" ]; do sleep 0.05; done; cat {" ".join(needed)}\n'
    project.commit({".gitignore": ignore, "check.sh": check, "pkg/a.py": "1\n"})
    write(project, needed | secret | others)
    script = 'touch "$NOTES/started"; sh check.sh || exit 1; find . -type f > "$NOTES/had"; echo 2 > pkg/a.py'
    ended = run_prompt(project, script, "sh check.sh")
    assert (ended.code, set(ended.report["results"][0]["copied"])) == (0, {"pkg/_version.py", "node_modules"})
    assert "worktrees get copies: node_modules, pkg/_version.py." in ended.warnings
    assert not [path for path in (*secret, "dist/app.js") if path in project.note("had")]
    assert project.files(ended.branch) == {".gitignore", "check.sh", "pkg/a.py"}


def test_old_build_output_never_stands_in_for_a_change(project):
    project.commit(
        {".gitignore": "dist\nschema.py\napi.py\n", "app.js": "ok\n", "schema.json": "", "spec.yml": ""}
    )
    write(project, {"dist/app.js": "ok\n", "schema.py": "ok\n", "api.py": "# Generated from spec.yml\nok\n"})
    ended = run_prompt(project, "echo broken > app.js", "grep -q ok dist/app.js schema.py api.py")
    [blocker] = ended.report["blockers"]
    assert (
        blocker["reason"] == "base_red"
        and "api.py, dist, schema.py, which looks like build" in blocker["advice"]
    )
    assert blocker["command"].startswith("abreast resume --gate 'BUILD && grep")


def test_a_red_base_names_the_build_output_that_it_lacks_even_if_the_error_does_not(project):
    check = "test -e core/dist/index.js || { echo 'Error: no entry for the package'; exit 1; }\n"
    project.commit({".gitignore": "dist\n", "check.sh": check, "core/index.ts": "1\n"})
    write(project, {"core/dist/index.js": "1\n"})
    [blocker] = run_prompt(project, "echo 2 > core/index.ts", "sh check.sh").report["blockers"]
    assert "Not copied, as it looks like build output: core/dist." in blocker["advice"]


def test_an_environment_with_a_copy_of_the_project_counts_as_build_output(project):
    project.commit({".gitignore": ".venv\n", "src/lib.py": "ok\n"})
    origin = json.dumps({"url": project.repo.as_uri(), "dir_info": {}})
    site = ".venv/lib/python3/site-packages"
    write(
        project,
        {".venv/pyvenv.cfg": "", f"{site}/lib.py": "ok\n", f"{site}/lib-1.dist-info/direct_url.json": origin},
    )
    [blocker] = run_prompt(project, "echo broken > src/lib.py", f"grep ok {site}/lib.py").report["blockers"]
    assert ".venv, which looks like build output" in blocker["advice"]


@pytest.mark.full
def test_a_red_base_quotes_the_error_and_offers_to_copy_the_secret_that_it_lacks(project):
    test = "import os\nif not os.path.exists('.env'): os.environ['DATABASE_URL']\ndef test_a(): pass\n"
    project.commit({".gitignore": ".env\n", "test_a.py": test})
    write(project, {".env": "DATABASE_URL=somewhere\n"})
    gate = f"PYTEST_DISABLE_PLUGIN_AUTOLOAD=1 {PYTHON} -m pytest -q"
    [blocker] = project.run(command("one", "touch one"), gates=[gate]).report["blockers"]
    assert "fails with \"KeyError: 'DATABASE_URL'\"" in blocker["why"]
    assert blocker["command"] == "abreast resume --copy .env"
    assert project.abreast(*blocker["command"].split()[1:]).code == 0


@pytest.mark.full
def test_a_missing_sibling_is_named_with_the_command_that_supplies_it(project):
    executable(project.root / "shared/check", "true")
    [blocker] = project.run(command("one", "touch one"), gates=["../shared/check"]).report["blockers"]
    assert "It needs ../shared" in blocker["advice"]
    assert (
        subprocess.run(blocker["command"], shell=True, cwd=project.repo, capture_output=True).returncode == 0
    )


@pytest.mark.full
def test_an_install_is_reused_until_its_inputs_or_its_files_change(project):
    project.commit(
        {
            ".gitignore": "node_modules\n",
            "package.json": '{"scripts": {"postinstall": "sh install.sh"}}',
            "install.sh": 'pwd >> "$NOTES/installs"; mkdir -p node_modules; cp input node_modules',
            "input": "1\n",
        }
    )
    # What one verification adds must be gone in the next, and what it changes must be put back.
    gate = """set -e; cmp input node_modules/input; [ ! -e node_modules/left ]; touch node_modules/left
        grep -c _verify "$NOTES/installs" >> "$NOTES/counts"
        [ ! -e spoils.txt ] || [ -e last.txt ] || echo x >> node_modules/input"""
    steps = {
        "plain": "echo > plain.txt",
        "input": "echo 2 > input",
        "spoils": "echo > spoils.txt",
        "last": "echo > last.txt",
    }
    units, needs = [], []
    for label, script in steps.items():
        units.append(command(label, script, f"{label}*", needs=needs))
        needs = [label]
    ended = project.run(*units, setup=["npm install --offline --no-package-lock --no-audit"], gates=[gate])
    assert (ended.code, project.note("counts").split()) == (0, ["1", "1", "2", "2", "3"])


def test_copied_dependencies_are_as_new_for_each_verification(project):
    project.commit({".gitignore": "node_modules\n", "lib/a": "1\n"})
    write(project, {"node_modules/dep": "good\n"})
    (project.repo / "node_modules/lib").symlink_to(project.repo / "lib")
    gate = "grep -x good node_modules/dep && echo bad > node_modules/dep && cmp lib/a node_modules/lib/a"
    assert project.run(command("lib", "echo 2 > lib/a"), copy=["node_modules"], gates=[gate]).code == 0
    assert (project.repo / "node_modules/dep").read_text() == "good\n"
