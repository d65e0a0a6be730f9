import json
import os
import shlex
import shutil
import subprocess

import pytest

from abreast.editable import find
from support.installs import WHEELS, Installed
from support.repos import git, make_repo, write_files

WHERE = "import shop; print(shop.PLACE)"
EXACT = "[tool.hatch.build]\ndev-mode-exact = true"


def full(*values):
    return pytest.param(*values, marks=pytest.mark.full)


@pytest.fixture
def project(tmp_path):
    """Installed as pip leaves it for a src layout, without the seconds that pip takes."""
    project = Installed(tmp_path, "hatchling", "src")
    record_install(project, project.repo)
    return project


def record_install(project, source, files="shop.pth,,\n"):
    origin = json.dumps({"url": source.as_uri(), "dir_info": {"editable": True}})
    records = {"shop-1.dist-info/direct_url.json": origin, "shop-1.dist-info/RECORD": files}
    write_files(project.site, records | {"shop.pth": f"{source}/src\n"})


def added(project, commands=()):
    editable = find(project.repo, project.env, commands)
    assert editable.problems == []
    return editable.environment(project.worktree)


@pytest.mark.parametrize(
    ("backend", "layout", "settings"),
    [
        ("setuptools", "flat", ""),
        full("setuptools", "src", ""),
        full("hatchling", "src", ""),
        full("hatchling", "flat", ""),
        full("hatchling", "src", EXACT),
        full("flit-core", "src", ""),
        full("poetry-core", "src", ""),
        full("pdm-backend", "src", ""),
    ],
)
def test_the_worktrees_code_is_imported_and_never_the_checkouts(tmp_path, backend, layout, settings):
    project = Installed(tmp_path, backend, layout, settings)
    project.pip("-e", project.repo)
    variables = added(project)
    assert project.run(WHERE, {}) == "checkout"
    assert project.run(WHERE, variables) == "unit-1"
    assert project.run("import shop.old", variables).startswith("ModuleNotFoundError")
    shutil.rmtree(project.worktree / project.package)
    assert "NotFoundError" in project.run(WHERE, variables)


@pytest.mark.full
def test_a_plain_install_of_the_checkout_gives_way_too(tmp_path):
    project = Installed(tmp_path, "flit-core", "src")
    project.pip(project.repo)
    assert project.run(WHERE, added(project)) == "unit-1"


@pytest.mark.full
def test_a_strict_install_is_refused(tmp_path):
    project = Installed(tmp_path, "setuptools", "src")
    project.pip("-e", project.repo, "--config-settings", "editable_mode=strict")
    [problem] = find(project.repo, project.env, []).problems
    assert "strict mode" in problem


@pytest.mark.full
def test_the_command_for_a_repointed_install_repairs_it(tmp_path):
    project = Installed(tmp_path, "flit-core", "src")
    subprocess.run([project.python, "-m", "ensurepip"], check=True)
    editable = find(project.pip("-e", project.repo).repo, project.env, [])
    project.pip("-e", project.worktree)
    [sentence] = editable.repointed()
    offline = {"PIP_NO_INDEX": "1", "PIP_FIND_LINKS": WHEELS.as_uri()}
    subprocess.run(sentence.partition("Run: ")[2], shell=True, env=os.environ | offline, check=True)
    assert (editable.repointed(), project.run(WHERE, {})) == ([], "checkout")


def test_a_deleted_package_is_not_found_in_the_checkout(project):
    shutil.rmtree(project.worktree / project.package)
    assert project.run(WHERE, added(project)) == "ModuleNotFoundError: No module named 'shop'"


def test_an_install_that_a_sibling_repointed_is_harmless_and_reported(project):
    editable, sibling = find(project.repo, project.env, []), project.add_worktree("unit-2")
    assert editable.repointed() == []
    record_install(project, sibling)
    shutil.rmtree(project.worktree / project.package)
    assert project.run(WHERE, {}) == "unit-2"
    assert "ModuleNotFoundError" in project.run(WHERE, editable.environment(project.worktree))
    [sentence] = editable.repointed()
    assert f"now comes from {sibling}" in sentence
    assert shlex.split(sentence.partition("Run: ")[2])[-2:] == ["-e", str(project.repo)]


def test_an_install_that_an_agent_added_is_reported_after_its_worktree_is_gone(tmp_path):
    project = Installed(tmp_path, "hatchling", "src")
    editable = find(project.repo, project.env, [])
    record_install(project, project.worktree)
    git(project.repo, "worktree", "remove", "--force", project.worktree)
    [sentence] = editable.repointed()
    assert sentence.endswith("-m pip uninstall shop")


def test_an_environment_that_no_command_shows_is_redirected_all_the_same(project):
    variables = find(project.repo, {"PATH": os.defpath}, ["conda run -n shop pytest"]).environment(
        project.worktree
    )
    assert project.run(WHERE, variables) == "unit-1"


def test_a_run_from_a_linked_worktree_redirects_the_main_checkouts_install(project):
    editable = find(project.add_worktree("mine"), project.env, [])
    assert project.run(WHERE, editable.environment(project.worktree)) == "unit-1"


def test_what_else_the_user_imports_stays(project, tmp_path):
    clone = make_repo(project.repo / "vendor/dep", {"dep.py": ""})
    write_files(project.site, {"dep.pth": str(clone), "library.py": "", "sitecustomize.py": "MINE = 1"})
    write_files(tmp_path, {"mine/extra.py": "", "unit-1/tools/tool.py": ""})
    project.env["PYTHONPATH"] = f"{tmp_path}/mine:{project.repo}/tools"
    code = "import dep, library, extra, tool, sitecustomize; print(sitecustomize.MINE)"
    assert project.run(code, added(project)) == "1"


def test_a_compiled_extension_is_refused_in_every_environment_that_gates_would_use(project, tmp_path):
    write_files(project.repo, {"src/shop/fast.cpython-311-x86_64-linux-gnu.so": ""})
    scripts = {
        "bin/lint": f"#!/bin/sh\n'''exec' \"{project.python}\" \"$0\" \"$@\"\n' '''\n",
        "shims/python3": f'#!/bin/sh\nexec "{project.python}" "$@"\n',
    }
    write_files(tmp_path, scripts)
    for name in scripts:
        (tmp_path / name).chmod(0o755)
    ways = [
        (project.env, "true"),
        ({"VIRTUAL_ENV": str(project.venv)}, "true"),
        ({}, f'"{project.python}" -m pytest'),
        ({"HOME": str(project.repo)}, ". ~/.venv/bin/activate && pytest"),
        ({"PATH": f"{tmp_path}/bin"}, "cd src && lint"),
        ({"PATH": f"{tmp_path}/shims"}, "true"),
        ({"PYTHONUSERBASE": str(project.venv)}, "/opt/plain/bin/python -m pytest"),
    ]
    for env, command in ways:
        [problem] = find(project.repo, env, [command]).problems
        assert "compiled extension" in problem
    assert find(project.repo, {}, [".venv/bin/pytest"]).problems == [], "each worktree makes its own"
    git(project.repo, "add", "src")
    assert find(project.repo, project.env, []).problems == [], "a committed one comes along"


def test_an_import_hook_that_is_not_known_is_refused(project):
    record_install(project, project.repo, files="_shop_loader.py,,\n")
    [problem] = find(project.repo, project.env, []).problems
    assert "cannot point at a worktree" in problem


@pytest.mark.parametrize(
    ("command", "way_out"),
    [
        ("PYTHONPATH=. pytest", "`PYTHONPATH=.:$PYTHONPATH`"),
        ("sh check.sh", "`PYTHONPATH=tests:$PYTHONPATH`"),
        ("python -u -I -m pytest", "Leave out `-I`"),
        ("PYTHONPATH=.:$PYTHONPATH python -m pytest -I", None),
    ],
)
def test_a_gate_that_would_drop_the_redirection_is_refused(project, command, way_out):
    write_files(project.repo, {"check.sh": "export PYTHONPATH=tests\npytest\n"})
    problems = find(project.repo, project.env, [command]).problems
    assert [way_out in problem for problem in problems] == ([True] if way_out else [])


def test_another_kind_of_project_gets_nothing_and_starts_nothing(project, tmp_path):
    write_files(tmp_path, {"shims/python3": f"#!/bin/sh\n: > {tmp_path}/started\n"})
    (tmp_path / "shims/python3").chmod(0o755)
    repo = make_repo(tmp_path / "node")
    editable = find(repo, {"PATH": f"{tmp_path}/shims:{project.env['PATH']}"}, ["PYTHONPATH=. npm test"])
    assert (editable.environment(repo), editable.problems, editable.repointed()) == ({}, [], [])
    assert not (tmp_path / "started").exists()
