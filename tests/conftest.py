import os

# Two test workers on two cores: a booster's spinning threads would only get in each other's way.
os.environ.setdefault("OMP_NUM_THREADS", "1")
os.environ.setdefault("OMP_WAIT_POLICY", "passive")
os.environ["AWS_EC2_METADATA_DISABLED"] = "true"
os.environ["MLFLOW_DISABLE_TELEMETRY"] = "true"

import duckdb
import pytest

from tests.projects import Project, customers
from tests.servers import postgres, postgres_server, proxy, s3, s3_server  # noqa: F401
from truerate.warehouse import faults


@pytest.fixture(autouse=True)
def _closed_world(monkeypatch):
    """No test sees the developer's settings, downloads an extension or waits long to retry."""
    for name in [name for name in os.environ if name.startswith("TRUERATE_")]:
        monkeypatch.delenv(name)
    connect, offline = duckdb.connect, {"autoinstall_known_extensions": False}
    monkeypatch.setattr(
        duckdb, "connect", lambda *a, config={}, **k: connect(*a, config=config | offline, **k)
    )
    monkeypatch.setattr(faults, "FIRST_WAIT", 0.01)


@pytest.fixture
def empty(tmp_path):
    return Project(tmp_path)


@pytest.fixture
def project(empty):
    """A project with rows to score and a current model."""
    empty.write(customers()).adopt()
    return empty


@pytest.fixture
def watched(project):
    """The same, with the rows' own labels a day later."""
    return project.set(labels="rows.parquet", horizon_days=1)


def pytest_addoption(parser):
    parser.addoption("--no-skips", action="store_true", help="fail any test that would be skipped")
    parser.addoption("--mutations", type=int, default=300, help="damaged copies of each file")
    parser.addoption("--pipelines", type=int, default=4, help="random pipelines of each kind")
    parser.addoption("--every", type=int, default=37, help="fail every Nth S3 request in its turn")
    parser.addoption("--kills", type=int, default=3, help="random kills for each destination")


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item):
    report = yield
    if report.skipped and item.config.getoption("--no-skips"):
        report.outcome = "failed"
    return report
