import os
import signal
import sys
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

pytest_plugins = ["support.runs", "support.agents", "support.stores", "support.sandbox", "support.browser"]

# Without Python's cache, each of the thousands of commands that the tests start would compile abreast anew.
os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
# A shell's `&` has Ctrl-C ignored, and the commands that tests interrupt would inherit that.
signal.signal(signal.SIGINT, signal.default_int_handler)

settings.register_profile(
    "seeded", derandomize=True, deadline=None, database=None, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")


def pytest_addoption(parser):
    parser.addoption("--full", action="store_true", help="also run the long tests, and every slice in full")


def pytest_xdist_auto_num_workers():
    """Tests wait for their processes a quarter of the time, so one worker for each core leaves some idle."""
    return os.cpu_count() + 1


def pytest_collection_modifyitems(config, items):
    if not config.getoption("--full"):
        config.hook.pytest_deselected(items=[item for item in items if item.get_closest_marker("full")])
        items[:] = [item for item in items if not item.get_closest_marker("full")]


@pytest.fixture(scope="session")
def full(request):
    """Whether this is `make test-full`, for tests that otherwise run a short slice."""
    return request.config.getoption("--full")


@pytest.fixture(autouse=True)
def home(tmp_path_factory, monkeypatch):
    """A throw-away home, and nothing of the developer's git settings, stores or logins."""
    folder = tmp_path_factory.mktemp("home")
    private = (
        "ABREAST_",
        "ANTHROPIC_",
        "CLAUDE",
        "CODEX_",
        "GEMINI_",
        "GIT_",
        "OPENAI_",
        "OPENCODE_",
        "XDG_",
    )
    for name in list(os.environ):
        if name.startswith(private) or name in ("DEV_ROOT", "NO_COLOR", "PYTEST_ADDOPTS", "VIRTUAL_ENV"):
            monkeypatch.delenv(name)
    monkeypatch.setenv("HOME", str(folder))
    monkeypatch.setenv("GIT_CONFIG_NOSYSTEM", "1")
    programs = (Path(sys.executable).parent, Path(__file__).parents[1] / ".tools/bubblewrap")
    monkeypatch.setenv("PATH", os.pathsep.join([*map(str, programs), os.environ["PATH"]]))
    return folder
