"""Two finished runs, which the tests only read, and a client of the dashboard."""

import pytest
from starlette.applications import Starlette
from starlette.testclient import TestClient

from abreast.serve import dashboard
from abreast.store.lazy import LazyStore
from support.views import audit_run, feature_run


@pytest.fixture(scope="session")
def feature(tmp_path_factory):
    return feature_run(tmp_path_factory.mktemp("feature"))


@pytest.fixture(scope="session")
def audit(tmp_path_factory):
    return audit_run(tmp_path_factory.mktemp("audit"))


@pytest.fixture
def visitor():
    """Gives a client of the dashboard of a store."""
    stores = []

    def of(location):
        stores.append(LazyStore(lambda: str(location)))
        return TestClient(Starlette(routes=dashboard.routes(stores[-1])))

    yield of
    for store in stores:
        store.close()
