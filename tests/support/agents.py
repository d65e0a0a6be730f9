"""The pinned agent CLIs, each logged in to the scripted model with a fake key, in a throw-away home."""

import json
import os
import shutil
import sys
from pathlib import Path

import pytest

from support.model import ScriptedModel
from support.repos import write_files

TOOLS = Path(__file__).parents[2] / ".tools"
FOLDERS = {"claude": "agents", "codex": "agents", "gemini": "agents-full", "opencode": "agents-full"}


def only_by_default(*agents):
    """Every agent CLI, the others as long tests."""
    return [pytest.param(name, marks=() if name in agents else pytest.mark.full) for name in FOLDERS]


EVERY_CLI = only_by_default("claude", "codex")


@pytest.fixture
def model():
    with ScriptedModel() as server:
        yield server
        server.shutdown()
    assert not server.faults


@pytest.fixture
def cli_env(model, home, tmp_path_factory, full):
    """The whole environment for a process that runs agent CLIs. It holds nothing of the developer's."""
    programs = tmp_path_factory.mktemp("bin")
    for name, folder in FOLDERS.items():
        if full or folder == "agents":
            program = TOOLS / folder / "node_modules/.bin" / name
            assert program.exists(), f"{name} is missing: run `make .tools/{folder}/.installed`"
            (programs / name).symlink_to(program)
    for name in ("node", "git", *(["bwrap"] if sys.platform == "linux" else [])):
        (programs / name).symlink_to(shutil.which(name))
    write_files(home, _user_settings(model.url))
    return {
        "HOME": str(home),
        "PATH": os.pathsep.join([str(programs), str(Path(sys.executable).parent), "/usr/bin", "/bin"]),
        "LANG": "C.UTF-8",
        # Codex wants its home outside the temporary folder.
        "TMPDIR": str(tmp_path_factory.mktemp("tmp")),
        "GIT_CONFIG_NOSYSTEM": "1",
        "HTTPS_PROXY": model.url,
        "NO_PROXY": "127.0.0.1,localhost",
        "ANTHROPIC_API_KEY": "fake",
        "ANTHROPIC_BASE_URL": model.url,
        "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1",
        "SCRIPTED_API_KEY": "fake",
        "GEMINI_API_KEY": "fake",
        "GOOGLE_GEMINI_BASE_URL": model.url,
        "OPENCODE_DISABLE_AUTOUPDATE": "1",
        "OPENCODE_DISABLE_MODELS_FETCH": "1",
        # opencode installs a package when it starts.
        "npm_config_offline": "true",
    }


def _user_settings(url):
    """Where a user keeps them, so that every test also shows that abreast honours them."""
    codex = f"""
        model_provider = "scripted"
        check_for_update_on_startup = false
        analytics.enabled = false
        sandbox_workspace_write.exclude_slash_tmp = true
        model_providers.scripted = {{name = "scripted", base_url = "{url}/v1", env_key = "SCRIPTED_API_KEY"}}
    """
    gemini = {
        "security": {"auth": {"selectedType": "gemini-api-key"}},
        "privacy": {"usageStatisticsEnabled": False},
        "general": {"enableAutoUpdate": False, "enableAutoUpdateNotification": False},
        "model": {"name": "gemini-2.5-pro"},
    }
    provider = {
        "npm": "@ai-sdk/openai-compatible",
        "options": {"baseURL": f"{url}/v1", "apiKey": "fake"},
        "models": {name: {"cost": {"input": 3, "output": 15}} for name in ("usual", "other")},
    }
    return {
        ".codex/config.toml": codex,
        ".gemini/settings.json": f"// Gemini CLI allows comments here.\n{json.dumps(gemini)}",
        ".config/opencode/opencode.json": json.dumps(
            {"model": "scripted/usual", "provider": {"scripted": provider}}
        ),
    }
