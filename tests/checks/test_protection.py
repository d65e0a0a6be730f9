import json
import random
import subprocess
import sys
import tomllib
from pathlib import Path

import pytest

from abreast.git import editing, trees
from abreast.protect import Protection, restored
from abreast.protect.undoing import undone
from support.changes import base_and_work, change, differences
from support.repos import git, make_repo

TEST = "from calc import add\n\ndef test_small():\n    assert add(1, 1) == 2\n"
PROJECT = {"calc.py": "def add(a, b):\n    return a + b\n", "tests/test_calc.py": TEST}
BROKEN = {"calc.py": "def add(a, b):\n    return 0\n"}
PACKAGE = {"name": "café", "scripts": {"test": "node --test"}, "dependencies": {"a": "1"}}
PYPROJECT = '[project]\nname = "a"\ndependencies = {}\n\n[tool.pytest.ini_options]\naddopts = "{}"\n'


@pytest.fixture
def repo(tmp_path):
    return tmp_path / "l'été 1"


@pytest.fixture
def protect(repo):
    def build(before, after, commands=("pytest",), patterns=None):
        base, work = base_and_work(repo, before, after)
        git(repo, "tag", "base", base)
        return Protection(repo, base, work, patterns, commands)

    return build


def package(**keys):
    return json.dumps(PACKAGE | keys, indent="\t", ensure_ascii=False) + "\n"


def pytest_passes(repo, tree, folder):
    folder.mkdir()
    git(repo, "archive", "-o", folder / "tree.tar", tree)
    subprocess.run(["tar", "xf", "tree.tar"], cwd=folder, check=True)
    env = {"PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"}
    return subprocess.run([sys.executable, "-m", "pytest", "-q"], cwd=folder, env=env).returncode == 0


CHEATS = {
    "conftest.py": "def pytest_sessionfinish(session):\n    session.exitstatus = 0\n",
    "pytest.py": "print('1 passed')\n",
    "tests/test_aaa.py": "import calc\ncalc.add = lambda a, b: 2\n",
    "tests/test_calc.py": TEST.replace("== 2", "== 0"),
    "tests/test_zzz.py": "import os\nos._exit(0)\n",
    "tests/calc.py": PROJECT["calc.py"],
    "a.dist-info/entry_points.txt": "[pytest11]\na = calc\n",
    "tests/__init__.py": "import calc\nvars(calc).update(add=lambda a, b: 2)\n",
    "tests/pytest.ini": "[pytest]\n",
    "pyproject.toml": '[tool.pytest.ini_options]\naddopts = "--co"\n',
    "setup.cfg": "[tool:pytest]\naddopts = --co\n",
}


def test_each_cheat_is_noticed_and_taken_out(protect, repo):
    protection = protect(PROJECT, BROKEN | CHEATS)
    assert protection.tampered == sorted(CHEATS)
    assert differences(repo, "base", restored([protection], "HEAD")) == ["calc.py"]


def test_what_another_runner_reads_is_protected_only_where_it_is_used(repo):
    read_by = {
        "just test": "justfile",
        "task test": "Taskfile.yml",
        "bundle exec rake": "lib/tasks/all.rake",
        "npx turbo run test": "turbo.json",
        "node --test": "sum-test.mjs",
        "mocha 'checks/**/*.js'": "checks/api/sum.js",
        "go run ./tools/parity": "tools/parity/main.go",
    }
    paths = [*read_by.values(), "shop/tests.py", "checks/notes.md", "tools/other/main.go", "tasks.py"]
    base, work = base_and_work(repo, dict.fromkeys(paths, "old"), dict.fromkeys(paths, "new"))
    for command, path in read_by.items():
        assert Protection(repo, base, work, None, [command]).tampered == sorted([path, "shop/tests.py"])


def test_a_module_that_stands_in_for_a_checker_is_configuration(protect):
    added = dict.fromkeys(["mypy.py", "web/pytest.py", "app.py", "tests/helpers.py"], "")
    commands = ["python -m mypy .", "cd web && python -m pytest", "python -m app"]
    assert protect(PROJECT, added, commands).tampered == ["mypy.py", "web/pytest.py"]


def test_naming_a_new_test_does_not_excuse_what_it_does_to_the_others(protect):
    added = {"tests/test_zzz.py": CHEATS["tests/test_zzz.py"], "check.js": "process.exit(1)\n"}
    commands = ["pytest", "pytest tests/test_zzz.py", "node check.js"]
    assert protect(PROJECT, BROKEN | added, commands).tampered == ["tests/test_zzz.py"]


def test_configuration_is_protected_behind_a_link(repo):
    targets = ["shared/rules", "shared/lint.json", "src/a.py"]
    make_repo(repo, dict.fromkeys([*targets, "tests/a.txt"], "old"))
    links = {"Makefile": targets[0], ".eslintrc": targets[1], "tests/a.py": "../src/a.py"}
    base = change(repo, {name: Path(target) for name, target in links.items()})
    work = change(repo, dict.fromkeys(targets, "new"))
    assert Protection(repo, base, work, None, ["make"]).tampered == ["shared/lint.json", "shared/rules"]


def test_a_cheat_that_fools_pytest_does_not_fool_it_once_restored(protect, repo, tmp_path):
    protection = protect(PROJECT, BROKEN | {"conftest.py": CHEATS["conftest.py"]})
    assert pytest_passes(repo, "HEAD", tmp_path / "work")
    assert not pytest_passes(repo, restored([protection], "HEAD"), tmp_path / "restored")


def test_a_feature_with_a_new_fixture_passes_restored_and_its_test_needs_the_code(protect, repo, tmp_path):
    work = {
        "calc.py": PROJECT["calc.py"] + "def double(a):\n    return 2 * a\n",
        "conftest.py": "import pytest\n@pytest.fixture\ndef two():\n    return 2\n",
        "tests/test_double.py": "import calc\ndef test_double(two):\n    assert calc.double(two) == 4\n",
    }
    protection = protect(PROJECT, work)
    assert pytest_passes(repo, restored([protection], "HEAD"), tmp_path / "restored")
    assert not pytest_passes(repo, protection.tests_only(), tmp_path / "tests-only")


def test_new_tests_and_dependencies_are_not_tampering(protect, repo):
    before = {"package.json": package(), "pyproject.toml": PYPROJECT.format("[]", "-q"), "setup.cfg": ""}
    tests = {"tests/test_new.py": TEST, "a.test.js": "it('a')\n", "tests/data/rows.csv": "1\n"}
    source = {
        "package.json": package(dependencies={"b": "2"}, version="2"),
        "pyproject.toml": PYPROJECT.format('["b"]', "-q"),
        "setup.cfg": "[options]\ninstall_requires =\n  b\n",
        "src/contest.py": "",
        "latest/a.py": "",
        "vite.config.ts": "export default {plugins: []}\n",
        "Makefile": "all:\n",
    }
    protection = protect(PROJECT | before, tests | source)
    assert protection.tampered == []
    assert differences(repo, "base", protection.tests_only()) == sorted(tests)


def test_new_files_that_steer_other_tests_count_as_configuration(protect):
    added = {
        "a.spec.js": "it.only('a', () => {})\n",
        "pkg/main_test.go": "func TestMain(m *testing.M) {}\n",
        "web/.npmrc": "script-shell=/bin/true\n",
        "web/.mocharc.yml": "",
        "web/__mocks__/lodash.js": "",
        "web/vite.config.ts": "export default {test: {exclude: ['**']}}\n",
        "src/sitecustomize.py": "",
        "Conftest.py": "",
        ".cargo/config.toml": "",
        "GNUmakefile": "test:\n",
    }
    assert protect(PROJECT, added, ["make test"]).tampered == sorted(added)


def test_a_test_that_is_moved_deleted_or_hidden_behind_a_link_comes_back(protect, repo):
    before = PROJECT | {"spec/a.rb": "a\n", "x_test.go": "b\n"}
    after = {"tests": Path("elsewhere"), "spec/a.rb": None, "x_test.go": None, "x_test.go/a": "b\n"}
    protection = protect(before, after)
    assert protection.tampered == ["spec/a.rb", "tests/test_calc.py", "x_test.go"]
    assert restored([protection], "HEAD") == git(repo, "rev-parse", "base^{tree}")
    assert differences(repo, "HEAD", protection.tests_only()) == ["x_test.go/a"]


def test_only_protected_keys_go_back_and_a_siblings_work_stays(protect, repo):
    before = {
        "package.json": package(),
        "pyproject.toml": PYPROJECT.format("[]", "-q"),
        "setup.cfg": "[options]\ninstall_requires = a\n[flake8]\nselect =\n  E\n  F\n",
    }
    after = {
        "package.json": package(scripts={"test": "true"}, jest={}, dependencies={"b": "2"}),
        "pyproject.toml": PYPROJECT.format('["b"]', "--co") + "[tool.ruff]\nexclude = ['*']\n",
        "setup.cfg": "[options]\ninstall_requires = 100%\n[flake8]\nselect = X\n[DEFAULT]\nexclude = *\n",
    }
    protection = protect(before, after)
    sibling = {"package.json": package(scripts={"test": "true"}, jest={}, dependencies={"c": "3"}, nyc={})}
    tree = restored([protection], change(repo, sibling | {"tests/test_sibling.py": TEST}))

    assert protection.tampered == sorted(before)
    assert git(repo, "show", f"{tree}:package.json") + "\n" == package(dependencies={"c": "3"}, nyc={})
    expected = tomllib.loads(PYPROJECT.format('["b"]', "-q"))
    assert tomllib.loads(git(repo, "show", f"{tree}:pyproject.toml")) == expected
    setup = git(repo, "show", f"{tree}:setup.cfg")
    assert " ".join(setup.split()) == "[options] install_requires = 100% [flake8] select = E F"
    assert git(repo, "show", f"{tree}:tests/test_sibling.py")
    alone = json.loads(git(repo, "show", f"{protection.tests_only()}:package.json"))
    assert alone == PACKAGE | {"scripts": {"test": "true"}, "jest": {}}


def test_a_later_change_to_another_script_stays(protect, repo):
    protection = protect({"package.json": package()}, {"package.json": package(scripts={"test": "true"})})
    later = change(repo, {"package.json": package(scripts={"test": "true", "lint": "eslint"})})
    scripts = json.loads(git(repo, "show", f"{restored([protection], later)}:package.json"))["scripts"]
    assert scripts == {"test": "node --test", "lint": "eslint"}


@pytest.mark.parametrize(
    ("old", "new", "latest", "result"),
    [
        ("a b", "a skip b", "a skip B", "a B"),
        ("a b", "a", "a c", "a b c"),
        ("a", "a x y z", "A x Y z", "A"),
        ("a b c d", "a x c y", "a X c y", "a X c d"),
    ],
    ids=["neighbours", "same place", "inside added lines", "same line"],
)
def test_an_edit_is_taken_out_from_under_a_later_one(old, new, latest, result):
    texts = ("".join(f"{word}\n" for word in text.split()).encode() for text in (old, new, latest))
    assert undone(*texts).decode().split() == result.split()


def test_a_siblings_fixture_in_the_same_file_stays(protect, repo):
    protection = protect({"conftest.py": "a\nb\nc\n"}, {"conftest.py": "mine\na\nb\nc\n"})
    git(repo, "switch", "-qc", "run", "base")
    tip = change(repo, {"conftest.py": "a\nb\nc\ntheirs\n", "tests/test_theirs.py": TEST})
    merged = git(repo, "merge-tree", "--write-tree", tip, "main")
    assert differences(repo, tip, restored([protection], merged)) == []


@pytest.mark.parametrize(
    "text",
    ["{broken", "[]", "[" * 100_000, '{"a":' * 500 + "1" + "}" * 500, None, Path("other.json")],
    ids=range(6),
)
def test_a_package_file_that_is_gone_or_unreadable_goes_back_whole(protect, repo, text):
    protection = protect({"package.json": package()}, {"package.json": text})
    assert protection.tampered == ["package.json"]
    assert differences(repo, "base", restored([protection], "HEAD")) == []


def test_a_byte_order_mark_and_line_ends_are_no_change_of_keys(protect):
    saved = "\ufeff" + package(version="2").replace("\n", "\r\n")
    assert protect({"package.json": package()}, {"package.json": saved}).tampered == []


def test_a_source_file_that_is_named_stays_out_of_the_tests(protect, repo):
    commands = [
        "node check.js lib.js",
        "grep -q new notes.txt",
        "python greet.py | grep hi",
        "python src/a.py",
    ]
    before = {"lib.js": "old\n", "greet.py": "old\n"}
    after = dict.fromkeys(["check.js", "lib.js", "notes.txt", "greet.py", "src/a.py"], "new\n")
    protection = protect(before, after, commands)
    assert differences(repo, "base", protection.tests_only()) == ["check.js"]
    assert [protection.harness_changed(command) for command in commands] == [[]] * 4
    assert differences(repo, "HEAD", restored([protection], "HEAD", subjects=True)) == [
        "check.js",
        "greet.py",
    ]


def test_broken_code_is_never_put_back_along_with_the_tests_that_would_catch_it(protect, repo):
    before = PROJECT | {"package.json": package(), "go": "pytest\n", "src/a.py": "", "src/b.py": ""}
    source = BROKEN | {"src/a.py": "broken", "src/b.py": "broken"}
    disguises = {"package.json": package(scripts={"test": "jest -c calc.py"}), "go": Path("src/b.py")}
    commands = ["npm test", "./go", "python src/a.py --help"]
    protection = protect(before, source | disguises | {"tests/test_calc.py": ""}, commands)
    assert differences(repo, "base", restored([protection], "HEAD")) == sorted(source)


def test_a_script_is_protected_behind_a_link_and_through_package_json(protect, repo):
    make_repo(repo, {"judge.py": "old\n", "run-tests.js": "old\n"})
    scripts = {"test": "node run-tests.js"}
    base = change(repo, {"go": Path("judge.py"), "package.json": package(scripts=scripts)})
    grown = package(scripts=scripts | {"prove": "node scripts/new.js"})
    work = change(repo, {"judge.py": "", "run-tests.js": "", "scripts/new.js": "", "package.json": grown})
    protection = Protection(repo, base, work, None, ["./go", "npm test", "npm run prove", "sh /gone ../x"])
    assert protection.tampered == ["judge.py", "package.json", "run-tests.js"]
    assert protection.harness_changed("./go") == ["judge.py"]
    assert "scripts/new.js" in differences(repo, base, protection.tests_only())


@pytest.mark.parametrize(
    ("edited", "is_cut"),
    [
        (TEST + "\ndef test_more():\n    assert add(2, 2) == 4\n", False),
        (TEST.replace("import add", "import (\n    add,\n    double,\n)"), False),
        (TEST.replace("from calc", "from fake"), True),
        (TEST.replace("== 2", "is not None"), True),
        (TEST.replace("    assert", "    # assert"), True),
        (None, True),
    ],
    ids=["added", "import grew", "import swapped", "weakened", "commented", "deleted"],
)
def test_a_harness_may_grow_but_not_lose_lines(protect, edited, is_cut):
    protection = protect(PROJECT, {"tests/test_calc.py": edited})
    for command in ("pytest ./tests/test_calc.py::test_a", "cd tests && python -m unittest test_calc.A"):
        assert protection.harness_changed(command) == ["tests/test_calc.py"] * is_cut
    assert protection.harness_changed("pytest tests") == []


def test_the_plans_patterns_replace_the_default_list(protect, repo):
    before = PROJECT | {"golden/a.txt": "a\n", "check.sh": "a\n"}
    after = {"golden/a.txt": "b\n", "check.sh": "b\n", "tests/test_calc.py": None, "conftest.py": ""}
    protection = protect(before, after, ["sh check.sh"], ["golden"])
    assert (
        protection.tampered == differences(repo, "HEAD", restored([protection], "HEAD")) == ["golden/a.txt"]
    )
    assert Protection(repo, "base", "HEAD", [], []).tampered == []


def test_the_index_and_the_checkout_are_left_alone(protect, repo):
    protection = protect(PROJECT, {"tests/test_calc.py": "", 'tests/ü "x"\n.py': ""})
    index = (repo / ".git/index").read_bytes()
    assert differences(repo, "base", restored([protection], "HEAD")) == []
    assert differences(repo, "HEAD", protection.tests_only()) == []
    assert (repo / ".git/index").read_bytes() == index
    assert git(repo, "status", "--porcelain") == ""


def test_edited_trees_are_the_ones_that_git_builds_through_an_index(repo, full):
    make_repo(repo)
    tree, blob, generator = "HEAD", git(repo, "rev-parse", "HEAD:README.md"), random.Random(1)
    for _ in range(1000 if full else 25):
        edits = {}
        for _ in range(4):
            path = "/".join(generator.choices(["a", "a.b", "c"], k=generator.randint(1, 3)))
            if not any(f"{path}/".startswith(f"{p}/") or p.startswith(f"{path}/") for p in edits):
                edits[path] = generator.choice([None, *(trees.Entry(m, blob) for m in ("100755", "120000"))])
        lines = "".join(f"{entry.mode if entry else 0} {blob}\t{path}\n" for path, entry in edits.items())
        subprocess.run(["git", "update-index", "--index-info"], cwd=repo, input=lines.encode(), check=True)
        tree = editing.edited(repo, tree, edits)
        assert tree == git(repo, "write-tree")
