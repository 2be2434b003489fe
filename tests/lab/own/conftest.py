"""These tests need a lab of their own: none, a new one, or an installed one to take apart."""

from types import SimpleNamespace

import pytest

from seatrial.lab.state import Lab
from tests.lab import installed
from tests.support import seatrial


@pytest.fixture
def no_lab():
    seatrial("lab", "down")
    yield
    seatrial("lab", "down")


@pytest.fixture
def lab():
    """Installed, and removed afterwards."""
    installed.ensure()
    Lab().write(installed.RECORD, None)  # so that it is never shared again, even if this run is killed
    yield
    seatrial("lab", "down")


@pytest.fixture(scope="module")
def first_install():
    """What happened on the way from nothing to an installed platform, which is still running."""
    seen = (installed.record() or {}).get("first_install")
    if seen and seen["sources"] == installed.digests():
        installed.ensure()
    else:
        installed.start_as_a_user()
    return SimpleNamespace(**installed.record()["first_install"])
