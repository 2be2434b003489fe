"""The tests' lab, apart from any that the user has running. One runs at a time. If it cannot start, they fail."""

import os

import pytest

from tests.lab import installed
from tests.support import seatrial

KEEP = os.environ.get("SEATRIAL_KEEP_LAB") == "1"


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
