"""`abreast init`: what it proposes, what it writes, and what it leaves alone."""

import json
import os
import pty
import re
import subprocess
import tomllib

import pytest
import yaml

from abreast.errors import AbreastError
from abreast.onboarding import skills
from abreast.onboarding.host_config import add_to_json, add_to_toml, with_toml_default
from abreast.onboarding.hosts import HOSTS
from abreast.onboarding.init import prepare
from abreast.onboarding.proposal import propose
from abreast.onboarding.scripts import Scripts
from support.plans import snapshot
from support.repos import abreast, make_repo, write_files

ALL = [word for name in HOSTS for word in ("--agent", name)]
SKILL = ".claude/skills/abreast-bus/SKILL.md"


@pytest.fixture
def repo(tmp_path):
    package = {"scripts": {"test": "jest", "build": "tsc"}}
    return make_repo(
        tmp_path / "project", {"package.json": json.dumps(package), "package-lock.json": "", "src/a": ""}
    )


def test_it_writes_a_plan_that_can_run_and_nothing_the_second_time(repo, home, cli_env):
    at_home = snapshot(home)
    first = abreast(repo / "src", "init", *ALL, "--yes", env=cli_env)
    assert first.returncode == 0, first.stderr
    assert snapshot(home) == at_home
    shown = json.loads(abreast(repo, "check", "plan.yaml", "--json", env=cli_env).stdout)
    assert (shown["setup"], shown["build"], shown["gates"]) == (["npm ci"], ["npm run build"], ["npm test"])
    schema = re.match(r"# yaml-language-server: \$schema=(.*)", (repo / "plan.yaml").read_text())[1]
    assert json.loads((repo / schema).read_text())["title"] == "abreast plan"
    keys = [set(yaml.safe_load((repo / name).read_text())) for name in ("abreast.yaml", "plan.yaml")]
    assert keys == [{"setup", "build", "gates", "cache", "regenerate"}, {"goal", "agent", "units"}]
    before = snapshot(repo)
    second = abreast(repo, "init", *ALL, env=cli_env)
    assert (second.returncode, "Nothing to change." in second.stdout, snapshot(repo)) == (0, True, before)


@pytest.mark.full
def test_the_lock_file_can_be_rebuilt_before_anything_is_installed(repo):
    write_files(repo, {"package.json": json.dumps({"scripts": {"prepare": "not-installed-yet"}})})
    command = propose(repo).regenerate["package-lock.json"]
    subprocess.run(command, shell=True, cwd=repo, env=os.environ | {"npm_config_offline": "true"}, check=True)
    assert "lockfileVersion" in json.loads((repo / "package-lock.json").read_text())


@pytest.mark.parametrize(("options", "code"), [(["--dry-run", "--yes"], 0), ([], 2)])
def test_without_consent_it_only_shows_the_changes(repo, options, code):
    write_files(repo, {".mcp.json": '{"mcpServers": {\n  "x": {\n    "token": "secret"\n  }\n}}'})
    before = snapshot(repo)
    done = abreast(repo, "init", "--agent", "claude", *options)
    assert (done.returncode, snapshot(repo)) == (code, before)
    assert "change  .mcp.json" in done.stdout and '"abreast": {' in done.stdout
    assert "secret" not in done.stdout


@pytest.mark.parametrize(
    ("agent", "text"),
    [
        ("claude", '{"mcpServers": {"x": {"token": "secret"}}, "key": "secret"}'),
        ("claude", '{\n  "mcpServers": {\n    "x": {"token": "secret"} // secret\n  }\n}\n'),
        ("claude", '\ufeff{"key": "secret"}\r\n'),
        ("codex", 'mcp_servers = {x = {token = "secret"}} # secret\n'),
    ],
)
def test_a_token_on_the_line_that_changes_is_not_shown(repo, agent, text):
    write_files(repo, {HOSTS[agent].settings_files[0]: text})
    shown = prepare(repo, [agent]).describe()
    assert "args" in shown and "secret" not in shown


def test_a_link_into_the_git_folder_is_not_written_through(repo):
    (repo / ".abreast").mkdir()
    (repo / ".abreast/plan.schema.json").symlink_to("../.git/config")
    before = (repo / ".git/config").read_text()
    changes = prepare(repo, [])
    changes.apply()
    assert "git's own" in changes.failures[0] and (repo / ".git/config").read_text() == before


def test_at_a_terminal_it_asks(repo):
    keyboard, terminal = pty.openpty()
    os.write(keyboard, b"n\ny\nn\nn\ny\n")
    done = subprocess.run(["abreast", "init"], cwd=repo, stdin=terminal, capture_output=True)
    os.close(keyboard)
    os.close(terminal)
    assert done.returncode == 0, done.stderr
    assert [name for name, host in HOSTS.items() if (repo / host.settings_files[0]).exists()] == ["codex"]
    assert "agent: codex" in (repo / "plan.yaml").read_text()


def test_each_skill_keeps_to_the_agent_skills_format(repo):
    prepare(repo, ["codex"]).apply()
    files = list(repo.glob(".agents/skills/*/SKILL.md"))
    assert len(files) == 3
    for file in files:
        _, head, body = file.read_text().split("---\n", 2)
        fields = yaml.safe_load(head)
        assert fields["name"] == file.parent.name
        assert re.fullmatch(r"[a-z0-9]+(-[a-z0-9]+)*", fields["name"])
        assert 0 < len(fields["description"]) <= 1024
        assert 10 < len(body.splitlines()) < 500


def test_an_old_skill_is_brought_up_to_date_unless_the_user_edited_it(repo):
    old = skills.Skill("abreast-bus", "bus.md", "An older description.").text()
    write_files(repo, {SKILL: old + "My own rule.\n", "plan.yaml": "mine"})
    prepare(repo, ["claude"]).apply()
    assert ((repo / SKILL).read_text(), (repo / "plan.yaml").read_text()) == (old + "My own rule.\n", "mine")
    write_files(repo, {SKILL: old})
    prepare(repo, ["claude"]).apply()
    assert (repo / SKILL).read_text() == skills.SKILLS[1].text()


@pytest.mark.parametrize(
    "text",
    [
        "",
        "// only a comment",
        "{}",
        '{"url": "http://x/*y*/", "mcp": {}}',
        '{\n\t"a": {"mcp": {"x": 1}}, // "mcp": {\n\t"b": "mcp" // last\n}\n',
        '{\n  /* } */ "mcp": {\n    "x": {"command": ["a", "}"]}, // mine\n  },\n  "z": [1,],\n}\n// end',
    ],
)
def test_json_settings_only_gain_characters(text):
    added = add_to_json(text, "mcp", "abreast", {"k": "v"})
    remaining = iter(added)
    assert all(character in remaining for character in text if not character.isspace())
    # With its comments gone, YAML reads it, trailing commas and all.
    old, new = (yaml.safe_load(re.sub(r"(?<!:)//.*|/\* .*?\*/|\t", "", t)) or {} for t in (text, added))
    assert new == {**old, "mcp": {**old.get("mcp", {}), "abreast": {"k": "v"}}}
    assert add_to_json(added, "mcp", "abreast", {}) is None


@pytest.mark.parametrize(
    "servers",
    ["", '[s.x]\nc = "a"\n[other]\nk = 1', 's = {x = {c = "a"}}\n', 's.x.c = "a"\n', "[s]\nx = {}\n"],
)
def test_toml_settings_keep_their_comments_and_values(servers):
    text = f'# mine\nmodel   = "m"  # why\n{servers}'
    added = add_to_toml(text, "s", "abreast", {"k": ["v"]})
    old = tomllib.loads(text)
    assert added.startswith('# mine\nmodel   = "m"  # why\n')
    assert tomllib.loads(added) == {**old, "s": {**old.get("s", {}), "abreast": {"k": ["v"]}}}
    assert add_to_toml(added, "s", "abreast", {}) is None
    assert tomllib.loads(with_toml_default(added, "wait", 1)) == {**tomllib.loads(added), "wait": 1}
    assert with_toml_default(added, "model", 1) == added


def test_a_settings_file_keeps_its_bom_line_ends_mode_and_link(repo):
    (repo / "shared.jsonc").write_bytes(b'\xef\xbb\xbf{\r\n  "a": 1\r\n}\r\n')
    (repo / "shared.jsonc").chmod(0o600)
    (repo / "opencode.jsonc").symlink_to("shared.jsonc")
    prepare(repo, ["opencode"]).apply()
    saved = (repo / "shared.jsonc").read_bytes()
    assert saved.startswith(b'\xef\xbb\xbf{\r\n  "a": 1,\r\n  "mcp": {\r\n')
    assert saved.count(b"\n") == saved.count(b"\r\n")
    assert (repo / "opencode.jsonc").is_symlink() and not (repo / "opencode.json").exists()
    assert (repo / "shared.jsonc").stat().st_mode & 0o777 == 0o600


@pytest.mark.parametrize(
    ("agent", "content", "cause"),
    [
        ("claude", b'{\n"a": 1 "b": 2}', "line 2"),
        ("claude", b'{"mcpServers": []}', "must be an object"),
        ("gemini", "{}".encode("utf-16"), "UTF-16"),
        ("codex", b"a = \n", "line 1"),
    ],
)
def test_a_broken_settings_file_is_left_alone_and_the_rest_is_done(repo, agent, content, cause):
    file = repo / HOSTS[agent].settings_files[0]
    file.parent.mkdir(exist_ok=True)
    file.write_bytes(content)
    changes = prepare(repo, [agent])
    changes.apply()
    with pytest.raises(AbreastError, match=f"(?s){cause}.*add this yourself.*abreast"):
        changes.raise_for_failures()
    assert (file.read_bytes(), (repo / "plan.yaml").exists()) == (content, True)


def test_it_writes_nothing_outside_the_repository_or_over_a_later_edit(repo, home):
    (repo / ".claude").symlink_to(home)
    changes = prepare(repo, ["claude"])
    (repo / ".mcp.json").write_text("{}")
    with pytest.raises(AbreastError, match="has changed since"):
        changes.apply()
    assert "outside this repository" in changes.failures[0]
    assert (snapshot(home), (repo / ".mcp.json").read_text()) == ({}, "{}")


@pytest.mark.parametrize(
    ("files", "setup", "gates"),
    [
        ({"package.json": '{"scripts": {"test": "echo no test specified", "lint": "eslint --fix"}}'}, [], []),
        (
            {"package.json": '\ufeff{"scripts": {"test": "vitest", "lint": "eslint"}}', "pnpm-lock.yaml": ""},
            ["pnpm install --frozen-lockfile"],
            ["pnpm run test", "pnpm run lint"],
        ),
        ({"package.json": "{", "Makefile": "check: all\n"}, [], ["make check"]),
        ({"uv.lock": "", "tests/test_a.py": ""}, ["uv sync --locked"], ["uv run python3 -m pytest -q"]),
        ({"tests/test_a.py": "import unittest"}, [], ["python3 -m unittest discover -s tests"]),
        ({"src/a/__init__.py": "", "test_a.py": ""}, [], ["PYTHONPATH=src:$PYTHONPATH python3 -m pytest -q"]),
        (
            {"src/a/__init__.py": "", "test_a.py": "", "pytest.ini": "[pytest]\npythonpath = src\n"},
            [],
            ["python3 -m pytest -q"],
        ),
        (
            {"src/a/__init__.py": "", "test_a.py": "", "uv.lock": ""},
            ["uv sync --locked"],
            ["uv run python3 -m pytest -q"],
        ),
        ({"Cargo.toml": "", "go.mod": "", "Makefile": "test:\n"}, [], ["cargo test", "go test ./..."]),
    ],
)
def test_what_a_projects_files_suggest(tmp_path, files, setup, gates):
    proposal = propose(make_repo(tmp_path, files))
    assert (proposal.setup, proposal.gates) == (setup, gates)


def package(**scripts):
    return json.dumps({"scripts": {name.replace("_", ":"): body for name, body in scripts.items()}})


@pytest.mark.parametrize(
    ("command", "is_gate"),
    [
        ("biome lint --write", False),
        ("biome check --apply-unsafe .", False),
        ("eslint . && prettier -lw src", False),
        ("jest --ci -u", False),
        ("jest --watchAll", False),
        ("vue-cli-service lint", False),
        ("uv run ruff format", False),
        ("npm run fix", False),
        ("yarn fix && eslint .", False),
        ("run-s 'style:*'", False),
        ('concurrently "npm:style:*"', False),
        ('pnpm run "/^style:.*/"', False),
        ("pnpm hooked", False),
        ("turbo run lint", False),
        ("pnpm -r lint", False),
        ("cd web && npm run lint", False),
        ("sh ./tools/lint.sh", False),
        ("tools/tidy", False),
        ("make all", False),
        ("eslint . --fix-dry-run", True),
        ("eslint . --fix=false", True),
        ("jest --watchAll=false -w 2", True),
        ("vue-cli-service lint --no-fix", True),
        ("cargo fmt --all -- --check", True),
        ("eslint fix", True),
        ("npm run lint", True),
        ("eslint . || echo 'Try --fix'", True),
        ("make clean", True),
    ],
)
def test_a_script_that_fixes_its_own_failures_is_no_gate(command, is_gate):
    files = {
        "package.json": package(
            lint=command, fix="npm run style:js", style_js="eslint --fix", hooked="ls", prehooked="black ."
        ),
        "web/package.json": package(lint="oxlint --fix"),
        "tools/lint.sh": "set -e\nprettier \\\n  --write .\n",
        "tools/tidy": "#!/usr/bin/env bash\nrubocop -A\n",
        "Makefile": "FLAGS = -w\nall: fmt\nclean: # not gofmt -w\n\trm a\n\nfmt:\n\t@gofmt $(FLAGS) .\n",
    }
    scripts = Scripts(files, lambda name: files.get(name, ""))
    assert (scripts.why_not_a_gate(("root", "lint")) is None) == is_gate


@pytest.mark.parametrize(
    ("files", "gates"),
    [
        ({"package.json": package(lint="biome lint --write", types="tsc --noEmit")}, ["npm run types"]),
        ({"package.json": package(lint="eslint --fix", lint_ci="eslint")}, ["npm run lint:ci"]),
        ({"package.json": package(typecheck="tsc", types="tsc -d")}, ["npm run typecheck"]),
        ({"package.json": package(types="wrangler types")}, []),
        ({"Makefile": "test: fmt\n\tprove\ncheck:\n\tprove\nfmt:\n\tblack .\n"}, ["make check"]),
        (
            {"test_a.py": "", "pytest.ini": "[pytest]\naddopts =\n  -x\n  --snapshot-update\n"},
            ["python3 -m pytest -q -o addopts="],
        ),
        ({"ruff.toml": "fix-only = true"}, ["ruff check --no-fix --no-fix-only"]),
    ],
)
def test_it_proposes_the_commands_that_only_check(tmp_path, files, gates):
    assert propose(make_repo(tmp_path, files)).gates == gates


def test_settings_that_exist_are_kept_and_not_repeated(repo):
    write_files(repo, {"abreast.yaml": "agent: codex\ngates: mine\n"})
    prepare(repo, ["claude"]).apply()
    assert (repo / "abreast.yaml").read_text() == "agent: codex\ngates: mine\n"
    assert set(yaml.safe_load((repo / "plan.yaml").read_text())) == {"goal", "units"}


def test_beside_a_plan_named_like_the_settings_the_starter_has_its_own(repo):
    write_files(repo, {"abreast.yaml": "units: [{label: a, run: make}]\n"})
    prepare(repo, []).apply()
    assert yaml.safe_load((repo / "plan.yaml").read_text())["gates"] == ["npm test"]


def test_the_settings_file_says_why_a_script_is_left_out(tmp_path):
    repo = make_repo(tmp_path, {"package.json": package(lint="biome lint --write", test="vitest run")})
    prepare(repo, []).apply()
    text = (repo / "abreast.yaml").read_text()
    assert "# `npm run lint` is left out: `biome lint --write` rewrites files." in text
    assert yaml.safe_load(text)["gates"] == ["npm test"]
