import os
from contextlib import ExitStack
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

from tests.support.board import Board
from tests.support.servers import serving
from trainboard.settings import Settings

settings.register_profile(
    "seeded", derandomize=True, database=None, deadline=None, max_examples=40, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")

OUTSIDE_DATA = os.environ.get("TRAINBOARD_TEST_DATA")
# No test may reach the history of the person who runs it.
for name in [name for name in os.environ if name.startswith("TRAINBOARD_") and not name.startswith("TRAINBOARD_TEST_")]:
    del os.environ[name]


def pytest_collection_modifyitems(config, items):
    if not OUTSIDE_DATA:
        config.hook.pytest_deselected(items=[item for item in items if item.get_closest_marker("outside_data")])
        items[:] = [item for item in items if not item.get_closest_marker("outside_data")]


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    report = yield
    if report.skipped and os.environ.get("CI"):
        report.outcome = "failed"
        report.longrepr = f"In CI a skip is a failure. {report.longrepr[-1]}"
    return report


@pytest.fixture(scope="session")
def outside_data():
    return Path(OUTSIDE_DATA)


@pytest.fixture(scope="session")
def shared_server(tmp_path_factory):
    with serving(Settings(data_dir=tmp_path_factory.mktemp("data"))) as server:
        yield server


@pytest.fixture
def server(shared_server):
    shared_server.wipe()
    return shared_server


@pytest.fixture
def board(server):
    with Board(server.url) as board:
        yield board


@pytest.fixture
def board_with(tmp_path):
    """Starts a server of the test's own, with these settings."""
    with ExitStack() as stack:

        def start(**overrides):
            server = stack.enter_context(serving(Settings(data_dir=tmp_path / "data", **overrides)))
            return stack.enter_context(Board(server.url))

        yield start
