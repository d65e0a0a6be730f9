"""What is protected when a plan does not say. Letter case is ignored, as some file systems ignore it."""

import re
from collections.abc import Iterable
from functools import cache

from abreast.globs import Scope

TESTS = (
    "{test,tests,__tests__,spec,testdata}",
    "{test_*.py,*_test.*,*.test.*,*.spec.*,*.snap}",
    "{test,tests}.{py,js,cjs,mjs,ts}",
    "{*.cy,*.e2e,*.e2e-spec,*.test-d,*.spec-d}.{js,jsx,cjs,mjs,ts,tsx,cts,mts}",
    "{*_unittest.*,*.feature,*.bats,*.tftest.hcl,tests.rs,*_tests.rs,t/**/*.t,features/step_definitions}",
    "{unit,integration,functional,acceptance,e2e}{,-,_}tests",
    "{integration_test,integrationtest,androidtest,commontest,test-d,cypress/{e2e,fixtures,integration,support}}",
    # Snapshots and other expected output
    "{__snapshots__,__image_snapshots__,__file_snapshots__,__fixtures__,*.spec.*-snapshots/**}",
    "{*.golden,*.approved.*,*.verified.{txt,json}}",
)
_TEST_PROJECTS = re.compile(
    r"(?:^|/)(?:(?!AB)[A-Z][^/]*(?:Tests|\.Test|\.Specs)"  # .NET and Xcode
    r"|src/(?:[a-z]\w*Test|test[A-Z]\w*)/(?:java|kotlin|groovy|scala|resources))/"  # Gradle's source sets
)
"""Here letter case counts: it tells `MyAppTests` from `Contests`."""
_TESTS_OR_SOURCE = ("{e2e,fixtures}/**",)
"""Among the source, code in such a folder may be about encryption or football."""
_SOURCE_FOLDERS = {"src", "lib", "app", "cmd", "pkg", "internal"}
CODE = re.compile(r"\.(?:py|[cm]?[jt]sx?|vue|svelte|go|rs|rb|php|java|kt|swift|cs|c|cc|cpp|h)$")
_TESTS_OF = dict.fromkeys(("node --test", "tsx --test", "ava"), "{test-*,*-test}.{js,cjs,mjs,ts,cts,mts}")
"""Names that are tests only where that runner is used."""
CONFIGURATION = (
    # Python
    "{conftest,noxfile,toxfile,sitecustomize,usercustomize}.py",
    "{,.}{pytest.ini,pytest.toml,mypy.ini,ruff.toml,pylintrc,pylintrc.toml}",
    "{tox.ini,tox.toml,hatch.toml,ty.toml,pyrefly.toml,pyrightconfig.json,nose2.cfg,unittest.cfg}",
    ".{coveragerc,coveragerc.toml,flake8,isort.cfg,bandit,importlinter,pre-commit-config.yaml}",
    "{test,tests}/**/{__init__,pytest,unittest}.py",
    "{mypy-baseline.txt,.basedpyright/baseline.json,behave.ini,.behaverc}",
    "*-info/entry_points.txt",
    # JavaScript and TypeScript
    "{jest,vitest,playwright,cypress,ava,nyc,eslint,prettier,stylelint}.config.*",
    "{jest.setup,vitest.setup,vitest.workspace,setuptests,karma.conf,wdio.conf}.*",
    ".{mocharc,nycrc,c8rc,taprc,eslintrc,prettierrc,stylelintrc,oxlintrc}{,.*}",
    ".{eslintignore,prettierignore,stylelintignore,flowconfig,npmrc,yarnrc,yarnrc.yml}",
    "{jest.preset.*,jest-preset.*,jest-e2e.json,cypress.json,cucumber.{json,yaml,yml}}",
    "{eslint-suppressions.json,.eslint-bulk-suppressions.json}",
    "{tsconfig*.json,jsconfig.json,biome.json,biome.jsonc,jasmine.json,mocha.opts,bunfig.toml}",
    "{__mocks__,node_modules/.bin}",
    # Go, Rust, Ruby, PHP, the JVM, C and the shell
    "{.golangci.*,staticcheck.conf}",
    "{{,.}{clippy,rustfmt}.toml,.config/nextest.toml,.cargo/config,.cargo/config.toml}",
    "{.rspec,.rubocop*.yml,spec_helper.rb,rails_helper.rb,test_helper.rb}",
    "{phpunit,phpstan,psalm,phpcs,.phpcs}{,.dist}.{xml,neon}{,.dist}",
    "{phpstan-baseline.{neon,php},psalm-baseline.xml,detekt-baseline.xml,lint-baseline.xml}",
    "{junit-platform.properties,testng.xml,checkstyle.xml,detekt.yml,.mvn/maven.config}",
    ".{clang-tidy,clang-format,shellcheckrc}",
)
# `python -m pytest` runs one of these at the root in place of the real runner.
_STAND_INS = ("{pytest,_pytest,unittest}{,.py}",)

TASK_FILES = {
    **dict.fromkeys(("make", "gmake"), "{makefile,gnumakefile,*.mk}"),
    "just": "{justfile,.justfile,*.just}",
    "task": "taskfile{,.dist}.{yml,yaml}",
    "rake": "{rakefile,rakefile.rb,*.rake}",
    "invoke": "tasks.py",
    "turbo": "turbo.{json,jsonc}",
}
"""What says which commands a task runner starts."""

VITEST_SETTINGS = re.compile(rb"""\btest["']?\s*[:,]|vitest""")

REACHES_OTHER_TESTS = "|".join(
    (
        r"(_exit|[.:]exit|\.Exit|\.halt)\(|SystemExit|at_?exit",  # ends the runner, or sets its exit code
        r"process\.(exitCode|on\()|exit!|^(exit|quit|die)\(",
        r"\.only[.(]|^[[:space:]]*f(it|describe|context)[ (]|focus: true|:focus",  # has the others skipped
        r"func (TestMain|init)\(|load_tests|pytest_plugins|_pytest|sys\.modules",  # runs around the others
        r"^([A-Za-z_][A-Za-z0-9_]*\.)+[A-Za-z0-9_]+ *= |^setattr\(",  # patches a module as it loads
    )
)
"""For `git diff -G`: a line that makes a new test more than a plain one. A match costs one more gate run."""


def is_test(path: str, tools: Iterable[str] = ()) -> bool:
    if _in_any_folder(TESTS, path) or _TEST_PROJECTS.search(path) or _is_for(tools, _TESTS_OF, path):
        return True
    if not _in_any_folder(_TESTS_OR_SOURCE, path):
        return False
    above = re.split(r"(?:^|/)(?:e2e|fixtures)/", path.lower())[0]
    return not (in_source_folder(above) and CODE.search(path))


def in_source_folder(folder: str) -> bool:
    return not _SOURCE_FOLDERS.isdisjoint(folder.split("/"))


def is_configuration(path: str) -> bool:
    return _in_any_folder(CONFIGURATION, path) or _scope(_STAND_INS).covers(path.lower())


def is_task_file(path: str, tools: Iterable[str]) -> bool:
    return _is_for(tools, TASK_FILES, path)


def is_vite_configuration(path: str) -> bool:
    return _in_any_folder(("vite.config.*",), path)


def _is_for(tools: Iterable[str], patterns: dict[str, str], path: str) -> bool:
    return any(_in_any_folder((patterns[tool],), path) for tool in tools if tool in patterns)


def _in_any_folder(patterns: tuple[str, ...], path: str) -> bool:
    # With `**/` before them, the many plain names would be one expression that is slow to compile.
    names = path.lower().split("/")
    return any(_scope(patterns).covers("/".join(names[start:])) for start in range(len(names)))


@cache
def _scope(patterns: tuple[str, ...]) -> Scope:
    return Scope(patterns)
