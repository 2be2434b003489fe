"""These tests share a lab with the stack `lab-full`, and leave it as they found it. All of them are slow."""

import pytest

from tests.lab import installed


@pytest.fixture(scope="module", autouse=True)
def lab(lab_session):
    installed.ensure("lab-full")
    yield
    installed.restore()
