"""Which files count as tests and configuration, and above all which do not."""

import json

import pytest

from abreast.protect import Protection, defaults
from abreast.protect.scripts import Reach
from support.changes import base_and_work
from support.runs import command

TESTS = """login.cy.ts app.e2e-spec.ts index.test-d.ts features/pay.feature base/url_unittest.cc
    src/Shop.Tests/Cart.cs MyAppTests/Cart.swift app/src/androidTest/java/A.kt a/src/commonTest/kotlin/A.kt
    src/integrationTest/java/A.java src/iosArm64Test/kotlin/A.kt e2e/login.ts apps/web/e2e/src/pay.ts
    fixtures/user.py src/fixtures/user.json __snapshots__/test_a.ambr a.spec.ts-snapshots/a.png
    src/tests.rs cli.bats t/basic.t cypress/support/commands.js"""
CONFIGURATION = """phpunit.dist.xml phpstan.dist.neon phpstan-baseline.neon eslint-suppressions.json
    .yarnrc.yml jest.preset.js"""
SOURCE = """Contests/Entry.cs latest/a.py src/abTest/index.ts src/ABTests/Split.cs SpeedTest/Main.swift
    src/fixtures/list.ts src/crypto/e2e/keys.ts src/_pytest/fixtures.py locales/messages.cy.json
    src/commands/test.rs testimonials.py django/testing.py src/cypress/index.ts features/cart/view.ts"""
CASE = "class T(TestCase):\n    def test_a(self): ...\n"


def reach(gate, files):
    def exists(path):
        return any(f"{name}/".startswith(f"{path}/") for name in files)

    return Reach([gate], lambda path: files.get(path, ""), exists)


def test_usual_names_are_protected_and_source_that_resembles_them_is_not():
    assert [path for path in TESTS.split() if not defaults.is_test(path)] == []
    assert [path for path in CONFIGURATION.split() if not defaults.is_configuration(path)] == []
    found = reach("python -m unittest", dict.fromkeys(SOURCE.split(), "def testimonial(request): ..."))
    assert [path for path in SOURCE.split() if found.is_test(path) or defaults.is_configuration(path)] == []


def ini(**settings):
    return "[pytest]\n" + "".join(f"{key} = {value}\n" for key, value in settings.items())


def jest(*patterns, **more):
    return json.dumps({"jest": {"testMatch": patterns, **more}})


@pytest.mark.parametrize(
    ("gate", "files", "tests", "source"),
    [
        ("python -m unittest", {"tests_calc.py": CASE, "a.py": CASE}, "tests_calc.py", "a.py"),
        ("python -m unittest discover -s a -p 'ut_*.py'", {}, "a/b/ut_x.py", "ut_x.py a/x.py"),
        ("python -m unittest discover cases '*.py'", {}, "cases/x.py", "x.py"),
        ("python -m unittest discover -p '*.py'", {}, "", "x.py"),
        ("python manage.py test --pattern='*_case.py'", {}, "shop/a_case.py", "shop/a.py"),
        ("pytest", {"pytest.ini": ini(python_files="check_*.py it_*.py")}, "a/check_x.py it_x.py", "a/x.py"),
        ("tox", {"tox.ini": ini(testpaths="testing shop")}, "testing/data.txt", "shop/x.py"),
        ("pytest -c ci.ini", {"ci.ini": ini(python_files="ci_*.py")}, "ci_x.py", "x.py"),
        ("pytest cases", {"pytest.ini": ini(python_files="*.py"), "cases/x.py": ""}, "cases/x.py", "x.py"),
        (
            "pytest",
            {"pytest.ini": ini(python_files="*.py", testpaths="src shop cases"), "shop/__init__.py": ""},
            "cases/x.py",
            "src/x.py shop/x.py",
        ),
        (
            "cd api && pytest",
            {"api/pyproject.toml": '[tool.pytest.ini_options]\npython_files = ["*_check.py"]'},
            "api/a_check.py",
            "web/a_check.py",
        ),
        (
            "npm test",
            {"package.json": jest("**/?(*.)+(check|it).[jt]s?(x)", "<rootDir>/cases/**/*.js", "src/**/*.js")},
            "src/a.check.tsx it.js cases/a/b.js",
            "src/a.js src/edit.js",
        ),
        (
            "pnpm -r test",
            {"libs/a/package.json": jest("*.it.ts", rootDir="b")},
            "libs/a/b/x.it.ts",
            "x.it.ts",
        ),
        ("mocha", {".mocharc.json": '{"spec": "cases/*.js"}'}, "cases/a.js", "a.js"),
        (
            "cargo test",
            {"crates/a/Cargo.toml": '[[test]]\npath = "it/all.rs"\n[[test]]\npath = "src/lib.rs"'},
            "crates/a/it/all.rs",
            "crates/a/src/lib.rs",
        ),
        ("cargo test", {"src/a.rs": "#[cfg(test)]\nmod test;"}, "src/a/test.rs", "src/test.rs"),
        (
            "pytest",
            {"pytest.ini": "[", "package.json": jest(3, "../*", "{" * 99, rootDir=[])},
            "",
            "a.py a.js",
        ),
    ],
)
def test_what_a_runner_discovers(gate, files, tests, source):
    found = reach(gate, files)
    assert [path for path in f"{tests} {source}".split() if found.is_test(path)] == tests.split()


def test_a_new_file_that_leaves_make_nothing_to_do_is_configuration(tmp_path):
    makefile = ".PHONY: lint\nall: check lint docs types\ncheck docs lint:\n\tfalse\ntypes: lint\n\tfalse\n"
    added = ["check/notes.md", "checks/a.md", "lint/a.py", "docs/new.md", "types/a.ts"]
    commits = base_and_work(tmp_path, {"Makefile": makefile, "docs/a.md": ""}, dict.fromkeys(added, ""))
    assert Protection(tmp_path, *commits, None, ["make"]).tampered == ["check/notes.md"]


def test_only_the_test_settings_of_a_manifest_are_protected(tmp_path):
    before = dict.fromkeys(("a/deno.json", "b/deno.json"), "{}") | {"a/Cargo.toml": "", "b/Cargo.toml": ""}
    after = {
        "a/deno.json": '{"test": {"exclude": ["x"]}}',
        "a/Cargo.toml": "[lib]\ntest = false\n",
        "b/deno.json": '{"imports": {"x": "./x.ts"}}',
        "b/Cargo.toml": '[dependencies]\nx = "1"\n',
    }
    protection = Protection(tmp_path, *base_and_work(tmp_path, before, after), None, ["true"])
    assert protection.tampered == ["a/Cargo.toml", "a/deno.json"]


@pytest.mark.full
def test_broken_work_is_held_behind_a_discovered_test_and_behind_a_make_target(project):
    case = "import unittest\nclass T(unittest.TestCase):\n    def test_a(self): assert open('a').read()\n"
    project.commit({"a": "1", "b": "1", "tests_a.py": case, "Makefile": "check:\n\ttest -s b\n"})
    ended = project.run(
        command("weakens", ": > a; sed -i.old 's/assert/_ =/' tests_a.py", ["a", "tests_a.py*"]),
        command("silences", ": > b; mkdir check; echo hi > check/notes.md", ["b", "check"]),
        gates=["python3 -B -m unittest", "make check"],
        options=["--keep-going"],
    )
    assert ended.fates == {"weakens": "tests_changed", "silences": "tests_changed"}
