"""These tests share the installed lab, and leave it as they found it."""

import pytest

from tests.lab import installed


@pytest.fixture(scope="module", autouse=True)
def lab(lab_session):
    installed.ensure()
    yield
    installed.restore()
