"""The tests' lab, apart from any that the user has running. One runs at a time. If it cannot start, they fail."""

import os

import pytest

from tests.lab import installed
from tests.support import seatrial

KEEP = os.environ.get("SEATRIAL_KEEP_LAB") == "1"


def pytest_collection_modifyitems(items):
    """Any order passes. This one installs the fewest labs."""

    def turn(item):
        if "first_install" in item.fixturenames:
            return 1
        return {"shared": 2, "full": 3, "own": 4}.get(item.path.parent.name, 0)

    items.sort(key=turn)


@pytest.fixture(scope="session", autouse=True)
def lab_session(request):
    os.environ["SEATRIAL_LAB"] = "tests"
    with request.config.pluginmanager.getplugin("capturemanager").global_and_fixture_disabled():
        print("\nThese tests need the lab. The first time, it is built, which takes about 25 minutes.", flush=True)
    if not KEEP:
        seatrial("lab", "down")
    yield
    if not KEEP:
        seatrial("lab", "down")
    elif not installed.record() and not request.session.testsfailed:
        installed.start()  # a test has used it up
