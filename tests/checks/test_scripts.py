import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from abreast.protect.scripts import Reach, named_outright

FILES = {
    "package.json": json.dumps(
        {
            "scripts": {
                "pretest": "node scripts/prepare.js",
                "test": "npm run unit && node cli.js --version && npm test",
                "unit": "node run-tests.js",
                "start": "node scripts/serve.js",
            }
        }
    ),
    "web/package.json": '{"scripts": {"test": "./check.js"}}',
    "Makefile": "A := b\n.PHONY: all\nall: lint\n\t@$(PYTHON) verify.py \\\n\t  x\n\nlint: ; sh lint.sh\n"
    "serve:\n\tpython tools/serve.py\n",
    "top.mk": "-include gone.mk more.mk\nall:\n",
    "more.mk": "include top.mk\ndeep:\n\tpython deep-check.py\n",
    "loop.sh": 'cd a && sh "../$(dirname $0)/loop.sh"\n',
    "ci/all.sh": '# it\'s all\nset -e\n. "$(dirname "$0")/lib.sh"\npython app.py\npython check.py  # x\n',
}


def reach(command):
    return Reach([command], lambda path: FILES.get(path, ""))


@pytest.mark.parametrize(
    ("command", "scripts"),
    [
        ("./go src/a.py", "go"),
        ("sh -e go a.py >out.py 2>&1", "go"),
        ("bash -eo pipefail go", "go"),
        ("sh < go", "go"),
        ("python3.12 -u -W ignore 'my go.py' a.py", "my go.py"),
        ("A=1 timeout 60 uv run --with rich python go.py", "go.py"),
        ("cd web && node go.js; (cd a; ./b); ./c", "web/go.js|web/a/b|web/c"),
        ("bash -lc 'cd web && $PWD/go'", "web/go"),
        ("if ! ruby go.rb; then exit 1; fi", "go.rb"),
        ("node -r ./setup.js go", "setup.js|go|go.js"),
        ("python -m coverage run go.py", "go.py"),
        ("python -m tools.go", "tools/go.py|tools/go/__main__.py"),
        ("python -m pytest -q checks/a.py::b", "checks/a.py"),
        ("python check.py | tail -1", "check.py"),
        ("python -m app", ""),
        ("python -c 'import a' b.py", ""),
        ("python app.py | grep -q hello", ""),
        ('test "$(python app.py)" = hello', ""),
        ("test $(python app.py) = hello", ""),
        ("python src/cli.py --version", ""),
        ("ruff check a.py && test -f b.py && grep x c.sh", ""),
        ("npm test", "scripts/prepare.js|run-tests.js"),
        ("npm --prefix web t", "web/check.js"),
        ("make", "verify.py|lint.sh"),
        ("make -j2 lint", "lint.sh"),
        ("ci/all.sh", "ci/all.sh|ci/lib.sh|check.py"),
        ("pytest -m slow go.py", "go.py"),
        ("$PY -m pytest go.py", "go.py"),
        ("set -e\n#\npython go.py #\n./b", "go.py|b"),
        ("uv run go.py", "go.py"),
        ("uv run --project web python go.py", "go.py"),
        ("node --env-file .env go.js", ".env|go.js"),
        ("deno test -A go.ts", "go.ts"),
        ('sh "$ROOT/go"', "go"),
        ("docker compose run app python check.py", "check.py"),
        ("flock x sh -c 'make lint'", "lint.sh"),
        ("pnpm tsx check.ts", "check.ts"),
        ("grep -q node check.js", ""),
        ("node --run unit", "run-tests.js"),
        ("run-s 'un*'", "run-tests.js"),
        ("make -f top.mk deep", "deep-check.py"),
        ("sh loop.sh", "loop.sh"),
    ],
)
def test_what_a_command_runs(command, scripts):
    assert reach(command).scripts == set(filter(None, scripts.split("|")))


def test_configuration_that_a_command_names():
    found = reach("pytest -c ci.ini && npx eslint --config=lint.js src && make -C c -f rules && grep -c a b")
    assert found.configuration == {"ci.ini", "lint.js", "c/rules"}


WORDS = ["sh", "-c", "cd", "make", "npm", "python", "-m", "'", '"', "\\", "(", ")", "|", "\n", "a=", "-C", ""]


@settings(max_examples=100)
@given(st.lists(st.sampled_from(WORDS) | st.text(max_size=3)).map(" ".join))
def test_any_text_can_be_read_as_a_command(command):
    assert all(path for path in reach(command).scripts | named_outright(command))
